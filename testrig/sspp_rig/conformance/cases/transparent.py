"""What only transparent mode has: its numbers and its pauses."""

import time
from itertools import pairwise

from ...reference import Accepted, stream
from ...reference.message import Message
from ...reference.settings import NS_PER_S
from ..bench import Bench
from ..verdicts import CaseError, RetryableError
from .steps import LATE_MARGIN_S

_PAUSE_S = 0.5
# A module may shorten a pause a little, and the rig sees neither end of it exactly.
_TOLERANCE_S = 0.15


def _sent(bench: Bench) -> list[Accepted]:
    return [seen.outcome for seen in bench.received if isinstance(seen.outcome, Accepted)]


def _after_pause(bench: Bench, octets: bytes, pause_ns: int) -> Message:
    genuine = bench.seal(octets)
    payload = stream.payload_of(octets, pause_ns)
    return bench.far.seal_data(genuine.header, payload, genuine.compact_form)


def numbers_sent(bench: Bench) -> None:
    """The module numbers its messages in turn, across a new session and round past 255."""
    bench.open_session()
    bench.exchange()
    while len(_sent(bench)) <= 256:
        bench.carry(b"\x55")
    numbers = [accepted.number for accepted in _sent(bench)]
    for last, number in pairwise(numbers):
        if number != (expected := stream.next_number(last or 0)):
            raise RetryableError(f"number {number} followed {last}", f"number {expected}")


def first_number(bench: Bench) -> None:
    """The module's first message after a restart has number 0."""
    bench.unit.halt(gracefully=False)
    bench.unit.reset()
    bench.restart_far()
    bench.received.clear()
    bench.open_session()
    bench.exchange()
    if (number := _sent(bench)[0].number) != 0:
        raise RetryableError(f"the first message has number {number}", "number 0")


def numbers_received(bench: Bench) -> None:
    """A payload comes out whatever its number: after a gap, repeated, or 0 again."""
    for number in (7, 7, 3, 255, 0):
        octets = bench.polls.usual().request
        bench.deliver(octets, bench.seal(octets, number=number))


def pause_sent(bench: Bench) -> None:
    """The module states the quiet that it saw ahead of some octets."""
    first, second = bench.polls.usual().request, bench.polls.usual().request
    started_s = time.monotonic()
    bench.carry(first)
    bench.pause(_PAUSE_S)
    bench.received.clear()
    bench.carry(second)
    stated_s = stream.pause_ns_of(_sent(bench)[0].payload) / NS_PER_S
    least_s, most_s = _PAUSE_S - _TOLERANCE_S, time.monotonic() - started_s + _TOLERANCE_S
    if not least_s <= stated_s <= most_s:
        expected = f"a pause of {least_s:.2f} to {most_s:.2f} s"
        raise RetryableError(f"the module stated a pause of {stated_s:.2f} s", expected)


def pause_received(bench: Bench) -> None:
    """The module leaves each stated pause, and loses nothing that waits behind them."""
    pause_s = stream.MAX_PAUSE_NS / NS_PER_S
    # Enough that the last would be late, if its wait counted.
    count = int((bench.config.max_delay_s + LATE_MARGIN_S) / pause_s) + 1
    first, *rest = (bench.polls.usual().request for _ in range(1 + count))
    started_s = time.monotonic()
    bench.deliver(first)
    for octets in rest:
        bench.device.allow(octets)
        bench.send(_after_pause(bench, octets, stream.MAX_PAUSE_NS), "a DTA with the longest pause")
    for pauses, octets in enumerate(rest, 1):
        bench.await_delivered(octets)
        if (taken_s := time.monotonic() - started_s) < pauses * pause_s - _TOLERANCE_S:
            summary = f"octets came out after {taken_s:.2f} s, without their pause"
            raise CaseError(summary, f"{pause_s:.2f} s of quiet ahead of each payload")
