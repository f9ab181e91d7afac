"""The longest that the master can have to wait, and so the timeout that it needs."""

import math
from dataclasses import replace

import numpy as np

from ..case import Case
from ..device import Schedule
from ..plan import EXTERNAL
from .clocks import Clocks
from .measurement import Measurement

MARGIN = 1.1
_STEP_S = 0.01
_REKEYS = 50
# The shortest session that a line allows is at most this many characters long, or this long.
_SESSION_CHARACTERS = {"dnp3": 5_000, "modbus-rtu": 12_500, "modbus-ascii": 23_000}
_SESSION_S = 10


def needed_s(longest_s: float) -> float:
    return math.ceil(longest_s * MARGIN / _STEP_S) * _STEP_S


def measure(clocks: Clocks, case: Case) -> Measurement:
    """Every poll in turn, with the slowest turnaround and no timeout, through many rekeys."""
    polls = [replace(poll, variants=poll.variants[:2], every_s=None) for poll in case.device.polls]
    plan = case.plan(polls, Schedule(None), None)
    plan = replace(plan, turnarounds_s=[[max(draws)] for draws in plan.turnarounds_s])
    if case.suite == EXTERNAL or case.device.is_stack:
        outcome = clocks.clock.run(replace(plan, min_cycles=2))
    else:
        wiring = plan.wiring
        session_s = max(_SESSION_CHARACTERS[wiring.protocol] * wiring.line.character_s, _SESSION_S)
        # A shared line's sessions last longer by its number of sites, and each must end twice.
        duration_s = max(_REKEYS, 2 * len(wiring.sites)) * (session_s + 30 * wiring.key_up_s)
        plan = replace(plan, duration_s=duration_s, min_cycles=4, rekey_often=True)
        outcome = clocks.simulator.run(plan)
    if outcome.lost:
        return Measurement("timeout", case, {})
    # The worst hold-up may not have fallen on the longest exchange, but it could.
    by_exchange = [outcome.last_byte_s[outcome.exchange == e] for e in np.unique(outcome.exchange)]
    usual_s = max(times_s.min() for times_s in by_exchange)
    longest_s = float(usual_s + max(np.ptp(times_s) for times_s in by_exchange))
    return Measurement("timeout", case, {}, longest_s=longest_s)
