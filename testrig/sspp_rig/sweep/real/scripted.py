"""A master and its outstations, which send a plan's frames with pyserial."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ...background import in_background
from ...errors import STOP_CHECK_S, StoppedError
from ..plan import Exchange, Plan
from .ports import OpenPort
from .receiver import Receiver
from .schedule import Times

# A request older than this many others is no longer looked for.
_MAX_EXPECTED = 16
_DELIVERY_CHECK_S = 0.001


@dataclass(eq=False)
class _Attempt:
    exchange: Exchange
    heard_before: int = 0
    """How many bytes the outstation had heard when it began. Its request is not among them."""
    delivered_at: float | None = None
    is_answered: bool = False


class _Outstation:
    def __init__(self, plan: Plan, port: OpenPort, site: int) -> None:
        self._port, self._receiver = port, Receiver(plan.wiring)
        # Each site begins at its own place, so that their turnarounds do not move together.
        sites = len(plan.wiring.sites) or 1
        self._turnarounds_s = [
            itertools.islice(itertools.cycle(draws), len(draws) * site // sites, None)
            for draws in plan.turnarounds_s
        ]
        self._expected: deque[_Attempt] = deque(maxlen=_MAX_EXPECTED)
        self._lock = threading.Lock()
        self._owed: deque[tuple[float, _Attempt]] = deque()

    def expect(self, attempt: _Attempt) -> None:
        if attempt.exchange.request is None:
            self._answer(attempt)
        else:
            attempt.heard_before = self._receiver.count
            with self._lock:
                self._expected.append(attempt)

    def _answer(self, attempt: _Attempt) -> None:
        attempt.is_answered = True
        self._port.write(b"".join(attempt.exchange.response))

    def _take_heard(self) -> _Attempt | None:
        with self._lock:
            for attempt in reversed(self._expected):
                request = attempt.exchange.request or b""
                is_new = self._receiver.count - attempt.heard_before >= len(request)
                if is_new and self._receiver.has_just_heard(request) is not None:
                    # Frames keep their order, so the earlier ones are lost.
                    while self._expected.popleft() is not attempt:
                        pass
                    return attempt
        return None

    def serve(self, done: threading.Event) -> None:
        while not done.is_set():
            wait_s = self._owed[0][0] - time.monotonic() if self._owed else STOP_CHECK_S
            for arrived_at in self._receiver.hear(self._port.read_some(wait_s), time.monotonic()):
                if attempt := self._take_heard():
                    attempt.delivered_at = arrived_at
                    turnaround_s = next(self._turnarounds_s[attempt.exchange.turnarounds])
                    self._owed.append((arrived_at + turnaround_s, attempt))
            while self._owed and self._owed[0][0] <= time.monotonic():
                self._answer(self._owed.popleft()[1])


@contextmanager
def scripted_devices(
    plan: Plan, master: OpenPort, rtus: Sequence[OpenPort], stop: threading.Event
) -> Iterator[Callable[[int], Times]]:
    """Yields the function that makes one poll."""
    outstations = [_Outstation(plan, port, site) for site, port in enumerate(rtus)]

    def poll(index: int) -> Times:
        exchange, receiver = plan.exchanges[index], Receiver(plan.wiring)
        attempt, awaited = _Attempt(exchange), deque(exchange.response)
        first_byte_at = None
        checks[exchange.site]()
        # What came between polls has no arrival time, and answers none of them.
        master.read_some(0)
        began_at = time.monotonic()
        outstations[exchange.site].expect(attempt)
        master.write(exchange.request or b"")
        while (left_s := began_at + exchange.timeout_s - time.monotonic()) > 0:
            if stop.is_set():
                raise StoppedError
            if not awaited and attempt.delivered_at:
                return began_at, attempt.delivered_at, None, attempt.delivered_at
            octets = master.read_some(left_s if awaited else _DELIVERY_CHECK_S)
            if not attempt.is_answered:
                # However like its response these look, they answer some other poll.
                continue
            for arrived_at in receiver.hear(octets, time.monotonic()):
                if awaited and (frame_at := receiver.has_just_heard(awaited[0])) is not None:
                    if exchange.request:
                        first_byte_at = first_byte_at or frame_at
                    awaited.popleft()
                    if not awaited:
                        return began_at, attempt.delivered_at, first_byte_at, arrived_at
        return began_at, attempt.delivered_at, None, None

    with ExitStack() as stack:
        checks = [stack.enter_context(in_background(each.serve)) for each in outstations]
        yield poll
