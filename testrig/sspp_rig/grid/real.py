"""The real clock: `ssppd` processes on paced pseudo-terminals, with libmodbus at both ends."""

import functools
import sched
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from ..link import Link, open_link
from ..modbus_stack import ModbusError, modbus_client, modbus_server
from . import registers
from .bench import MASTER, PROTOCOL, TURNAROUND_S, Bench, Line
from .plant import Plant
from .registers import Command

_DEFAULT_MAX_DELAY_MS = 3000
_MAX_MASTER_TIMEOUT_MS = 60_000
# An RTU hears the others' requests but not their replies, and must not wait long for those.
_RESYNC_S = 0.03
_Result = TypeVar("_Result")


def _words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f">{len(data) // 2}H", data)


class _RealBench:
    """Only libmodbus runs in other threads. The solver and the attacker stay in the caller's."""

    def __init__(
        self, line: Line, plant: Plant, link: Link, dilation: float, stack: ExitStack
    ) -> None:
        self._line, self._plant, self._cable, self._dilation = line, plant, link.line, dilation
        self.events, self._overheard_len = sched.scheduler(self.now_s), 0
        resync_s = (_RESYNC_S + line.frame_end_s) * dilation
        for rtu, port in link.rtu_ports.items():
            stack.enter_context(modbus_server(port, rtu, resync_s, self._serve))
        timeout_s = line.timeout_s * dilation
        self._client = stack.enter_context(modbus_client(link.master_port, timeout_s))
        self._master_thread = stack.enter_context(ThreadPoolExecutor(1))
        self._started_at = time.monotonic()

    def _serve(self, request: bytes, holding: Any) -> None:
        # libmodbus knows a frame's end by its length, where a device waits for the silence.
        time.sleep(self._line.frame_end_s * self._dilation)
        if request[1] == registers.WRITE and len(request) == registers.WRITE_REQUEST_LEN:
            now_s = self.now_s()
            self.events.enterabs(now_s, 0, self._plant.obey, (now_s, Command.of(request)))
        for at, word in enumerate(_words(self._plant.registers(request[0])), registers.POINTS_AT):
            holding[at] = word
        time.sleep(TURNAROUND_S * self._dilation)

    def _run_events_until(self, done: Future[Any]) -> None:
        while not done.done():
            next_in_s = self.events.run(blocking=False)
            wait([done], None if next_in_s is None else next_in_s * self._dilation)

    def _ask(self, rtu: int, call: Callable[[], _Result]) -> _Result:
        self._client.flush()
        self._client.turn_to(rtu)
        self._run_events_until(answer := self._master_thread.submit(call))
        self.wait(self._line.frame_end_s)
        return answer.result()

    def now_s(self) -> float:
        return (time.monotonic() - self._started_at) / self._dilation

    def wait(self, duration_s: float) -> None:
        self._run_events_until(self._master_thread.submit(time.sleep, duration_s * self._dilation))

    def read(self, rtu: int, points: int) -> bytes | None:
        count = points * registers.POINT_LEN // 2
        call = functools.partial(self._client.read_registers, registers.POINTS_AT, count)
        try:
            return struct.pack(f">{count}H", *self._ask(rtu, call))
        except ModbusError:
            return None

    def write(self, rtu: int, command: Command) -> bool:
        words = _words(command.pack())
        try:
            self._ask(rtu, lambda: self._client.write_registers(registers.COMMAND_AT, words))
        except ModbusError:
            return False
        return True

    def overhear(self) -> bytes:
        octets = self._cable.carried(self._cable.ends[MASTER])[self._overheard_len :]
        self._overheard_len += len(octets)
        return octets

    def inject(self, octets: bytes) -> None:
        self._cable.inject(self._cable.ends[MASTER], octets)

    def set_cut(self, station: int, is_cut: bool) -> None:
        (self._cable.cut if is_cut else self._cable.mend)(self._cable.ends[station])


@contextmanager
def real_bench(line: Line, plant: Plant, dilation: float, stop: threading.Event) -> Iterator[Bench]:
    """The ports run `dilation` times slower, and the units' time limits grow to match."""
    baud = round(line.baud / dilation)
    dilation = line.baud / baud
    timeout_ms = min(round(line.timeout_s * dilation * 1000), _MAX_MASTER_TIMEOUT_MS)
    limits = (
        f"\n[modbus]\nmaster_timeout_ms = {timeout_ms}\n"
        f"\n[session]\nmax_delay_ms = {round(_DEFAULT_MAX_DELAY_MS * dilation)}\n"
    )
    opened = open_link(
        PROTOCOL, line.suite, baud, sites=line.rtus, uart=line.uart, extra_config=limits, stop=stop
    )
    with opened as link, ExitStack() as stack:
        yield _RealBench(line, plant, link, dilation, stack)
