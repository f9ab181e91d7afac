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
from .experiments.clocks import Clocks
from .experiments.measurement import Measurement
from .samples import samples_name, write_samples

Job = Callable[[], Measurement]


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

    def jobs(self, clocks: Clocks) -> Iterator[Job]:
        """The main table first, and each baseline before what is compared with it."""
        for case in self.cases("polling"):
            for schedule in case.device.schedules:
                yield partial(self._cell, clocks, "polling", case, schedule, 0)
            yield partial(timeout.measure, clocks, case)
        for case in self.cases("control"):
            yield partial(control.measure, clocks, case)
        for case in self.cases("window"):
            yield partial(window.measure, clocks, case)
        for case in self.cases("failover"):
            for part in failover.parts_of(case):
                yield partial(failover.measure, clocks, case, part)
        for case in self.cases("noise"):
            for rate in polling.BIT_ERROR_RATES:
                yield partial(self._cell, clocks, "noise", case, case.device.schedules[0], rate)
        for case in self.cases("multi-drop"):
            yield partial(self._cell, clocks, "multi-drop", case, case.device.schedules[0], 0)

    def _cell(
        self, clocks: Clocks, test: str, case: Case, schedule: Schedule, rate: float
    ) -> Measurement:
        cell, outcome = polling.measure(clocks, test, case, schedule, rate)
        if folder := self.samples_folder:
            name = samples_name([d.name for d in self.devices].index(case.device.name) + 1, cell)
            write_samples(folder / name, case.polls(schedule), outcome)
            cell.columns["samples"] = f"{folder.name}/{name}"
        return cell
