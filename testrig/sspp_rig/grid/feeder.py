"""The power flow, solved by OpenDSS."""

import difflib
import functools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, RigError
from ..sweep.toml_file import Keys
from .case import Case

try:
    from dss import DSS, DSSException
except ImportError:
    raise RigError("grid needs OpenDSS: run `make build`, or install `sspp-rig[grid]`") from None

_PHASES = ("1", "2", "3")
# A node below this at the start is switched off. One above the other has no voltage base.
_DEAD_PU, _ABSURD_PU = 0.01, 2


@dataclass(frozen=True)
class Solution:
    values: Sequence[float]
    """Of the case's points."""
    min_pu: float
    max_pu: float
    """Both over the buses that have a load."""
    watched_pu: float


@contextmanager
def _naming(model: Path) -> Iterator[None]:
    try:
        yield
    except DSSException as error:
        raise InputError(f"{model}: OpenDSS: {' '.join(str(error.args[-1]).split())}") from None
    except UnicodeDecodeError as error:
        words = " ".join(error.object.decode(errors="replace").split())
        raise InputError(f"{model}: save it as UTF-8; OpenDSS gave: {words}") from None


def _solve(engine: Any, model: Path, when: str) -> None:
    solution = engine.ActiveCircuit.Solution
    solution.Solve()
    if not solution.Converged or not np.isfinite(engine.ActiveCircuit.AllBusVmagPu).all():
        raise InputError(
            f"{model}: the power flow does not converge {when}; "
            "look for a load, generator or storage that is too large for its bus"
        )


@functools.cache
def _engine_of(_thread: int) -> Any:
    """Used again and again, since OpenDSS does not give back an engine's memory."""
    # The folder is the whole process's, and a script's `Show` would open an editor.
    DSS.AllowChangeDir = DSS.AllowEditor = DSS.AllowForms = False
    return DSS.NewContext()


def solved(model: Path) -> Any:
    """This thread's OpenDSS engine, with the model as it is written in place of any other."""
    if not model.is_file():
        raise InputError(f"{model}: there is no such file")
    engine = _engine_of(threading.get_ident())
    with _naming(model):
        engine.ClearAll()
        engine.Text.Command = f'Redirect "{model.resolve()}"'
        engine.Text.Command = "Set Mode=Snapshot"
        _solve(engine, model, "as it is written")
        # Read here, so that a name which is not UTF-8 is explained.
        _ = engine.ActiveCircuit.AllElementNames, engine.ActiveCircuit.AllBusNames
    return engine


class Feeder:
    def __init__(self, case: Case) -> None:
        self._case, self._engine, settings = case, solved(case.model), case.settings
        self._circuit = self._engine.ActiveCircuit
        self._nodes = self._live_nodes()
        self._storage = self._element(("storage",), settings.storage.element, "storage")
        self._varied = [
            self._element(("profile", index), profile.element, "load", "generator")
            for index, profile in enumerate(settings.profile)
        ]
        self._sources = [
            self._element(("point", index), point.element)
            if point.element is not None
            else self._bus(("point", index, "bus"), point.bus or "")
            for index, point in enumerate(settings.point)
        ]
        self._watched = self._bus(("watch_bus",), settings.watch_bus) if settings.watch_bus else []
        self._served = self._nodes_with_loads()
        # A tap changer waits longer than most runs last.
        self._engine.Text.Command = "Set ControlMode=Off"
        # Storage that is full, at its reserve or has its own schedule would ignore a setpoint.
        self._engine.Text.Command = f"Edit {self._storage} %stored=50 %reserve=0 dispmode=external"
        self._circuit.SetActiveElement(self._storage)
        rated_kw, percent, inverter_kva = (
            float(self._circuit.ActiveCktElement.Properties(name).Val)
            for name in ("kWrated", "%kWrated", "kVA")
        )
        self.rating_kw = min(rated_kw * percent / 100, inverter_kva)

    def _live_nodes(self) -> dict[str, list[int]]:
        """By bus, as places in OpenDSS's list of voltages."""
        nodes: dict[str, list[int]] = {}
        voltages_pu = self._circuit.AllBusVmagPu
        for index, name in enumerate(self._circuit.AllNodeNames):
            bus, _, phase = name.partition(".")
            if voltages_pu[index] > _ABSURD_PU:
                raise InputError(
                    f"{self._case.model}: bus {bus} has no fitting voltage base; "
                    "end the model with Set VoltageBases and CalcVoltageBases"
                )
            if phase in _PHASES and voltages_pu[index] > _DEAD_PU:
                nodes.setdefault(bus, []).append(index)
        return nodes

    def _nodes_with_loads(self) -> list[int]:
        buses = {self._circuit.ActiveCktElement.BusNames[0] for _ in self._circuit.Loads}
        nodes = {node for bus in buses for node in self._nodes.get(bus.partition(".")[0], [])}
        if not nodes:
            raise InputError(f"{self._case.model}: has no load with a voltage")
        return sorted(nodes)

    def _known(self, keys: Keys, name: str, kind: str, names: Sequence[str]) -> str:
        if name.lower() not in names:
            close = difflib.get_close_matches(name.lower(), names, n=1)
            cause = f"{self._case.model.name} has no {kind} {name!r}"
            raise self._case.file.error(
                keys, cause + "".join(f"; did you mean {c}?" for c in close)
            )
        return name.lower()

    def _bus(self, keys: Keys, name: str) -> list[int]:
        return self._nodes[self._known(keys, name, "live bus", list(self._nodes))]

    def _element(self, table: Keys, name: str, *classes: str) -> str:
        keys, names = (*table, "element"), list(map(str.lower, self._circuit.AllElementNames))
        name = self._known(keys, name, "element", names)
        if classes and name.partition(".")[0] not in classes:
            raise self._case.file.error(keys, f"{name} is not a {' or a '.join(classes)} element")
        self._circuit.SetActiveElement(name)
        if not self._circuit.ActiveCktElement.Enabled:
            raise self._case.file.error(keys, f"{name} is disabled in the model")
        return name

    def _power_kw(self, element: str) -> float:
        self._circuit.SetActiveElement(element)
        return float(self._circuit.ActiveCktElement.TotalPowers[0])

    def solve(self, time_s: float, profiles_kw: Sequence[float], storage_kw: float) -> Solution:
        """Positive storage power is discharge."""
        powers = zip((*self._varied, self._storage), (*profiles_kw, storage_kw), strict=True)
        with _naming(self._case.model):
            for element, power_kw in powers:
                self._engine.Text.Command = f"Edit {element} kW={power_kw:.4f}"
            when = f"at {time_s:g} s, with the storage at {storage_kw:.0f} kW"
            _solve(self._engine, self._case.model, when)
        voltages_pu = self._circuit.AllBusVmagPu
        values = [
            self._power_kw(source) if isinstance(source, str) else voltages_pu[source].min()
            for source in self._sources
        ]
        served_pu = voltages_pu[self._served]
        watched_pu = min(voltages_pu[self._watched], default=np.nan)
        return Solution(values, served_pu.min(), served_pu.max(), watched_pu)
