"""One run: the master reads each RTU and dispatches the storage, over and over, under an attack."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..errors import StoppedError
from .attacker import Attacker
from .bench import Bench, Line
from .case import Case
from .plant import Plant, Sample
from .registers import Command, unpack_points

OpenBench = Callable[[Line, Plant], AbstractContextManager[Bench]]


@dataclass
class Trial:
    attack: str
    line: Line
    samples: list[Sample] = field(default_factory=list)
    obeyed_s: list[float] = field(default_factory=list)
    """When the storage took each of the master's commands."""
    attacker_commands_sent: int = 0
    attacker_commands_accepted: int = 0
    polls: int = 0
    lost_polls: int = 0
    max_lag_s: float = 0
    """How far the solver fell behind the line."""

    def trace(self, name: str) -> NDArray[np.float64]:
        return np.array([getattr(sample, name) for sample in self.samples])


class _Master:
    def __init__(self, case: Case, trial: Trial, plant: Plant, bench: Bench) -> None:
        self._settings, self._trial, self._plant, self._bench = case.settings, trial, plant, bench
        self.attacker = Attacker(trial.attack, case.settings, trial.line, bench, plant.rating_kw)
        self.sent: list[tuple[float, Command]] = []

    def _count(self, is_answered: bool) -> None:
        self._trial.polls += 1
        self._trial.lost_polls += not is_answered
        self._bench.wait(self._trial.line.pause_s)

    def scan(self) -> None:
        """It gives no command unless every point is fresh."""
        values: dict[int, float] = {}
        for rtu in self._settings.rtus:
            if points := self._settings.points_at(rtu):
                data = self._bench.read(rtu, len(points))
                self._count(data is not None)
                if data is None:
                    return
                values.update(zip(points, unpack_points(data), strict=True))
        # As the RTU will see it, so that the two can be compared.
        setpoint_kw = float(np.float32(self._plant.control_law_kw(values)))
        command = Command(setpoint_kw, len(self.sent))
        self.sent.append((self._bench.now_s(), command))
        self.attacker.before_command(command)
        is_answered = self._bench.write(self._settings.storage.rtu, command)
        self.attacker.after_command()
        self._count(is_answered)


def _attribute(
    trial: Trial, sent: list[tuple[float, Command]], obeyed: list[tuple[float, Command]]
) -> None:
    """A command is the master's if it is the latest that the master sent, and comes only once."""
    sent_s, last = [at_s for at_s, _ in sent], None
    for at_s, command in obeyed:
        _, latest = sent[np.searchsorted(sent_s, at_s) - 1]
        if command == latest != last:
            trial.obeyed_s.append(at_s)
            last = command
        else:
            trial.attacker_commands_accepted += 1


def run_trial(
    case: Case, attack: str, line: Line, open_bench: OpenBench, stop: threading.Event
) -> Trial:
    plant = Plant(case, line.seed)
    trial = Trial(attack, line, plant.samples)

    def step() -> None:
        if stop.is_set():
            raise StoppedError
        trial.max_lag_s = max(trial.max_lag_s, bench.now_s() - plant.times_s[len(plant.samples)])
        plant.step()
        if len(plant.samples) < len(plant.times_s):
            bench.events.enterabs(float(plant.times_s[len(plant.samples)]), 0, step)

    with open_bench(line, plant) as bench:
        master = _Master(case, trial, plant, bench)
        step()
        while len(plant.samples) < len(plant.times_s):
            master.scan()
    trial.attacker_commands_sent = master.attacker.commands_sent
    _attribute(trial, master.sent, plant.obeyed)
    return trial
