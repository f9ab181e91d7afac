"""The feeder as time passes: its profiles, the storage's inverter, and a record of both."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .case import Case, Profile
from .feeder import Feeder
from .registers import Command, pack_points

STEP_S = 0.1
INVERTER_LAG_S = 0.3
"""The time constant with which the storage follows its setpoint."""
_NOISE_INTERVAL_S = 2.0
_SETTLING_ROUNDS, _SETTLING_SHARE = 30, 0.3


class Sample(NamedTuple):
    time_s: float
    min_voltage_pu: float
    max_voltage_pu: float
    watched_voltage_pu: float
    storage_kw: float
    ideal_kw: float
    """What the controller would ask for if it saw this instant."""


def _powers_kw(
    profile: Profile, times_s: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    knots_s = np.arange(0, times_s[-1] + _NOISE_INTERVAL_S, _NOISE_INTERVAL_S)
    noise_kw = np.interp(times_s, knots_s, rng.normal(0, profile.noise_kw, len(knots_s)))
    at_s, planned_kw = zip(*profile.kw, strict=True)
    powers_kw: NDArray[np.float64] = np.interp(times_s, at_s, planned_kw) + noise_kw
    # Noise must not turn a calm into a load.
    return np.maximum(powers_kw, min(0, *planned_kw))


class Plant:
    def __init__(self, case: Case, seed: int) -> None:
        self._settings, self._feeder = case.settings, Feeder(case)
        self.rating_kw = self._feeder.rating_kw
        steps = round(case.settings.duration_s / STEP_S)
        self.times_s = np.linspace(0, steps * STEP_S, steps + 1)
        rng = np.random.default_rng(seed)
        self._profiles_kw = [_powers_kw(p, self.times_s, rng) for p in case.settings.profile]
        self.samples: list[Sample] = []
        self.obeyed: list[tuple[float, Command]] = []
        self._output_kw = self._output_at_s = 0.0
        # The controller was at work before the run began.
        for _ in range(_SETTLING_ROUNDS):
            self._output_kw += _SETTLING_SHARE * (self._solve(0).ideal_kw - self._output_kw)
        self._setpoint_kw = self._output_kw

    def control_law_kw(self, values: dict[int, float]) -> float:
        """`values` are by each point's place in the case."""
        points = enumerate(self._settings.point)
        return self._limited(sum(p.gain * (values[index] - p.reference) for index, p in points))

    def _limited(self, power_kw: float) -> float:
        return min(max(power_kw, -self.rating_kw), self.rating_kw)

    def _solve(self, step: int) -> Sample:
        time_s, profiles_kw = self.times_s[step], [kw[step] for kw in self._profiles_kw]
        solution = self._feeder.solve(time_s, profiles_kw, self._output_kw)
        self._values = dict(enumerate(solution.values))
        voltages_pu = solution.min_pu, solution.max_pu, solution.watched_pu
        return Sample(time_s, *voltages_pu, self._output_kw, self.control_law_kw(self._values))

    def _follow_setpoint(self, now_s: float) -> None:
        remaining = math.exp(min(self._output_at_s - now_s, 0) / INVERTER_LAG_S)
        self._output_kw = self._setpoint_kw + (self._output_kw - self._setpoint_kw) * remaining
        self._output_at_s = max(now_s, self._output_at_s)

    def step(self) -> None:
        """Solves the next of `times_s`."""
        self._follow_setpoint(self.times_s[len(self.samples)])
        self.samples.append(self._solve(len(self.samples)))

    def obey(self, now_s: float, command: Command) -> None:
        self._follow_setpoint(now_s)
        self._setpoint_kw = self._limited(command.setpoint_kw)
        self.obeyed.append((now_s, command))

    def registers(self, rtu: int) -> bytes:
        """As of the latest step. Any thread may ask."""
        values = self._values
        return pack_points([values[index] for index in self._settings.points_at(rtu)])
