"""Runs cases, one after another, against one module."""

import threading
import time
from collections.abc import Iterable, Iterator

from .bench import Bench
from .cases import Case
from .config import Config
from .units import Unit
from .verdicts import CaseError, Result, RetryableError, SkipError, Verdict

_ATTEMPTS = 3
_TIMEOUT_MARGIN_S = 2
_BRIEF_TIMEOUT_S = 0.2


class CaseRunner:
    def __init__(
        self, config: Config, unit: Unit, stop: threading.Event, timeout_s: float | None = None
    ) -> None:
        self._bench = Bench(config, unit, stop)
        # A frame may wait for max_delay, then be that late, and then be held off.
        longest_s = 2 * config.max_delay_s + config.hold_off_s
        self._timeout_s = timeout_s or longest_s + _TIMEOUT_MARGIN_S
        self._failed_starts = 0

    @property
    def _seems_dead(self) -> bool:
        """Then each case waits only briefly for a session, or the run would take an age."""
        return self._failed_starts >= _ATTEMPTS

    def run(self, cases: Iterable[Case]) -> Iterator[Result]:
        for case in cases:
            result = self._run_case(case)
            yield result
            if result.verdict is Verdict.FAILED:
                self._bench.device.forget_output()
                # One that seems dead is restarted once more, and then left the time to come up.
                if self._failed_starts <= _ATTEMPTS:
                    self._bench.unit.reset()

    def _run_case(self, case: Case) -> Result:
        bench, started_s = self._bench, time.monotonic()
        failures: list[str] = []
        while True:
            evidence = None
            try:
                self._attempt(case)
                verdict = Verdict.PASSED
                note = (
                    f"on attempt {len(failures) + 1}, after: {'; '.join(failures)}"
                    if failures
                    else ""
                )
            except SkipError as skip:
                verdict, note = Verdict.SKIPPED, str(skip)
            except CaseError as error:
                verdict, note = Verdict.FAILED, str(error)
                if self._failed_starts:
                    note = f"before the case began: {note}"
                evidence = bench.transcript.evidence(error.expected)
                failures.append(note)
                may_retry = len(failures) < _ATTEMPTS and not self._seems_dead
                if isinstance(error, RetryableError) and may_retry:
                    continue
            duration_s = time.monotonic() - started_s
            return Result(bench.config.cell, case.name, verdict, note, duration_s, evidence)

    def _attempt(self, case: Case) -> None:
        bench = self._bench
        bench.begin(_BRIEF_TIMEOUT_S if self._seems_dead else self._timeout_s)
        self._failed_starts += 1
        try:
            bench.open_session()
            bench.exchange()
            self._failed_starts, bench.timeout_s = 0, self._timeout_s
            bench.transcript.start_step()
            case.run(bench)
        except RetryableError:
            # Another attempt must not hide what went wrong beside this.
            bench.finish()
            raise
        bench.finish()
