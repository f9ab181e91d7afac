"""A real DNP3 master and outstation, from opendnp3.

opendnp3 swallows exceptions in its callbacks and aborts if they call back in, so they only record.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import opendnp3 as dnp3

from .errors import PATIENCE_S, STOP_CHECK_S, RigError, StoppedError

_MASTER_ADDRESS = 1
_OUTSTATION_ADDRESS = 10
_START_UP_EXCHANGES = 5
# opendnp3 waits 5 s before it repeats a start-up task that failed.
_START_UP_RETRY_S = 6
_OTHER_POINTS = (
    *("binary_input", "double_binary", "counter", "frozen_counter", "octet_string"),
    *("binary_output_status", "analog_output_status", "time_and_interval"),
)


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


class Outstation:
    def __init__(
        self, channel: Any, address: int, points: int, unsolicited: bool, only_analogs: bool = False
    ) -> None:
        database = dnp3.DatabaseConfig(points)
        for kind in _OTHER_POINTS if only_analogs else ():
            setattr(database, kind, {})
        config = dnp3.OutstationStackConfig(database)
        config.link.LocalAddr, config.link.RemoteAddr = address, _MASTER_ADDRESS
        config.link.KeepAliveTimeout = dnp3.TimeDuration.Max()
        config.outstation.eventBufferConfig = dnp3.EventBufferConfig.AllTypes(100)
        config.outstation.params.allowUnsolicited = unsolicited
        self._commands, self._application = _Commands(), dnp3.IOutstationApplication()
        self._stack = channel.AddOutstation("outstation", self._commands, self._application, config)
        self._stack.Enable()

    @property
    def commands(self) -> list[tuple[str, int]]:
        return self._commands.received

    def set_analog(self, index: int, value: float, is_event: bool = True) -> None:
        updates = dnp3.UpdateBuilder()
        mode = dnp3.EventMode.Detect if is_event else dnp3.EventMode.Suppress
        updates.Update(dnp3.Analog(value), index, mode)
        self._stack.Apply(updates.Build())


class Master:
    """The master's dealings with one outstation. Those on one channel take turns."""

    def __init__(
        self, channel: Any, address: int, timeout_s: float, stop: threading.Event | None
    ) -> None:
        config = dnp3.MasterStackConfig()
        config.link.LocalAddr, config.link.RemoteAddr = _MASTER_ADDRESS, address
        config.link.KeepAliveTimeout = dnp3.TimeDuration.Max()
        config.master.responseTimeout = dnp3.TimeDuration.Milliseconds(round(timeout_s * 1000))
        self._readings, self._tasks = _Readings(), _Tasks()
        self._stack = channel.AddMaster(f"master of {address}", self._readings, self._tasks, config)
        self._stack.Enable()
        self._timeout_s, self._stop = timeout_s, stop

    def wait_for_start_up(self) -> None:
        limit_s = _START_UP_EXCHANGES * self._timeout_s + _START_UP_RETRY_S
        # The last step of opendnp3's start-up. An outstation may refuse it.
        if self._succeeds(dnp3.MasterTaskType.ENABLE_UNSOLICITED, limit_s) is None:
            raise RigError(
                f"opendnp3's outstation did not answer its master's start-up polls in "
                f"{limit_s:.0f} s; check the wiring and the speed"
            )

    @property
    def readings(self) -> list[Reading]:
        """Every analog value received, oldest first."""
        return self._readings.analogs

    def _succeeds(self, task_type: Any, limit_s: float) -> bool | None:
        """`None` if it has not finished. Other tasks, which retry for ever, do not add time."""
        deadline = time.monotonic() + limit_s
        while time.monotonic() < deadline:
            if self._stop and self._stop.is_set():
                raise StoppedError
            with suppress(queue.Empty):
                finished_type, result = self._tasks.finished.get(timeout=STOP_CHECK_S)
                if finished_type == task_type:
                    return bool(result == dnp3.TaskCompletion.SUCCESS)
        return None

    def _user_task_succeeds(self) -> bool:
        limit_s = PATIENCE_S + _START_UP_EXCHANGES * self._timeout_s
        if (succeeded := self._succeeds(dnp3.MasterTaskType.USER_TASK, limit_s)) is None:
            raise RigError(f"opendnp3 did not finish a request in {limit_s:.0f} s")
        return succeeded

    def _scan(self, classes: Any) -> list[Reading] | None:
        known = len(self.readings)
        self._stack.ScanClasses(classes, self._readings)
        return self.readings[known:] if self._user_task_succeeds() else None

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
        return self._user_task_succeeds() and states.get(timeout=PATIENCE_S) == success


@contextmanager
def _channels() -> Iterator[Callable[[str], Any]]:
    """Yields what opens a serial port, or `tcp://HOST:PORT`, as a channel."""
    manager = dnp3.DNP3Manager(1)

    def channel(port: str) -> Any:
        levels, retry = dnp3.LogLevels.none(), dnp3.ChannelRetry.Default()
        if (url := urlsplit(port)).scheme == "tcp":
            servers = [dnp3.IPEndpoint(url.hostname, url.port)]
            return manager.AddTCPClient(port, levels, retry, servers, "0.0.0.0", None)
        settings = dnp3.SerialSettings()
        settings.deviceName = port
        return manager.AddSerial(port, levels, retry, settings, None)

    try:
        yield channel
    finally:
        # Without this the interpreter hangs at exit.
        manager.Shutdown()


@contextmanager
def dnp3_outstation(port: str) -> Iterator[Outstation]:
    """For a master that is not opendnp3's."""
    with _channels() as channel:
        outstation = Outstation(channel(port), _OUTSTATION_ADDRESS, points=1, unsolicited=False)
        yield outstation


@contextmanager
def dnp3_line(
    master_port: str,
    outstation_ports: Mapping[int, str],
    points: int = 4,
    unsolicited: bool = False,
    timeout_s: float = 10,
    stop: threading.Event | None = None,
    only_analogs: bool = False,
) -> Iterator[dict[int, tuple[Master, Outstation]]]:
    """The devices by outstation address, once the master has been through its start-up polls."""
    with _channels() as channel:
        outstations = {
            address: Outstation(channel(port), address, points, unsolicited, only_analogs)
            for address, port in outstation_ports.items()
        }
        line = channel(master_port)
        masters = {address: Master(line, address, timeout_s, stop) for address in outstations}
        for master in masters.values():
            master.wait_for_start_up()
        yield {address: (masters[address], outstations[address]) for address in outstations}


@contextmanager
def dnp3_devices(
    master_port: str, outstation_port: str, **options: Any
) -> Iterator[tuple[Master, Outstation]]:
    """With the options of `dnp3_line`."""
    with dnp3_line(master_port, {_OUTSTATION_ADDRESS: outstation_port}, **options) as devices:
        yield devices[_OUTSTATION_ADDRESS]
