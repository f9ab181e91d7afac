"""The polling rate of `compact-delta`, on traffic that changes as a plant's does."""

import math
import os
import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .. import frames
from ..background import side_by_side
from ..cable import IDEAL, UARTS, Cable
from ..errors import RigError
from ..link import BARE, COMPACT, DELTA
from ..sweep import traffic
from ..sweep.case import Case
from ..sweep.device import DEFAULT_ADDRESS, Device, Poll, Schedule, Turnaround
from ..sweep.plan import Outcome, Plan
from ..sweep.real.clock import RealClock
from ..sweep.recording import read_recording, recording_of
from ..sweep.virtual import VirtualClock
from .row import Row, Table

_BAUD, _FAST_PORT_BAUD, _RECORDING_BAUD = 1200, 19200, 115_200
# 120 ms in all. The bare cable's Modbus device could not answer in under 3.5 characters.
_SCHEDULE, _TURNAROUND = Schedule(None, pause_s=0.09), Turnaround(mean_s=0.03)
_POINTS, _CHANGING_POINTS = 50, 5
# A multiple of every DNP3 counter's period, so that they run on when the recording goes round.
_INTEGRITY_POLLS = 256
_PLANT_PERCENT, _OPENDNP3_PERCENT, _ALL_NEW_TOLERANCE = 105, 250, 0.02
_EXCHANGES, _NOISY_EXCHANGES, _BIT_ERROR_RATE = 256, 4000, 1e-4
_REAL_EXCHANGES, _REAL_LINES, _CLOCK_TOLERANCE = 120, 4, 0.03
_SUITES = (BARE, COMPACT, DELTA)


@dataclass(frozen=True)
class Traffic:
    device: Device
    least_percent: float | None = None
    """Of the bare cable's polls."""
    is_all_new: bool = False


def opendnp3_polls(name: str, counts: Sequence[int], has_events: bool) -> Device:
    """Records real integrity polls. Before each, so many analogs take a new 16-bit value."""
    # Loaded only when it is used: it is large, and not built for every machine.
    from ..dnp3_stack import dnp3_devices

    rng, recorded = random.Random(1), []
    with (
        closing(Cable(_RECORDING_BAUD)) as cable,
        dnp3_devices(cable.a, cable.b, points=_POINTS, only_analogs=True) as (master, outstation),
    ):
        for index in range(_POINTS):
            outstation.set_analog(index, rng.getrandbits(16), is_event=False)
        for count in counts:
            for index in rng.sample(range(_POINTS), count):
                outstation.set_analog(index, rng.getrandbits(16), has_events)
            if master.integrity_poll() is None:
                raise RigError("opendnp3's outstation did not answer an integrity poll")
        # It carries the last confirm out ahead of it.
        master.class_1_poll()
        requests, responses = (frames.dnp3_frames(cable.carried(end)) for end in "ab")
    for request in requests:
        recorded.append((True, request))
        # A response ends with its last segment, and a confirm has none.
        while traffic.dnp3_function(request) != traffic.CONFIRM:
            recorded.append((False, response := next(responses)))
            if frames.dnp3_data(response)[0] & traffic.FIN:
                break
    reads = [
        at
        for at, (is_request, frame) in enumerate(recorded)
        if is_request and traffic.dnp3_function(frame) != traffic.CONFIRM
    ]
    # Without the master's start-up, and that last poll.
    return recording_of(name, recorded[reads[-1 - len(counts)] : reads[-1]])


def _all_new(protocol: str, request_size: int, response_size: int) -> Traffic:
    variants = traffic.sized(protocol, DEFAULT_ADDRESS, request_size, response_size)
    poll = Poll("", variants, _TURNAROUND, changing_percent=100)
    name = f"all new, {protocol} {request_size} + {response_size}"
    return Traffic(Device(name, protocol, (poll,), ""), is_all_new=True)


def every_traffic(plant: Path) -> Iterator[Traffic]:
    if plant.exists():
        yield Traffic(replace(read_recording(plant), name="the plant"), _PLANT_PERCENT)
    else:
        print(f"The plant's conversation is left out: there is no {plant}. See --plant.\n")
    tenth = [_CHANGING_POINTS] * _INTEGRITY_POLLS
    for name, has_events in (("static points", False), ("events and confirms", True)):
        yield Traffic(opendnp3_polls(f"opendnp3, {name}", tenth, has_events), _OPENDNP3_PERCENT)
    # Each event lengthens its response, and a difference needs the length of the one before.
    chance = random.Random(1).random
    counts = [sum(chance() * _POINTS < mean for _ in range(_POINTS)) for mean in tenth]
    yield Traffic(opendnp3_polls("opendnp3, a varying number of events", counts, True))
    yield from (_all_new("modbus-rtu", 8, size) for size in (7, 65, 255))
    yield from (_all_new("dnp3", 18, size) for size in (33, 292))


def _plan(device: Device, suite: str, port_baud: int, uart: str, exchanges: int) -> Plan:
    polls = tuple(replace(poll, turnaround=_TURNAROUND) for poll in device.polls)
    case = Case(replace(device, polls=polls, plaintext_baud=port_baud, uart=uart), _BAUD, suite, 1)
    plan = case.plan(case.polls(_SCHEDULE), _SCHEDULE, None)
    return replace(plan, min_cycles=math.ceil(exchanges / len(device.polls)))


def _simulated(plans: Sequence[Plan]) -> list[Outcome]:
    def run(plan: Plan, stop: threading.Event) -> Outcome:
        return VirtualClock(stop).run(plan)

    return side_by_side([partial(run, plan) for plan in plans], len(os.sched_getaffinity(0)))


def _rate(each: Traffic, port_baud: int, uart: str, has_targets: bool) -> Row:
    outcomes = _simulated([_plan(each.device, s, port_baud, uart, _EXCHANGES) for s in _SUITES])
    bare, compact, delta = (outcome.answered.sum() / outcome.span_s for outcome in outcomes)
    least = compact * (1 - _ALL_NEW_TOLERANCE) / bare * 100 if each.is_all_new else None
    least = (least or each.least_percent) if has_targets else None
    lost = sum(outcome.lost for outcome in outcomes)
    percents = {COMPACT: 100 * compact / bare, DELTA: 100 * delta / bare}
    cells = {"traffic": each.device.name, **percents, "lost": lost}
    is_met = not lost and percents[DELTA] >= (least or 0)
    return Row(cells | ({"at least": least} if has_targets else {}), is_met)


def _losses(each: Traffic, port_baud: int, uart: str, has_targets: bool) -> Row:
    plans = [_plan(each.device, s, port_baud, uart, _NOISY_EXCHANGES) for s in (COMPACT, DELTA)]
    compact, delta = _simulated(
        [replace(p, wiring=replace(p.wiring, bit_error_rate=_BIT_ERROR_RATE)) for p in plans]
    )
    # All-new responses put as many bits on the line in both, so chance decides which loses more.
    most = compact.lost + each.is_all_new * round(2 * math.sqrt(2 * compact.lost))
    counts = {"exchanges": delta.exchange.size, COMPACT: compact.lost, DELTA: delta.lost}
    cells = {"traffic": each.device.name, **counts} | ({"at most": most} if has_targets else {})
    return Row(cells, delta.lost <= most or not has_targets)


def simulated(kinds: Sequence[Traffic], named_uart: str) -> Iterator[Table]:
    for uart in dict.fromkeys((IDEAL, named_uart)):
        for port_baud in (_FAST_PORT_BAUD, _BAUD):
            line = f"line at {_BAUD} baud, ports at {port_baud}, {UARTS[uart]}"
            has_targets = (uart, port_baud) == (IDEAL, _FAST_PORT_BAUD)
            for title, row in (
                ("% of the bare cable's polls, with 120 ms of pause and turnaround", _rate),
                (f"Exchanges lost at a bit error rate of {_BIT_ERROR_RATE:g}", _losses),
            ):
                rows = [row(each, port_baud, uart, has_targets) for each in kinds]
                yield Table(f"{title}, {line}", rows)


def _on_both_clocks(device: Device, uart: str, stop: threading.Event) -> Row:
    start = replace(device, polls=device.polls[:_REAL_EXCHANGES])
    plan = _plan(start, DELTA, _FAST_PORT_BAUD, uart, _REAL_EXCHANGES)
    virtual, real = (clock(stop).run(plan) for clock in (VirtualClock, RealClock))
    difference = virtual.span_s / real.span_s - 1
    cells = {
        "traffic": device.name,
        "uart": uart,
        "simulator, s": virtual.span_s,
        "real daemons, s": real.span_s,
        "difference in rate, %": 100 * difference,
        "lost": real.lost,
    }
    return Row(cells, abs(difference) <= _CLOCK_TOLERANCE and not real.lost)


def tables(uart: str, plant: Path) -> Iterator[Table]:
    kinds = list(every_traffic(plant))
    yield from simulated(kinds, uart)
    devices = [each.device for each in kinds if each.least_percent]
    devices.append(_all_new("modbus-rtu", 8, 25).device)
    uarts = dict.fromkeys((IDEAL, uart))
    jobs = [partial(_on_both_clocks, device, each) for device in devices for each in uarts]
    yield Table(
        f"The first {_REAL_EXCHANGES} exchanges in {DELTA} on both clocks, ports at "
        f"{_FAST_PORT_BAUD} (target: within {100 * _CLOCK_TOLERANCE:.0f} %)",
        side_by_side(jobs, _REAL_LINES),
    )
