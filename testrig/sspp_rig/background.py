"""Threads that end with their caller, and whose failure is the caller's."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from .errors import STOP_CHECK_S

# Lines mostly wait, so several share a machine. Past this they would slow one another.
_MAX_LINES, _MAX_TOTAL_BAUD = 6, 14_400
_Result = TypeVar("_Result")


@contextmanager
def in_background(work: Callable[[threading.Event], None]) -> Iterator[Callable[[], None]]:
    """`work` must return soon after its event is set. The block gets a check that it is well."""
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work, done)
        try:
            yield lambda: result.result() if result.done() else None
        finally:
            done.set()
        result.result()


def lines_at_once(baud: int) -> int:
    return min(max(_MAX_TOTAL_BAUD // baud, 1), _MAX_LINES)


def side_by_side(
    jobs: Sequence[Callable[[threading.Event], _Result]],
    workers: int,
    stop: threading.Event | None = None,
) -> list[_Result]:
    """A failure or Ctrl-C sets the jobs' event, and waits for them."""
    stop, pool = stop or threading.Event(), ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(job, stop) for job in jobs]
        # A signal that reaches another thread does not end a wait, so each is brief.
        while not all(future.done() for future in futures):
            for future in wait(futures, STOP_CHECK_S, FIRST_EXCEPTION).done:
                future.result()
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
