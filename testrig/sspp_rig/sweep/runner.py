"""Runs jobs side by side, with a progress bar, until they are done or a signal comes."""

import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from tqdm import tqdm

from .experiments.measurement import Measurement
from .study import Job


def run_jobs(
    jobs: Sequence[Job], workers: int, stop: threading.Event
) -> tuple[list[Measurement], BaseException | None]:
    """Returns what was finished before a stop, in the order of the jobs, and any failure."""
    cells: dict[int, Measurement] = {}
    failure = None
    with (
        ThreadPoolExecutor(workers) as pool,
        tqdm(total=len(jobs), unit="cell", mininterval=0.1 if sys.stderr.isatty() else 10) as bar,
    ):
        try:
            futures = {pool.submit(job): index for index, job in enumerate(jobs)}
            for future in as_completed(futures):
                # A terminal's Ctrl-C reaches the daemons too, and spoils whatever is under way.
                if stop.is_set() or (failure := future.exception()):
                    break
                cells[futures[future]] = future.result()
                bar.update()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    return [cells[index] for index in sorted(cells)], failure
