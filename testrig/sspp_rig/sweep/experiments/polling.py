"""Polling cycles per hour and response times (the study's 4.4 and 4.5), also under noise."""

import random
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..case import Case
from ..device import Schedule
from ..plan import Outcome, Plan
from .clocks import Clocks
from .measurement import Measurement, Row, statistics

BIT_ERROR_RATES = (1e-6, 1e-5, 1e-4, 1e-3)
_NOISE_BAUD = 9600
# A simulated noise cell goes on until it can expect this many errors, or its share of them if the
# duration is under an hour. Chance then moves its count of lost polls by about a seventh.
_BIT_ERRORS = 50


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


def _run(clocks: Clocks, plan: Plan) -> tuple[Outcome, NDArray[np.bool_], float]:
    """Also returns which polls were the cycle's, and how many of those an hour answers."""
    outcome = clocks.clock.run(replace(plan, duration_s=clocks.duration_s))
    in_cycle = ~np.isin(outcome.exchange, [extra.exchange for extra in plan.extras])
    answered = int(np.count_nonzero(outcome.answered & in_cycle))
    return outcome, in_cycle, answered * 3600 / outcome.span_s


def measure(
    clocks: Clocks, test: str, case: Case, schedule: Schedule, bit_error_rate: float = 0
) -> tuple[Measurement, Outcome]:
    """Also returns the raw samples."""
    polls = case.polls(schedule)
    # Polls lost to a short timeout would be blamed on the noise.
    timeout_s = None if bit_error_rate else case.device.timeout_s
    plan = case.plan(polls, schedule, timeout_s)
    if bit_error_rate:
        plan = _with_noise(clocks, case, plan, bit_error_rate)
    outcome, in_cycle, pcph = _run(clocks, plan)
    own_columns: Row
    if test == "noise":
        lost_percent = 100 * outcome.lost / outcome.exchange.size
        own_columns = {"bit_error_rate": bit_error_rate, "lost_percent": lost_percent}
    elif test == "multi-drop":
        own_columns = {"drops": len(case.device.sites), "duplex": case.device.duplex}
    else:
        own_columns = {"timeout_needed_s": None, "pcph_with_needed_timeout": pcph}
        if timeout_s and outcome.lost:
            *_, own_columns["pcph_with_needed_timeout"] = _run(
                clocks, case.plan(polls, schedule, None)
            )
    first_byte_s = outcome.first_byte_s[in_cycle]
    columns = {
        "scheme": schedule.scheme,
        "period_s": schedule.period_s,
        "pcph": pcph,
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
        test, case, columns, conditions, outcome.longest_s, kept_s if kept_s.size else None
    )
    return cell, outcome
