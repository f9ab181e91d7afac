"""The smallest telemetry window (the study's 4.7): how often one request can go with no loss."""

import bisect
import math
from dataclasses import dataclass, replace

import numpy as np

from ..case import Case
from ..device import Schedule
from .setting import Setting

_POLLS, _REAL_POLLS = 200, 10
_MAX_WIDENINGS = 12


@dataclass(frozen=True)
class Window:
    case: Case
    polls: int
    window_s: float | None


def measure(setting: Setting, case: Case) -> Window:
    """A response must be whole before the next request is due. Found to 1 ms, by bisection."""
    count = _REAL_POLLS if setting.is_real else _POLLS
    plan = case.plan([poll for poll in case.device.polls if not poll.every_s], Schedule(None), None)
    singles = [[exchange] for cycle in plan.cycles for exchange in cycle]
    count = max(count, len(plan.cycles[0]))
    plan = replace(plan, cycles=singles, min_cycles=count)

    def is_enough(window_ms: int) -> bool:
        timeout_s = max(window_ms / 1000 - plan.pause_s, 0)
        exchanges = [
            exchange if index in plan.warm_up else replace(exchange, timeout_s=timeout_s)
            for index, exchange in enumerate(plan.exchanges)
        ]
        strict = replace(plan, exchanges=exchanges, period_s=window_ms / 1000)
        return not setting.clock.run(strict).lost

    patient = setting.clock.run(replace(plan, pause_s=plan.pause_s + 0.1))
    if patient.lost:
        return Window(case, count, None)
    too_short_ms = math.floor(np.median(patient.last_byte_s) * 900)
    enough_ms, step_ms = math.ceil((patient.last_byte_s.max() + plan.pause_s) * 1000), 2
    for _ in range(_MAX_WIDENINGS):
        if is_enough(enough_ms):
            untried = range(too_short_ms + 1, enough_ms)
            window_ms = untried.start + bisect.bisect_left(untried, True, key=is_enough)
            return Window(case, count, window_ms / 1000)
        too_short_ms, enough_ms, step_ms = enough_ms, enough_ms + step_ms, step_ms * 2
    return Window(case, count, None)
