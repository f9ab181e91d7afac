"""A master and its RTUs that are only serial ports, driven with pyserial."""

import select
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import serial

from . import frames
from .cable import BITS_PER_CHARACTER
from .errors import PATIENCE_S, STOP_CHECK_S, RigError, StoppedError

_POLL_PERIOD_S = 1.0
_READ_INTERVAL_S = 0.002
# A frame is lost once it has had time to cross three cables, and these, which cover a handshake.
_LOST_AFTER_S, _LOST_AFTER_CHARACTERS = 0.5, 300
_TRAILER_CHARACTERS, _MIN_PAUSE_S = 24, 0.01


class LostFrameError(RigError):
    """What came out is not the frame that went in."""


def cross(
    source: serial.Serial,
    sink: serial.Serial,
    frame: bytes,
    timeout_s: float = PATIENCE_S,
    stop: threading.Event | None = None,
) -> None:
    """Fails unless the frame is the very next thing to come out."""
    deadline, received = time.monotonic() + timeout_s, b""
    source.write(frame)
    while len(received) < len(frame) and time.monotonic() < deadline:
        if stop and stop.is_set():
            raise StoppedError
        if select.select([sink], [], [], STOP_CHECK_S)[0]:
            received += sink.read(min(max(sink.in_waiting, 1), len(frame) - len(received)))
    if received != frame:
        came = received.hex(" ") or "nothing"
        raise LostFrameError(f"sent {frame.hex(' ')}, and {came} came out")


@dataclass(frozen=True)
class Devices:
    master: serial.Serial
    rtus: Sequence[serial.Serial]

    @property
    def rtu(self) -> serial.Serial:
        return self.rtus[0]

    def exchange(self, request: bytes, response: bytes, drop: int = 0) -> None:
        cross(self.master, self.rtus[drop], request)
        cross(self.rtus[drop], self.master, response)

    def time(self, exchange: frames.Exchange, baud: int, stop: threading.Event) -> float | None:
        """Character times from the request's first byte to the response's last, unless lost."""
        character_s, ports = BITS_PER_CHARACTER / baud, (self.master, self.rtu)
        start = time.perf_counter()
        try:
            for frame, (source, sink) in zip(exchange, (ports, ports[::-1]), strict=True):
                timeout_s = _LOST_AFTER_S + (3 * len(frame) + _LOST_AFTER_CHARACTERS) * character_s
                cross(source, sink, frame, timeout_s, stop)
        except LostFrameError:
            # The rest of a spoilt frame must not be taken for the start of the next.
            wait_for_idle_line(baud, stop)
            for port in ports:
                port.reset_input_buffer()
            return None
        return (time.perf_counter() - start) / character_s

    def poll_each_second(self, protocol: str, count: int) -> dict[int, float]:
        """Returns, for each poll that was answered, when: in seconds from the first poll."""
        exchanges = [frames.small_exchange(protocol, serial) for serial in range(count)]
        asked: set[int] = set()
        answered: dict[int, float] = {}
        at_rtu = at_master = b""
        start, sent, end_s = time.monotonic(), 0, (count + 1) * _POLL_PERIOD_S
        while count - 1 not in answered and (now_s := time.monotonic() - start) < end_s:
            if sent < count and now_s >= sent * _POLL_PERIOD_S:
                self.master.write(exchanges[sent][0])
                sent += 1
            at_rtu += self.rtu.read(self.rtu.in_waiting)
            at_master += self.master.read(self.master.in_waiting)
            for index, (request, response) in enumerate(exchanges):
                if request in at_rtu and index not in asked:
                    asked.add(index)
                    self.rtu.write(response)
                if response in at_master:
                    answered.setdefault(index, now_s)
            time.sleep(_READ_INTERVAL_S)
        return answered


def wait_for_idle_line(baud: int, stop: threading.Event) -> None:
    """Lets the last message's trailer leave the line."""
    if stop.wait(max(_TRAILER_CHARACTERS * BITS_PER_CHARACTER / baud, _MIN_PAUSE_S)):
        raise StoppedError


@contextmanager
def open_devices(*ports: str) -> Iterator[Devices]:
    """The master's port, then each RTU's."""
    with ExitStack() as stack:
        master, *rtus = (stack.enter_context(serial.Serial(p, timeout=PATIENCE_S)) for p in ports)
        yield Devices(master, rtus)
