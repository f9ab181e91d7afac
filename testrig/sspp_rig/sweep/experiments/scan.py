"""How long the master takes to go once through its polls, and which of them fall behind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..device import Poll
from ..plan import Outcome, Plan

# Of a period. The real clock starts each poll a little late.
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class LatePoll:
    """A poll that went at least once less often than its period asks."""

    number: int
    """In the poll list, since names may repeat."""
    name: str
    period_s: float
    missed: int
    turns: int


@dataclass(frozen=True)
class Scan:
    mean_s: float | None
    """Of the cycle, with the pause after each poll. It is unknown if each cycle lost a poll."""
    late_polls: Sequence[LatePoll]
    polls: int
    lost_polls: int


def _late_polls(polls: Sequence[Poll], plan: Plan, outcome: Outcome) -> Iterator[LatePoll]:
    poll_of_exchange = np.repeat(range(len(polls)), [len(poll.variants) for poll in polls])
    numbers = poll_of_exchange[outcome.exchange]
    for number, poll in enumerate(polls):
        began_s, period_s = outcome.began_s[numbers == number], poll.every_s or plan.period_s
        if period_s and began_s.size:
            turns = int(np.ptp(began_s) / period_s + _TOLERANCE) + 1
            if turns > began_s.size:
                yield LatePoll(number, poll.name, period_s, turns - began_s.size, turns)


def scan_of(polls: Sequence[Poll], plan: Plan, outcome: Outcome) -> Scan:
    cycles_s = outcome.last_byte_s[plan.in_cycle(outcome)].reshape(-1, len(plan.cycles[0]))
    scans_s = (cycles_s + plan.pause_s).sum(axis=1)
    scans_s = scans_s[~np.isnan(scans_s)]
    mean_s = float(scans_s.mean()) if scans_s.size else None
    late_polls = list(_late_polls(polls, plan, outcome))
    return Scan(mean_s, late_polls, outcome.exchange.size, outcome.lost)
