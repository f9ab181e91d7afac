"""Runs jobs side by side, with a progress bar, until they are done or a signal comes."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field

from tqdm import tqdm

from .study import Finding, Job

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class Progress:
    stop: threading.Event = field(default_factory=threading.Event)
    signal_number: int | None = None
    failure: BaseException | None = None


@contextmanager
def stopping_on_signals(progress: Progress) -> Iterator[None]:
    """A signal only asks jobs to stop, so no clean-up and no file is ever cut short."""

    def ask_to_stop(number: int, _frame: object) -> None:
        if progress.signal_number is None:
            progress.signal_number = number
            progress.stop.set()

    # One that is ignored, as under nohup, stays ignored.
    wanted = [number for number in _SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, ask_to_stop) for number in wanted}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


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
