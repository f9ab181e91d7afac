"""The smallest telemetry window (the study's 4.7): how often one request can go with no loss."""

import bisect
import math
from dataclasses import replace

import numpy as np

from ..case import Case
from ..device import Schedule
from ..plan import Plan
from .clocks import Clocks
from .measurement import Measurement

_POLLS, _REAL_POLLS = 200, 10
_MAX_WIDENINGS = 12


def measure(clocks: Clocks, case: Case) -> Measurement:
    polls = case.changing([poll for poll in case.device.polls if not poll.every_s])
    plan = case.plan(polls, Schedule(None), None)
    singles = [[exchange] for cycle in plan.cycles for exchange in cycle]
    count = max(_REAL_POLLS if clocks.is_real else _POLLS, len(plan.cycles[0]))
    window_s = _smallest_window_s(clocks, replace(plan, cycles=singles, min_cycles=count))
    return Measurement("window", case, {"polls": count, "window_s": window_s})


def _smallest_window_s(clocks: Clocks, plan: Plan) -> float | None:
    """A response must be whole before the next request is due. Found to 1 ms, by bisection."""

    def is_enough(window_ms: int) -> bool:
        timeout_s = max(window_ms / 1000 - plan.pause_s, 0)
        exchanges = [
            exchange if index in plan.warm_up else replace(exchange, timeout_s=timeout_s)
            for index, exchange in enumerate(plan.exchanges)
        ]
        strict = replace(plan, exchanges=exchanges, period_s=window_ms / 1000)
        return not clocks.clock.run(strict).lost

    patient = clocks.clock.run(replace(plan, pause_s=plan.pause_s + 0.1))
    if patient.lost:
        return None
    too_short_ms = math.floor(np.median(patient.last_byte_s) * 900)
    enough_ms, step_ms = math.ceil((patient.last_byte_s.max() + plan.pause_s) * 1000), 2
    for _ in range(_MAX_WIDENINGS):
        if is_enough(enough_ms):
            untried = range(too_short_ms + 1, enough_ms)
            window_ms = untried.start + bisect.bisect_left(untried, True, key=is_enough)
            return window_ms / 1000
        too_short_ms, enough_ms, step_ms = enough_ms, enough_ms + step_ms, step_ms * 2
    return None
