"""Refuses a sweep that would not fit in memory, since each cell keeps every poll's times."""

import itertools
import math
from collections.abc import Iterator

from ..errors import UsageError
from ..link import BARE
from .case import Case
from .device import Poll, Schedule
from .study import Job, Study

MAX_POLLS = 1_500_000
"""More than any line makes in an hour."""
MAX_CELLS = 50_000


def _most_polls_per_s(case: Case, schedule: Schedule) -> float:
    def least_s(poll: Poll) -> float:
        frames, turnaround = poll.variants[0], poll.turnaround
        waited_s = turnaround.mean_s if frames.request and frames.response else 0
        exchange_s = frames.size * wiring.line.character_s + waited_s
        pause_s = max(schedule.pause_s, wiring.frame_gap_s)
        return min(exchange_s, case.device.timeout_s or math.inf) + pause_s

    wiring, polls = case.wiring, case.polls(schedule)
    cycle = [poll for poll in polls if not poll.every_s]
    cycle_s = max(sum(map(least_s, cycle)), schedule.period_s or 0)
    timed_per_s = sum(1 / max(poll.every_s, cycle_s) for poll in polls if poll.every_s)
    return len(cycle) / cycle_s + timed_per_s


def within_limit(jobs: Iterator[Job]) -> list[Job]:
    """Lists that are each short enough can still multiply to millions."""
    taken = list(itertools.islice(jobs, MAX_CELLS + 1))
    if len(taken) > MAX_CELLS:
        raise UsageError(
            f"the sweep would pass the limit of {MAX_CELLS:,} cells; "
            "ask for fewer devices, speeds, periods, suites or tests"
        )
    return taken


def refuse_oversized(study: Study) -> None:
    cells = [
        (case, schedule)
        for test in ("polling", "noise", "multi-drop")
        for case in study.cases(test)
        for schedule in case.device.schedules
        if case.suite == BARE
    ]
    if not cells:
        return
    case, schedule = max(cells, key=lambda cell: _most_polls_per_s(*cell))
    longest_s = MAX_POLLS / _most_polls_per_s(case, schedule)
    if study.duration_s > longest_s:
        raise UsageError(
            f"{case.device.name} at {case.baud} baud would pass the limit of {MAX_POLLS:,} polls "
            f"in a cell; use --duration {math.floor(longest_s)} or less"
        )
