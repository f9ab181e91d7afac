"""Runs jobs side by side, with a progress bar, until they are done or a signal comes."""

import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from tqdm import tqdm

from .study import Finding, Job


@dataclass
class Progress:
    stop: threading.Event = field(default_factory=threading.Event)
    signal_number: int | None = None
    failure: BaseException | None = None


def _redraw_s() -> float:
    return 0.1 if sys.stderr.isatty() else 10


def run_jobs(jobs: Sequence[Job], workers: int, progress: Progress) -> list[Finding]:
    """Returns what was finished before any stop or failure, in the order of the jobs."""
    findings: dict[int, Finding] = {}
    with (
        ThreadPoolExecutor(workers) as pool,
        tqdm(total=len(jobs), unit="cell", mininterval=_redraw_s()) as bar,
    ):
        try:
            futures = {pool.submit(job): index for index, job in enumerate(jobs)}
            for future in as_completed(futures):
                # A terminal's Ctrl-C reaches the daemons too, and spoils whatever is under way.
                if progress.stop.is_set():
                    break
                progress.failure = future.exception()
                if progress.failure:
                    break
                findings[futures[future]] = future.result()
                bar.update()
        finally:
            progress.stop.set()
            pool.shutdown(cancel_futures=True)
    return [findings[index] for index in sorted(findings)]
