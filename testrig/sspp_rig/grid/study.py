"""Which runs are made, and the figures that come of them."""

import argparse
import functools
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ..background import lines_at_once, side_by_side
from ..link import BARE
from .attacks import JAM, NO_ATTACK
from .bench import Line
from .case import DEFAULT_CASE, Case
from .plant import STEP_S
from .real import real_bench
from .trial import Trial, run_trial
from .virtual import virtual_bench

_BAUDS = (1200, 2400, 4800, 9600, 19200)
_MAX_REAL_LINES = 4
_Item = TypeVar("_Item")
Row = dict[str, Any]


def _rms(values: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _once(items: Iterable[_Item]) -> list[_Item]:
    return list(dict.fromkeys(items))


@dataclass
class Study:
    """The bare cable and the run with no attack are always made, as the baselines."""

    case: Case
    flags: argparse.Namespace

    def __post_init__(self) -> None:
        self.suites: list[str] = _once([BARE, *self.flags.suite])
        self.attacks: list[str] = _once([NO_ATTACK, *self.flags.attack])
        self.bauds: list[int] = sorted({*_BAUDS, self.flags.baud})
        self.is_real = self.flags.clock == "real"
        self.is_papers_case = self.case.path == DEFAULT_CASE
        self._trials: dict[tuple[str, str, str, int], Trial] = {}

    def trial(self, suite: str, attack: str, clock: str = "", baud: int = 0) -> Trial:
        """By default on the clock and at the speed that were asked for."""
        return self._trials[clock or self.flags.clock, suite, attack, baud or self.flags.baud]

    def run(self) -> None:
        flags, settings = self.flags, self.case.settings
        cells = [(suite, attack, flags.baud) for attack in self.attacks for suite in self.suites]
        speeds = [(suite, NO_ATTACK, baud) for suite in self.suites for baud in self.bauds]
        virtual = _once(cells + speeds + [(BARE, JAM, flags.baud)] * self.is_papers_case)
        real = cells * self.is_real
        line = Line(BARE, flags.baud, flags.uart, settings.rtus, len(settings.point), flags.seed)

        def run_one(clock: str, suite: str, attack: str, baud: int, stop: threading.Event) -> None:
            on_real_clock = functools.partial(real_bench, dilation=flags.dilation, stop=stop)
            bench = on_real_clock if clock == "real" else virtual_bench
            trial = run_trial(self.case, attack, replace(line, suite=suite, baud=baud), bench, stop)
            self._trials[clock, suite, attack, baud] = trial
            bar.update()

        interval_s = 0.1 if sys.stderr.isatty() else 10
        with tqdm(total=len(virtual + real), unit="run", mininterval=interval_s, delay=1) as bar:
            for suite, attack, baud in virtual:
                run_one("virtual", suite, attack, baud, threading.Event())
            workers = min(lines_at_once(round(flags.baud / flags.dilation)), _MAX_REAL_LINES)
            side_by_side([functools.partial(run_one, "real", *cell) for cell in real], workers)

    def row(self, suite: str, attack: str, clock: str = "", baud: int = 0) -> Row:
        clock, settings = clock or self.flags.clock, self.case.settings
        trial, calm = (self.trial(suite, name, clock, baud) for name in (attack, NO_ATTACK))
        lowest_pu, highest_pu = trial.trace("min_voltage_pu"), trial.trace("max_voltage_pu")
        is_out = (lowest_pu < settings.band_pu[0]) | (highest_pu > settings.band_pu[1])
        end_s = settings.attack.end_s
        returned_s = (s - end_s for s in trial.obeyed_s if end_s <= s <= settings.duration_s)
        row = {
            "suite": suite,
            "attack": attack,
            "clock": clock,
            "baud": trial.line.baud,
            "uart": trial.line.uart,
            "seed": trial.line.seed,
            "min_voltage_pu": lowest_pu.min(),
            "voltage_drop_pu": calm.trace("min_voltage_pu").min() - lowest_pu.min(),
            "max_voltage_pu": highest_pu.max(),
            "watched_min_voltage_pu": trial.trace("watched_voltage_pu").min(),
            "out_of_band_s": is_out[1:].sum() * STEP_S,
            "attacker_commands_sent": trial.attacker_commands_sent,
            "attacker_commands_accepted": trial.attacker_commands_accepted,
            "control_error_kw": _rms(trial.trace("storage_kw") - trial.trace("ideal_kw")),
            "recovery_s": None if attack == NO_ATTACK else next(returned_s, None),
            "polls": trial.polls,
            "lost_polls": trial.lost_polls,
        }
        if clock == "real":
            virtual_pu = self.trial(suite, attack, "virtual").trace("min_voltage_pu")
            row["dilation"] = self.flags.dilation
            row["max_lag_s"] = trial.max_lag_s
            row["min_less_virtual_pu"] = lowest_pu.min() - virtual_pu.min()
            row["rms_from_virtual_pu"] = _rms(lowest_pu - virtual_pu)
        return row

    def rows(self) -> list[Row]:
        """With the baselines."""
        return [self.row(suite, attack) for attack in self.attacks for suite in self.suites]

    def speed_rows(self) -> list[Row]:
        return [self.row(s, NO_ATTACK, "virtual", baud) for s in self.suites for baud in self.bauds]
