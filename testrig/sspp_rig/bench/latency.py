"""What two units add to an exchange, on both clocks."""

import random
import statistics
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from .. import binaries, frames
from ..background import lines_at_once, side_by_side
from ..devices import wait_for_idle_line
from ..frames import Exchange
from ..link import BARE, COMPACT, CUT_THROUGH, PROTOCOLS, open_link
from .row import Row

_BAUD, _FAST_BAUD = 2400, 115200
_VIRTUAL_EXCHANGES, _REAL_EXCHANGES = 1000, 9
# Few polls trip the release guard, so it takes more of them to count those that do.
_CHANGING_EXCHANGES = 10_000
# The most that each suite may add, for DNP3 and for Modbus.
_SMALL_TARGETS = {"1": (95, 75), "2": (75, 75), "3": (95, 75), COMPACT: (56, 42)}
_LONG_TARGETS = {"1": (None, None), "2": (110, None), "3": (None, None), COMPACT: (None, None)}
_CUT_THROUGH_TARGETS, _MULTI_DROP_TARGETS = (26, 28), (34, 32)
_FAST_PORTS_TARGET = -8
_MIDDLE_DATA_LENS = (24, 60, 128)
_MODBUS_MAX_DATA_LEN = 250
# The exchanges are with the first.
_SITES = {"dnp3": (10, 11, 12), "modbus-rtu": (17, 18, 19)}


@dataclass(frozen=True)
class Line:
    protocol: str
    suite: str
    plaintext_baud: int = _BAUD
    sites: tuple[int, ...] = ()
    """Of a multi-drop line."""


@dataclass(frozen=True)
class _Case:
    line: Line
    exchanges: Sequence[Exchange]
    target: int | None
    note: str = ""
    may_lose: bool = False

    @property
    def sizes(self) -> tuple[int, int]:
        request, response = self.exchanges[0]
        return len(request), len(response)


def _cases_of(protocol: str) -> Iterator[_Case]:
    def case(line: Line, exchange: Exchange, target: int | None, note: str = "") -> _Case:
        return _Case(line, [exchange] * _VIRTUAL_EXCHANGES, target, note)

    column = PROTOCOLS.index(protocol)
    small, long = frames.small_exchange(protocol), frames.long_exchange(protocol)
    for exchange, targets in ((small, _SMALL_TARGETS), (long, _LONG_TARGETS)):
        for suite, target in targets.items():
            yield case(Line(protocol, suite), exchange, target[column])
    cut_through, limit = Line(protocol, CUT_THROUGH), _CUT_THROUGH_TARGETS[column]
    middle = [frames.exchange_of(protocol, bytes(range(length))) for length in _MIDDLE_DATA_LENS]
    for exchange in (small, *middle, long):
        yield case(cut_through, exchange, limit)
    shared = Line(protocol, CUT_THROUGH, sites=_SITES[protocol])
    for exchange in (small, long):
        yield case(shared, exchange, _MULTI_DROP_TARGETS[column], "multi-drop")
    if protocol == "dnp3":
        fast = Line(protocol, COMPACT, _FAST_BAUD)
        yield case(fast, long, _FAST_PORTS_TARGET, f"ports at {_FAST_BAUD}")
    else:
        draw = partial(random.Random(1).randbytes, _MODBUS_MAX_DATA_LEN)
        changing = [frames.exchange_of(protocol, draw()) for _ in range(_CHANGING_EXCHANGES)]
        # The mean takes in the replies that are held back after each loss.
        yield _Case(cut_through, changing, None, "random data", may_lose=True)


def virtual_added(line: Line, exchanges: Sequence[Exchange]) -> list[float]:
    """Character times added to each exchange that was not lost."""
    flags = {
        "protocol": line.protocol,
        "suite": line.suite,
        "baud": _BAUD,
        "plaintext_baud": line.plaintext_baud,
    }
    arguments = [*binaries.flags(flags), *(f"--site={address}" for address in line.sites)]
    given = "\n".join(f"{request.hex()} {response.hex()}" for request, response in exchanges)
    answers = binaries.output_of("sspp-sim", "latency", *arguments, given=given).split()
    return [float(answer) for answer in answers if answer != "lost"]


def _real_times(line: Line, case: _Case, stop: threading.Event) -> list[float]:
    """Each on an idle line. Those that are lost are left out."""
    setting = (line.protocol, line.suite, _BAUD, line.plaintext_baud)
    times = []
    with open_link(*setting, sites=line.sites, stop=stop) as link:
        if line.sites:
            # The first poll opens the session.
            link.devices.time(frames.small_exchange(line.protocol), _BAUD, stop)
        for exchange in case.exchanges[:_REAL_EXCHANGES]:
            wait_for_idle_line(_BAUD, stop)
            times.append(link.devices.time(exchange, _BAUD, stop))
    return [each for each in times if each is not None]


def _row(case: _Case, real: list[float], bare: list[float]) -> Row:
    virtual = virtual_added(case.line, case.exchanges)
    lost = len(case.exchanges) - len(virtual)
    mean = statistics.mean(virtual) if virtual else None
    median = statistics.median(real) - statistics.median(bare) if real and bare else None
    cells: dict[str, object] = {
        "exchange": "{} {} + {}".format(case.line.protocol, *case.sizes),
        "suite": case.line.suite,
        "with": case.note,
        "virtual mean": mean,
        "virtual max": max(virtual, default=None),
        "virtual lost, %": 100 * lost / len(case.exchanges),
        "real median": median,
        "real lost": _REAL_EXCHANGES - len(real),
        "target": case.target,
    }
    # A stall of this machine can lose a poll, so only the virtual clock's losses are a miss.
    if mean is None or median is None or (lost and not case.may_lose):
        return Row(cells, met=False)
    return Row(cells, case.target is None or max(mean, median) <= case.target)


def latency() -> Iterator[Row]:
    """Character times added to one exchange over a bare cable, at 2400 baud"""
    cases = [case for protocol in PROTOCOLS for case in _cases_of(protocol)]
    by_sizes = {case.sizes: case for case in cases}
    jobs = [partial(_real_times, case.line, case) for case in cases]
    jobs += [
        partial(_real_times, Line(case.line.protocol, BARE), case) for case in by_sizes.values()
    ]
    # The simulator would take a core from these, so it runs after them.
    times = side_by_side(jobs, lines_at_once(_BAUD))
    bare = dict(zip(by_sizes, times[len(cases) :], strict=True))
    for case, real in zip(cases, times[: len(cases)], strict=True):
        yield _row(case, real, bare[case.sizes])
