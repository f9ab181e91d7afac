"""When a master sends each poll, on the real clock. The simulator's master has the same rules."""

import itertools
import threading
import time
from collections.abc import Callable

from ...errors import StoppedError
from ..plan import Plan, Sample

Times = tuple[float, float | None, float | None, float | None]
"""Clock readings: a request's start, its arrival, and its response's start and end."""
_WARM_UP_TRIES = 3


def sleep_until(reading_s: float, stop: threading.Event) -> None:
    if stop.wait(max(reading_s - time.monotonic(), 0)):
        raise StoppedError


def _next_multiple(time_s: float, period_s: float) -> float:
    return (time_s // period_s + 1) * period_s


def warm_up(plan: Plan, poll: Callable[[int], Times], stop: threading.Event) -> None:
    """A site that never answers is left to show as lost polls."""
    for exchange in plan.warm_up:
        for _ in range(_WARM_UP_TRIES):
            ended_at = poll(exchange)[-1]
            sleep_until(time.monotonic() + plan.pause_s, stop)
            if ended_at:
                break


def follow(
    plan: Plan, poll: Callable[[int], Times], started_at: float, stop: threading.Event
) -> tuple[list[Sample], float]:
    """Returns the samples and the span."""
    samples: list[Sample] = []

    def elapsed_s() -> float:
        return time.monotonic() - started_at

    def sample(exchange: int) -> None:
        began_at, *readings = poll(exchange)
        delivered, first, last = (None if at is None else at - began_at for at in readings)
        samples.append((exchange, began_at - started_at, delivered, first, last))
        sleep_until(time.monotonic() + plan.pause_s, stop)

    extras_due_s = [extra.first_s for extra in plan.extras]
    extra_exchanges = [itertools.cycle(extra.exchanges) for extra in plan.extras]
    began_s = 0.0
    for count, cycle in enumerate(itertools.cycle(plan.cycles)):
        if began_s >= plan.duration_s and count >= plan.min_cycles:
            break
        sleep_until(started_at + began_s, stop)
        for exchange in cycle:
            sample(exchange)
        for index, extra in enumerate(plan.extras):
            if (overdue_s := elapsed_s() - extras_due_s[index]) >= 0:
                extras_due_s[index] += _next_multiple(overdue_s, extra.every_s)
                sample(next(extra_exchanges[index]))
        # The nanosecond keeps a start that is on a multiple from rounding to just before it.
        due_s = _next_multiple(began_s + 1e-9, plan.period_s) if plan.period_s else 0
        began_s = max(due_s, elapsed_s())
    return samples, began_s
