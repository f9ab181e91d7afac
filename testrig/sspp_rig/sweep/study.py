"""What a sweep is to measure, as a list of jobs."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..link import BARE
from .case import Case
from .device import DEFAULT_DROPS, Device, Schedule
from .experiments import control, failover, multi_drop, polling, timeout, window
from .experiments.setting import Setting
from .samples import write_samples

Finding = polling.Cell | timeout.LongestWait | control.Control | window.Window | failover.Failover
Job = Callable[[], Finding]


@dataclass(frozen=True)
class Study:
    devices: Sequence[Device]
    suites: Sequence[str]
    """To report. The bare cable is measured in any case, as the baseline."""
    tests: Sequence[str]
    clock: str
    duration_s: float
    seed: int
    samples_folder: Path | None = None
    drops: int = DEFAULT_DROPS

    def cases(self, test: str) -> Iterator[Case]:
        for device in self.devices:
            if test in self.tests and test in device.tests:
                bauds = (polling.noise_baud(device.bauds),) if test == "noise" else device.bauds
                for baud, suite in itertools.product(bauds, dict.fromkeys((BARE, *self.suites))):
                    case = Case(device, baud, suite, self.seed)
                    yield from (
                        multi_drop.shared_lines(case, self.drops)
                        if test == "multi-drop"
                        else [case]
                    )

    def jobs(self, setting: Setting) -> Iterator[Job]:
        """The main table first, and each baseline before what is compared with it."""
        for case in self.cases("polling"):
            for schedule in case.device.schedules:
                yield partial(self._cell, setting, "polling", case, schedule, 0)
            yield partial(timeout.measure, setting, case)
        for case in self.cases("control"):
            yield partial(control.measure, setting, case)
        for case in self.cases("window"):
            yield partial(window.measure, setting, case)
        for case in self.cases("failover"):
            for part in failover.parts_of(case):
                yield partial(failover.measure, setting, case, part)
        for case in self.cases("noise"):
            for rate in polling.BIT_ERROR_RATES:
                yield partial(self._cell, setting, "noise", case, case.device.schedules[0], rate)
        for case in self.cases("multi-drop"):
            yield partial(self._cell, setting, "multi-drop", case, case.device.schedules[0], 0)

    def _cell(
        self, setting: Setting, test: str, case: Case, schedule: Schedule, rate: float
    ) -> polling.Cell:
        cell, outcome, poll_names = polling.measure(setting, test, case, schedule, rate)
        if self.samples_folder:
            write_samples(self.samples_folder, self.devices, cell, outcome, poll_names)
        return cell
