"""Recovery from a cut line or a unit's loss of power (the study's 4.8)."""

import random
from dataclasses import replace

import numpy as np

from ...link import BARE
from ..case import Case
from ..device import Schedule
from ..plan import Fault, Part
from .clocks import Clocks
from .measurement import Measurement, statistics

_FAULT_NAMES: dict[Part, str] = {
    "line": "cut line",
    "master-unit": "master unit power",
    "field-unit": "field unit power",
}
_POLL_EACH_SECOND = Schedule(1.0)
# The long ones outlast the units' back-off.
_OUTAGES_S, _REAL_OUTAGES_S = (3, 10, 30, 120, 600) * 2, (3,)
_CALM_S, _REAL_CALM_S = 40, 6
_CALM_TIMEOUTS = 3
_LEAD_S = 2


def parts_of(case: Case) -> list[Part]:
    return ["line"] if case.suite == BARE else list(_FAULT_NAMES)


def measure(clocks: Clocks, case: Case, part: Part) -> Measurement:
    """A recovery lasts from the repair to the end of the first exchange that succeeds."""
    polls = [poll for poll in case.device.polls if not poll.every_s]
    if sites := case.device.sites:
        # Another site's answer would pass for the recovery of the one that lost power.
        polls = [poll for poll in polls if poll.address == sites[0]]
    plan = case.plan(case.changing(polls), _POLL_EACH_SECOND, None)
    outages_s, calm_s = (_REAL_OUTAGES_S, _REAL_CALM_S) if clocks.is_real else (_OUTAGES_S, _CALM_S)
    calm_s += round(_CALM_TIMEOUTS * max(exchange.timeout_s for exchange in plan.exchanges))
    # Faults and repairs fall anywhere in a poll.
    phase_s = random.Random(case.seed).random
    trials, now_s = [], float(_LEAD_S)
    for outage_s in outages_s:
        broken_s = now_s + phase_s()
        repaired_s = broken_s + outage_s + phase_s()
        now_s = repaired_s + calm_s
        trials.append((broken_s, repaired_s, now_s))
    faults = [Fault(trial[works], part, works) for trial in trials for works in (False, True)]
    outcome = clocks.clock.run(replace(plan, faults=faults, duration_s=now_s))

    began_s, ended_s = outcome.began_s, outcome.began_s + outcome.last_byte_s
    recoveries_s, lost_in_outages, lost_after = [], 0, []
    for broken_s, repaired_s, until_s in trials:
        back_s = ended_s[(ended_s > repaired_s) & (ended_s < until_s)]
        recoveries_s += [back_s[0] - repaired_s] if back_s.size else []
        lost_s = began_s[~outcome.answered]
        lost_in_outages += int(np.count_nonzero((lost_s >= broken_s) & (lost_s < repaired_s)))
        # The last of the calm is left out: a poll begun there can meet the next fault.
        calm_until_s = until_s - calm_s / (_CALM_TIMEOUTS - 1)
        lost_after.append(np.count_nonzero((lost_s >= repaired_s) & (lost_s < calm_until_s)))
    columns = {
        "fault": _FAULT_NAMES[part],
        "trials": len(trials),
        "recovered": len(recoveries_s),
        **statistics(np.array(recoveries_s), "recovery_", ("mean_s", "max_s")),
        "lost_in_outages": lost_in_outages,
        "most_lost_after_repair": int(max(lost_after)),
    }
    return Measurement("failover", case, columns)
