"""The targets for real UARTs: added delay, gaps in frames, and the poll that meets a rekey."""

import itertools
import math
import os
import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .. import frames
from ..background import side_by_side
from ..cable import IDEAL, UARTS
from ..frames import Exchange
from ..link import COMPACT, CUT_THROUGH
from ..sweep import traffic
from ..sweep.case import Case
from ..sweep.device import DEFAULT_ADDRESS, DEFAULT_DROPS, Device, Poll, Schedule, Turnaround
from ..sweep.output.tables import suite_label
from ..sweep.virtual import VirtualClock
from . import added
from .added import MAX_CLOCK_DIFFERENCE, Line
from .row import Row, Table

_BAUDS = (1200, 9600)
_DNP3, _MODBUS, _LOWERED = "dnp3", "modbus-rtu", "16550a-lowered"
_REAL_UARTS = [uart for uart in UARTS if uart != IDEAL]
_FLAT_OUT = Schedule(None)
_EXCHANGES, _EXCHANGES_OF_EACH_SIZE = 1000, 7
_MAX_REGISTERS, _MAX_ABOVE_COMPACT = 125, 3
_GAP_POLLS = {CUT_THROUGH: 100_000, "2": 10_000}
# Requests and responses that end on either side of each FIFO's level, and a long write and read.
_GAP_SIZES = (*((8, size) for size in (7, 9, 15, 17, 23, 25, 33, 65) * 3), (69, 8), (8, 255))
_REKEYS, _MAX_REKEY_CHARACTERS = 24, 25
_LINES = {
    "pair": (False, "full"),
    "half-duplex pair": (False, "half"),
    "multi-drop": (True, "full"),
    "half-duplex multi-drop": (True, "half"),
}
# What the engine added on the ideal wire before it allowed for batches: to the small exchange, and
# to the long one at each speed. Escapes in the ciphertext move a mean by up to the tolerance.
_EARLIER_TOLERANCE = 0.2
_EARLIER = {
    ("1", _DNP3): (89.2, 365.3, 365.3),
    ("1", _MODBUS): (71.2, 320.1, 320.1),
    ("2", _DNP3): (64.3, 65.3, 65.3),
    ("2", _MODBUS): (60.2, 75.5, 91.4),
    (COMPACT, _DNP3): (51.0, 326.0, 326.0),
    (COMPACT, _MODBUS): (37.0, 285.1, 285.1),
    (CUT_THROUGH, _DNP3): (20.0, 20.0, 20.0),
    (CUT_THROUGH, _MODBUS): (27.0, 27.5, 27.5),
}


def _read_of(registers: int) -> Exchange:
    return frames.exchange_of(_MODBUS, bytes(range(2 * registers)))


@dataclass(frozen=True)
class _Poll:
    name: str
    protocol: str
    exchange: Exchange
    targets: dict[str, int]
    """In cut-through, by UART."""


_POLLS = (
    _Poll(
        "Modbus read of 30 registers",
        _MODBUS,
        _read_of(30),
        {"16550a": 58, "pl011": 72, _LOWERED: 32},
    ),
    _Poll("small DNP3 poll", _DNP3, frames.small_exchange(_DNP3), {_LOWERED: 24}),
)
_Figure = tuple[str, Sequence[float], Callable[[int, threading.Event], float]]
"""Its name; no limit, one, or one for each speed; and how to measure it at a speed."""


def _added(line: Line, exchange: Exchange, baud: int, _stop: threading.Event) -> float:
    return added.virtual_mean(replace(line, baud=baud), exchange, _EXCHANGES)


def _most_above_compact(uart: str, baud: int, _stop: threading.Event) -> float:
    """Of the medians at each size, since an escape in the ciphertext adds to single polls."""
    reads = [_read_of(count + 1) for count in range(_MAX_REGISTERS)]
    exchanges = [read for read in reads for _ in range(_EXCHANGES_OF_EACH_SIZE)]
    early, held = (
        np.array(added.virtual(Line(_MODBUS, suite, baud, uart), exchanges), dtype=float)
        for suite in (CUT_THROUGH, COMPACT)
    )
    # The release guard may stop the first reply of a size, and holds the next ones back.
    medians = [np.nanmedian(times.reshape(len(reads), -1), axis=1) for times in (early, held)]
    return float(np.nan_to_num(medians[0] - medians[1], nan=math.inf).max())


def _gapped_frames(suite: str, uart: str, count: int, baud: int, stop: threading.Event) -> float:
    # A random turnaround meets each phase of a USB adapter's timer.
    turnaround = Turnaround(mean_s=0.02, deviation_s=0.01)
    variants = (traffic.sized(_MODBUS, DEFAULT_ADDRESS, *sizes) for sizes in _GAP_SIZES)
    polls = tuple(Poll("", each, turnaround) for each in variants)
    case = Case(Device("", _MODBUS, polls, "", uart=uart), baud, suite, seed=1)
    plan = replace(case.plan(polls, _FLAT_OUT, None), min_cycles=math.ceil(count / len(polls)))
    outcome = VirtualClock(stop).run(plan)
    gapped = outcome.gapped_frames or 0
    # A line that carries nothing has no gaps either.
    return gapped if outcome.lost <= gapped + count // 1000 else math.inf


def _rekey_characters(
    suite: str, uart: str, line: str, protocol: str, baud: int, stop: threading.Event
) -> float:
    """The slowest poll less the median, with small polls and no pause around each rekey."""
    is_multi_drop, duplex = _LINES[line]
    sizes = [len(frame) for frame in frames.small_exchange(protocol)]
    addresses = range(DEFAULT_ADDRESS, DEFAULT_ADDRESS + DEFAULT_DROPS)
    polls = tuple(
        Poll("", traffic.sized(protocol, at, sizes[0], sizes[1]), Turnaround(0.02), address=at)
        for at in addresses
    )
    device = Device("", protocol, polls, "", is_multi_drop=is_multi_drop, duplex=duplex, uart=uart)
    plan = Case(device, baud, suite, seed=1).plan(polls, _FLAT_OUT, None)
    # The first cycle is left out, in which each unit learns how its ports batch.
    plan = replace(plan, warm_up=[*plan.warm_up, *plan.cycles[-1]], min_rekeys=_REKEYS)
    outcome = VirtualClock(stop).run(plan)
    if outcome.lost or (outcome.rekeys or 0) < _REKEYS:
        return math.inf
    times_s = outcome.last_byte_s
    return float(times_s.max() - np.median(times_s)) / plan.wiring.line.character_s


def _worst_rekey(suite: str, uart: str, line: str, baud: int, stop: threading.Event) -> float:
    return max(_rekey_characters(suite, uart, line, p, baud, stop) for p in (_DNP3, _MODBUS))


def _figures(named_uart: str) -> Iterator[_Figure]:
    limits: Sequence[float]
    for poll, suite, uart in itertools.product(_POLLS, (CUT_THROUGH, COMPACT), UARTS):
        limits = [poll.targets[uart]] if suite == CUT_THROUGH and uart in poll.targets else []
        measure = partial(_added, Line(poll.protocol, suite, 0, uart), poll.exchange)
        yield f"{suite}, {poll.name}, {uart}", limits, measure
    for uart in _REAL_UARTS:
        limits = [_MAX_ABOVE_COMPACT] * (uart in _POLLS[0].targets)
        name = f"cut-through less compact, most of 1 to {_MAX_REGISTERS} registers, {uart}"
        yield name, limits, partial(_most_above_compact, uart)
    for (suite, count), uart in itertools.product(_GAP_POLLS.items(), _REAL_UARTS):
        name = f"Modbus frames with a gap in {count:,} polls, {suite_label(suite)}, {uart}"
        yield name, [0], partial(_gapped_frames, suite, uart, count)
    for line, suite in itertools.product(_LINES, ("1", COMPACT, CUT_THROUGH)):
        name = f"slowest poll less the median, {line}, {suite_label(suite)}, {named_uart}"
        yield name, [_MAX_REKEY_CHARACTERS], partial(_worst_rekey, suite, named_uart, line)
    for (suite, protocol), (small, *long) in _EARLIER.items():
        exchanges = frames.small_exchange(protocol), frames.long_exchange(protocol)
        for exchange, earlier in zip(exchanges, ([small], long), strict=True):
            name = "{}, {} {} + {}, ideal".format(suite_label(suite), protocol, *map(len, exchange))
            limits = [round(each + _EARLIER_TOLERANCE, 1) for each in dict.fromkeys(earlier)]
            yield name, limits, partial(_added, Line(protocol, suite, 0), exchange)


def simulated(named_uart: str) -> Iterator[Row]:
    figures = list(_figures(named_uart))
    jobs = [partial(measure, baud) for *_, measure in figures for baud in _BAUDS]
    values = iter(side_by_side(jobs, len(os.sched_getaffinity(0))))
    for name, limits, _ in figures:
        by_baud = {f"{baud} baud": next(values) for baud in _BAUDS}
        pairs = zip(by_baud.values(), itertools.cycle(limits or [math.inf]))
        is_met = all(math.isfinite(value) and value <= limit for value, limit in pairs)
        yield Row({"figure": name, **by_baud, "at most": " and ".join(map(str, limits))}, is_met)


def _on_both_clocks(baud: int) -> Iterator[Row]:
    cases = [
        (poll, Line(poll.protocol, suite, baud, uart))
        for poll in _POLLS
        for uart in poll.targets
        for suite in (CUT_THROUGH, COMPACT)
    ]
    medians = added.real([(line, poll.exchange) for poll, line in cases])
    for (poll, line), real in zip(cases, medians, strict=True):
        samples = added.virtual(line, [poll.exchange] * (1 + added.real_count(baud)))[1:]
        virtual = statistics.median(math.inf if each is None else each for each in samples)
        name = f"{line.suite}, {poll.name}, {line.uart}"
        cells = {"figure": name, "baud": baud, "simulator": virtual, "real daemons": real}
        yield Row(dict(cells), real is not None and abs(real - virtual) <= MAX_CLOCK_DIFFERENCE)


def tables(uart: str) -> Iterator[Table]:
    title = "Character times added in the simulator, with a UART in front of all four receivers"
    yield Table(f"{title} (inf: polls were lost)", list(simulated(uart)))
    yield Table(
        f"Medians on both clocks (target: within {MAX_CLOCK_DIFFERENCE} character times)",
        [row for baud in _BAUDS for row in _on_both_clocks(baud)],
    )
