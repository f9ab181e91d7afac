"""Polling cycles per hour and response times (the study's 4.4 and 4.5), also under noise."""

import random
from dataclasses import replace

import numpy as np

from ..case import Case
from ..device import Schedule
from ..plan import Outcome, Plan
from .clocks import Clocks
from .measurement import Measurement, Row, statistics
from .scan import scan_of

BIT_ERROR_RATES = (1e-6, 1e-5, 1e-4, 1e-3)
_NOISE_BAUD = 9600
# A simulated noise cell goes on until it can expect this many errors, or its share of them if the
# duration is under an hour. Chance then moves its count of lost polls by about a seventh.
_BIT_ERRORS = 50
# Every drop's unit hears every byte, which is slow to simulate, and the rate has settled by then.
_MULTI_DROP_S = 600


def noise_baud(bauds: tuple[int, ...]) -> int:
    """The chance of an error in a frame does not depend on the speed, so one is enough."""
    return min(bauds, key=lambda baud: abs(baud - _NOISE_BAUD))


def _with_noise(clocks: Clocks, case: Case, plan: Plan, bit_error_rate: float) -> Plan:
    line = plan.wiring.line
    bits = _BIT_ERRORS * min(clocks.duration_s / 3600, 1) / bit_error_rate
    # With one stream, every cell would be lucky or unlucky together.
    stream = random.Random(f"{case.seed} {case.device.name} {case.suite} {bit_error_rate}")
    return replace(
        plan,
        wiring=replace(plan.wiring, bit_error_rate=bit_error_rate),
        min_line_bytes=0 if clocks.is_real else round(bits / (line.character_s * line.baud)),
        seed=stream.getrandbits(32),
    )


def _pcph(plan: Plan, outcome: Outcome) -> float:
    return int(np.count_nonzero(outcome.answered & plan.in_cycle(outcome))) * 3600 / outcome.span_s


def measure(
    clocks: Clocks, test: str, case: Case, schedule: Schedule, bit_error_rate: float = 0
) -> tuple[Measurement, Outcome]:
    """Also returns the raw samples."""
    polls = case.polls(schedule)
    # Polls lost to a short timeout would be blamed on the noise.
    timeout_s = None if bit_error_rate else case.device.timeout_s
    duration_s = (
        min(clocks.duration_s, _MULTI_DROP_S) if test == "multi-drop" else clocks.duration_s
    )
    plan = replace(case.plan(polls, schedule, timeout_s), duration_s=duration_s)
    if bit_error_rate:
        plan = _with_noise(clocks, case, plan, bit_error_rate)
    outcome = clocks.clock.run(plan)
    in_cycle, scan = plan.in_cycle(outcome), None
    own_columns: Row
    if test == "noise":
        lost_percent = 100 * outcome.lost / outcome.exchange.size
        own_columns = {"bit_error_rate": bit_error_rate, "lost_percent": lost_percent}
    elif test == "multi-drop":
        own_columns = {"drops": len(case.device.sites), "duplex": case.device.duplex}
    else:
        patient = outcome
        if timeout_s and outcome.lost:
            exchanges = case.plan(polls, schedule, None).exchanges
            patient = clocks.clock.run(replace(plan, exchanges=exchanges))
        scan = scan_of(polls, plan, patient)
        own_columns = {
            "timeout_needed_s": None,
            "pcph_with_needed_timeout": _pcph(plan, patient),
            "restart_timeout_s": None,
            "scan_s": scan.mean_s,
            "polls_missing_period": len(scan.late_polls),
        }
    first_byte_s = outcome.first_byte_s[in_cycle]
    columns = {
        "scheme": schedule.scheme,
        "period_s": schedule.period_s,
        "pcph": _pcph(plan, outcome),
        "percent_of_baseline": None,
        "polls": outcome.exchange.size,
        "lost_polls": outcome.lost,
        "line_bytes": outcome.line_bytes,
        **statistics(first_byte_s),
        "added_s": None,
        **statistics(outcome.last_byte_s[in_cycle], "last_byte_"),
        "last_byte_added_s": None,
        **own_columns,
        "duration_s": outcome.span_s,
        "seed": case.seed,
        "samples": None,
    }
    conditions = schedule, bit_error_rate, case.device.duplex
    kept_s = first_byte_s[~np.isnan(first_byte_s)].astype(np.float32)
    cell = Measurement(
        test, case, columns, conditions, outcome.longest_s, kept_s if kept_s.size else None, scan
    )
    return cell, outcome
