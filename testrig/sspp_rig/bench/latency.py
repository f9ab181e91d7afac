"""What two units add to an exchange, on both clocks.

For one frame of `n` bytes on the ideal wire, the added characters are these:

- Suites 1 and 3: n + 27. Nothing comes out until the frame has crossed with its markers, header
  and tag.
- Suite 2: 32. One block must fill, and then cross. For the study's `fd2` that makes 64 in all. A
  module that kept the last block until the trailer would add 79, one that also kept each block
  until the next 94, and one that kept everything 124.
- `compact`: n + 8 for DNP3 and n + 11 for Modbus. Its header is 4 bytes, and CRCs are not sent.
- Cut-through: 10 for DNP3 and 13.5 for Modbus. Only the last CRC waits for the tag. A Modbus frame
  starts later, so that it has no gap.
"""

import random
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from .. import frames
from ..frames import Exchange
from ..link import COMPACT, CUT_THROUGH, PROTOCOLS
from . import added
from .added import MAX_CLOCK_DIFFERENCE, Line
from .row import Row, Table

BAUD, _FAST_BAUD = 2400, 115200
_VIRTUAL_EXCHANGES = 1000
# Few polls trip the release guard, so it takes more of them to count those that do.
_CHANGING_EXCHANGES = 10_000
# The most that each suite may add on the ideal wire, for DNP3 and for Modbus.
_SMALL_TARGETS = {"1": (95, 75), "2": (75, 75), "3": (95, 75), COMPACT: (56, 42)}
_LONG_TARGETS = {"1": (None, None), "2": (110, None), "3": (None, None), COMPACT: (None, None)}
_CUT_THROUGH_TARGETS, _MULTI_DROP_TARGETS = (26, 28), (34, 32)
_FAST_PORTS_TARGET = -8
_MIDDLE_DATA_LENS = (24, 60, 128)
_MODBUS_MAX_DATA_LEN = 250
_SITES = {"dnp3": (10, 11, 12), "modbus-rtu": (17, 18, 19)}


@dataclass(frozen=True)
class _Case:
    line: Line
    exchanges: Sequence[Exchange]
    target: int | None
    note: str = ""
    may_lose: bool = False


def _cases_of(protocol: str) -> Iterator[_Case]:
    def case(line: Line, exchange: Exchange, target: int | None, note: str = "") -> _Case:
        return _Case(line, [exchange] * _VIRTUAL_EXCHANGES, target, note)

    column = PROTOCOLS.index(protocol)
    small, long = frames.small_exchange(protocol), frames.long_exchange(protocol)
    for exchange, targets in ((small, _SMALL_TARGETS), (long, _LONG_TARGETS)):
        for suite, target in targets.items():
            yield case(Line(protocol, suite, BAUD), exchange, target[column])
    cut_through, limit = Line(protocol, CUT_THROUGH, BAUD), _CUT_THROUGH_TARGETS[column]
    middle = [frames.exchange_of(protocol, bytes(range(length))) for length in _MIDDLE_DATA_LENS]
    for exchange in (small, *middle, long):
        yield case(cut_through, exchange, limit)
    shared = Line(protocol, CUT_THROUGH, BAUD, sites=_SITES[protocol])
    for exchange in (small, long):
        yield case(shared, exchange, _MULTI_DROP_TARGETS[column], "multi-drop")
    if protocol == "dnp3":
        fast = Line(protocol, COMPACT, BAUD, plaintext_baud=_FAST_BAUD)
        yield case(fast, long, _FAST_PORTS_TARGET, f"ports at {_FAST_BAUD}")
    else:
        draw = partial(random.Random(1).randbytes, _MODBUS_MAX_DATA_LEN)
        changing = [frames.exchange_of(protocol, draw()) for _ in range(_CHANGING_EXCHANGES)]
        # The mean takes in the replies that are held back after each loss.
        yield _Case(cut_through, changing, None, "random data", may_lose=True)


def _row(case: _Case, real: float | None, uart: str) -> Row:
    ideal, batched = (
        [each for each in added.virtual(line, case.exchanges) if each is not None]
        for line in (case.line, replace(case.line, uart=uart))
    )
    lost = 2 * len(case.exchanges) - len(ideal) - len(batched)
    mean = statistics.mean(ideal) if ideal else None
    cells: dict[str, object] = {
        "exchange": "{} {} + {}".format(case.line.protocol, *map(len, case.exchanges[0])),
        "suite": case.line.suite,
        "with": case.note,
        f"{uart} mean": statistics.mean(batched) if batched else None,
        "ideal mean": mean,
        "ideal max": max(ideal, default=None),
        "lost, %": 50 * lost / len(case.exchanges),
        "real daemons, ideal": real,
        "ideal target": case.target,
    }
    if mean is None or real is None or (lost and not case.may_lose):
        return Row(cells, met=False)
    agrees = abs(real - statistics.median(ideal)) <= MAX_CLOCK_DIFFERENCE
    return Row(cells, agrees and (case.target is None or mean <= case.target))


def tables(uart: str) -> Iterator[Table]:
    cases = [case for protocol in PROTOCOLS for case in _cases_of(protocol)]
    # The simulator would take a core from these, so it runs after them.
    medians = added.real([(case.line, case.exchanges[0]) for case in cases])
    yield Table(
        f"Character times added to one exchange over a bare cable, at {BAUD} baud "
        f"(real daemons' target: within {MAX_CLOCK_DIFFERENCE} of the simulator)",
        [_row(case, real, uart) for case, real in zip(cases, medians, strict=True)],
    )
