"""A real DNP3 master and outstation, from opendnp3.

opendnp3 swallows exceptions in its callbacks and aborts if they call back in, so they only record.
"""

import queue
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import opendnp3 as dnp3

from .errors import PATIENCE_S, RigError

_MASTER_ADDRESS = 1
_OUTSTATION_ADDRESS = 10


@dataclass(frozen=True)
class Reading:
    index: int
    value: float
    is_event: bool
    unsolicited: bool


class _Readings(dnp3.ISOEHandler):
    def __init__(self) -> None:
        super().__init__()
        self.analogs: list[Reading] = []
        self._unsolicited = False

    def BeginFragment(self, info: Any) -> None:
        self._unsolicited = info.unsolicited

    def EndFragment(self, info: Any) -> None:
        pass

    def Process(self, info: Any, values: list[Any]) -> None:
        self.analogs += [
            Reading(point.index, point.value.value, info.isEventVariation, self._unsolicited)
            for point in values
            if isinstance(point, dnp3.IndexedAnalog)
        ]


class _Tasks(dnp3.IMasterApplication):
    def __init__(self) -> None:
        super().__init__()
        self.finished: queue.Queue[tuple[Any, Any]] = queue.Queue()

    def OnTaskComplete(self, info: Any) -> None:
        self.finished.put((info.type, info.result))


class _Commands(dnp3.ICommandHandler):
    def __init__(self) -> None:
        super().__init__()
        self.received: list[tuple[str, int]] = []

    def Begin(self) -> None:
        pass

    def End(self) -> None:
        pass

    def Select(self, command: Any, index: int) -> Any:
        self.received.append(("select", index))
        return dnp3.CommandStatus.SUCCESS

    def Operate(self, command: Any, index: int, *_: Any) -> Any:
        self.received.append(("operate", index))
        return dnp3.CommandStatus.SUCCESS


def _next(results: queue.Queue[Any], what: str) -> Any:
    try:
        return results.get(timeout=PATIENCE_S)
    except queue.Empty:
        raise RigError(f"opendnp3 never finished {what}") from None


class Outstation:
    def __init__(self, channel: Any, points: int, unsolicited: bool) -> None:
        config = dnp3.OutstationStackConfig(dnp3.DatabaseConfig(points))
        config.link.LocalAddr, config.link.RemoteAddr = _OUTSTATION_ADDRESS, _MASTER_ADDRESS
        config.link.KeepAliveTimeout = dnp3.TimeDuration.Max()
        config.outstation.eventBufferConfig = dnp3.EventBufferConfig.AllTypes(100)
        config.outstation.params.allowUnsolicited = unsolicited
        self._commands, self._application = _Commands(), dnp3.IOutstationApplication()
        self._stack = channel.AddOutstation("outstation", self._commands, self._application, config)
        self._stack.Enable()

    @property
    def commands(self) -> list[tuple[str, int]]:
        return self._commands.received

    def set_analog(self, index: int, value: float) -> None:
        updates = dnp3.UpdateBuilder()
        updates.Update(dnp3.Analog(value), index)
        self._stack.Apply(updates.Build())


class Master:
    def __init__(self, channel: Any, timeout_s: float) -> None:
        config = dnp3.MasterStackConfig()
        config.link.LocalAddr, config.link.RemoteAddr = _MASTER_ADDRESS, _OUTSTATION_ADDRESS
        config.link.KeepAliveTimeout = dnp3.TimeDuration.Max()
        config.master.responseTimeout = dnp3.TimeDuration.Milliseconds(round(timeout_s * 1000))
        self._readings, self._tasks = _Readings(), _Tasks()
        self._stack = channel.AddMaster("master", self._readings, self._tasks, config)
        self._stack.Enable()
        # The last step of opendnp3's start-up.
        self._outcome_of(dnp3.MasterTaskType.ENABLE_UNSOLICITED)

    @property
    def readings(self) -> list[Reading]:
        """Every analog value received, oldest first."""
        return self._readings.analogs

    def _outcome_of(self, task_type: Any) -> bool:
        while True:
            finished_type, result = _next(self._tasks.finished, task_type.name)
            if finished_type == task_type:
                return bool(result == dnp3.TaskCompletion.SUCCESS)

    def _scan(self, classes: Any) -> list[Reading] | None:
        known = len(self.readings)
        self._stack.ScanClasses(classes, self._readings)
        return self.readings[known:] if self._outcome_of(dnp3.MasterTaskType.USER_TASK) else None

    def integrity_poll(self) -> list[Reading] | None:
        """`None` if it went unanswered."""
        return self._scan(dnp3.ClassField.AllClasses())

    def class_1_poll(self) -> list[Reading] | None:
        return self._scan(dnp3.ClassField(False, True, False, False))

    def select_and_operate(self, index: int) -> bool:
        states: queue.Queue[list[Any]] = queue.Queue()
        self._stack.SelectAndOperate(
            dnp3.ControlRelayOutputBlock(dnp3.OperationType.LATCH_ON),
            index,
            lambda result: states.put([(p.state, p.status) for p in result.to_list()]),
        )
        success = [(dnp3.CommandPointState.SUCCESS, dnp3.CommandStatus.SUCCESS)]
        outcome = _next(states, "select before operate")
        return self._outcome_of(dnp3.MasterTaskType.USER_TASK) and outcome == success


@contextmanager
def dnp3_devices(
    master_port: str,
    outstation_port: str,
    points: int = 4,
    unsolicited: bool = False,
    timeout_s: float = 10,
) -> Iterator[tuple[Master, Outstation]]:
    """Both devices, once the master has been through its start-up polls."""
    manager = dnp3.DNP3Manager(1)

    def channel(port: str) -> Any:
        settings = dnp3.SerialSettings()
        settings.deviceName = port
        return manager.AddSerial(
            port, dnp3.LogLevels.none(), dnp3.ChannelRetry.Default(), settings, None
        )

    try:
        outstation = Outstation(channel(outstation_port), points, unsolicited)
        master = Master(channel(master_port), timeout_s)
        yield master, outstation
    finally:
        # Without this the interpreter hangs at exit.
        manager.Shutdown()
