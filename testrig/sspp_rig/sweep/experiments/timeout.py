"""The longest that the master can have to wait, and so the timeout that it needs."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...link import BARE, DELTA
from .. import changes
from ..case import Case
from ..device import Frames, Poll, Schedule
from ..plan import EXTERNAL, Fault, Outcome, Part, Plan
from .clocks import Clocks
from .measurement import Measurement

MARGIN = 1.1
_STEP_S = 0.01
_REKEYS = 12
# A unit comes back so many characters before a poll, which then meets each stage of a handshake.
_RESTART_LEADS_CHARACTERS = (0, 5, 10, 20, 40, 60, 80, 120, 160, 240, 320)
_UNITS: tuple[Part, ...] = ("master-unit", "field-unit")
_OUTAGE_S = 1
# Added to each timeout, and the most that a unit can be told of.
_PATIENCE_S = 60
# In so many turns a field unit learns that it gains nothing by waiting for a response's end.
_LEARNING_TURNS = 8
_ALL_NEW_TURNS = 4


def needed_s(longest_s: float) -> float:
    return math.ceil(longest_s * MARGIN / _STEP_S) * _STEP_S


def is_lower_bound(case: Case) -> bool:
    """Only the simulator can make rekeys and restarts meet polls."""
    return case.suite == EXTERNAL or (case.device.is_stack and case.suite != BARE)


def _is_simulated_delta(case: Case) -> bool:
    return case.suite == DELTA and not case.device.is_stack


def _with_slowest_turnaround(case: Case, polls: Sequence[Poll], schedule: Schedule) -> Plan:
    plan = case.plan(polls, schedule, None)
    return replace(plan, turnarounds_s=[[max(draws)] for draws in plan.turnarounds_s])


def _slowest_plan(case: Case, schedule: Schedule, has_timers: bool) -> Plan:
    """Without timers, every poll is in the cycle."""
    polls = [
        replace(poll, variants=poll.variants[:2], every_s=poll.every_s if has_timers else None)
        for poll in case.device.polls
    ]
    if not _is_simulated_delta(case):
        return _with_slowest_turnaround(case, polls, schedule)
    # Whole responses, at a steady pace, so that any spread in their times is a hold-up.
    polls = changes.all_new(case.device.protocol, polls, _ALL_NEW_TURNS, case.seed)
    plan = _with_slowest_turnaround(case, polls, schedule)
    turns = [[*c, *(e.exchanges[turn] for e in plan.extras)] for turn, c in enumerate(plan.cycles)]
    learning = itertools.islice(itertools.cycle(turns), _LEARNING_TURNS)
    plan = replace(plan, warm_up=[*plan.warm_up, *itertools.chain(*learning)])
    # Near a rekey the simulator sends a cycle's last poll first. It must not come twice in a row.
    in_pairs = [[*plan.cycles[turn], *plan.cycles[turn + 1]] for turn in (0, 2)]
    return replace(plan, cycles=in_pairs) if has_timers else plan


def _after_losses(case: Case) -> Plan:
    """Each poll goes unanswered, and then whole. Then its response is all new, though the field
    unit has waited for the end of it, expecting a short difference."""

    def shape(poll: Poll) -> object:
        first = poll.variants[0]
        return poll.address, poll.turnaround, first.size, *map(len, first.response)

    polls = []
    distinct = list({shape(poll): poll for poll in case.device.polls}.values())
    for poll in changes.all_new(case.device.protocol, distinct, 2, case.seed):
        request = poll.variants[0].request
        unanswered = [Frames(request, ())] if request else []
        # The first may open a site's session, and so needs its answer.
        steps = poll.variants[1], *unanswered, *poll.variants
        polls += [replace(poll, variants=(step,), every_s=None) for step in steps]
    # The units must have given up on the unanswered one.
    schedule = Schedule(None, pause_s=2 * _PATIENCE_S)
    return replace(_patient(_with_slowest_turnaround(case, polls, schedule)), min_cycles=1)


def _patient(plan: Plan) -> Plan:
    """A unit drops a Modbus reply that is slow to come, unless it knows that the master waits."""
    exchanges = [replace(each, timeout_s=each.timeout_s + _PATIENCE_S) for each in plan.exchanges]
    return replace(plan, exchanges=exchanges, master_timeout_s=_PATIENCE_S)


def _with_restarts(plan: Plan) -> Plan:
    """One before each cycle but the first. A poll under way would be lost at any timeout."""
    period_s = sum(plan.exchanges[index].timeout_s for index in plan.cycles[0]) + _PATIENCE_S
    trials = list(itertools.product(_UNITS, _RESTART_LEADS_CHARACTERS))
    faults = []
    for cycle, (unit, lead_characters) in enumerate(trials, 1):
        back_s = cycle * period_s - lead_characters * plan.wiring.line.character_s
        faults += [Fault(back_s - _OUTAGE_S, unit, False), Fault(back_s, unit, True)]
    return replace(plan, period_s=period_s, faults=faults, min_cycles=len(trials) + 1)


def _longest_s(case: Case, *outcomes: Outcome, whole_s: float = 0) -> float | None:
    """The worst hold-up may not have fallen on the longest exchange, but it could."""
    exchanges = np.concatenate([outcome.exchange for outcome in outcomes])
    # The turns of one poll are alike.
    exchanges //= _ALL_NEW_TURNS if _is_simulated_delta(case) else 1
    times_s = np.concatenate([outcome.last_byte_s for outcome in outcomes])
    answered = [times_s[(exchanges == each) & ~np.isnan(times_s)] for each in np.unique(exchanges)]
    if not all(each.size for each in answered):
        return None
    return float(max(whole_s, *(each.min() for each in answered)) + max(map(np.ptp, answered)))


def measure(clocks: Clocks, case: Case) -> Measurement:
    """Every poll in turn. Then rekeys, flat out and at the longest period, and then restarts."""
    in_turn = replace(_slowest_plan(case, Schedule(None), has_timers=False), min_cycles=2)
    needs_real = case.suite == EXTERNAL or case.device.is_stack
    outcomes = [(clocks.clock if needs_real else clocks.simulator).run(in_turn)]
    restart_s = None
    if case.suite != BARE and not needs_real:
        idlest = max(case.device.schedules, key=lambda schedule: schedule.period_s or 0)
        for schedule in dict.fromkeys((Schedule(None), idlest)):
            plan = _patient(_slowest_plan(case, schedule, has_timers=True))
            rekeys = max(_REKEYS, len(case.device.sites))
            outcomes.append(clocks.simulator.run(replace(plan, min_rekeys=rekeys)))
        restart_s = _longest_s(case, clocks.simulator.run(_with_restarts(_patient(in_turn))))
    whole_s = _is_simulated_delta(case) and clocks.simulator.run(_after_losses(case)).longest_s
    longest_s = _longest_s(case, *outcomes, whole_s=whole_s or 0)
    return Measurement("timeout", case, {"restart_s": restart_s}, longest_s=longest_s)
