"""The virtual clock. `sspp-sim` runs the line up to the next event, and then stands still."""

import json
import sched
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import IO, cast

from .. import binaries
from ..errors import RigError
from ..frames import is_modbus
from ..sweep.plan import Port, Wiring
from . import registers
from .bench import MASTER, PROTOCOL, TURNAROUND_S, Bench, Line
from .plant import Plant
from .registers import Command

_NS_PER_S = 1e9


class _VirtualBench:
    def __init__(self, line: Line, plant: Plant, simulator: subprocess.Popen[str]) -> None:
        self._line, self._plant, self._simulator = line, plant, simulator
        self._now_s, self._carried = 0.0, b""
        self._actions: list[object] = []
        self._replies: list[bytes] = []
        self.events = sched.scheduler(self.now_s, lambda _: None)
        port = Port(line.baud)
        wiring = Wiring(PROTOCOL, line.suite, port, port, sites=line.rtus, uart=line.uart)
        times = {"master_timeout_s": line.timeout_s, "frame_end_s": line.frame_end_s}
        self._tell({"wiring": asdict(wiring), "seed": line.seed, **times})

    def _tell(self, message: object) -> None:
        print(json.dumps(message), file=self._simulator.stdin, flush=True)

    def _step(self, limit_s: float) -> None:
        """Runs what is due, and then the line until an event, a frame or the limit."""
        next_in_s = self.events.run(blocking=False)
        until_s = limit_s if next_in_s is None else min(limit_s, self._now_s + next_in_s)
        self._tell({"actions": self._actions, "until_ns": round(until_s * _NS_PER_S)})
        self._actions = []
        if not (text := cast(IO[str], self._simulator.stdout).readline()):
            raise RigError("sspp-sim ended in the middle of a run")
        answer = json.loads(text)
        self._now_s = answer["now_ns"] / _NS_PER_S if answer["frames"] else until_s
        self._carried += bytes.fromhex(answer["carried"])
        for station, frame in answer["frames"]:
            if station == MASTER:
                self._replies.append(bytes.fromhex(frame))
            else:
                self._serve(station, bytes.fromhex(frame))

    def _serve(self, station: int, request: bytes) -> None:
        rtu = self._line.rtus[station - 1]
        if not is_modbus(request) or request[0] != rtu:
            return
        if request[1] == registers.READ:
            response = registers.read_response(rtu, self._plant.registers(rtu))
        elif request[1] == registers.WRITE and len(request) == registers.WRITE_REQUEST_LEN:
            self._plant.obey(self._now_s, Command.of(request))
            response = registers.write_response(rtu)
        else:
            return
        self.events.enter(TURNAROUND_S, 0, self._send, (station, response))

    def _send(self, station: int, frame: bytes) -> None:
        self._actions.append({"send": (station, frame.hex())})

    def _ask(self, request: bytes) -> bytes:
        """The first frame that comes back, whatever it is."""
        self._replies.clear()
        self._send(MASTER, request)
        gives_up_s = self._now_s + self._line.timeout_s
        while not self._replies and self._now_s < gives_up_s:
            self._step(gives_up_s)
        return self._replies[0] if self._replies else b""

    def now_s(self) -> float:
        return self._now_s

    def wait(self, duration_s: float) -> None:
        until_s = self._now_s + duration_s
        while self._now_s < until_s:
            self._step(until_s)

    def read(self, rtu: int, points: int) -> bytes | None:
        reply = self._ask(registers.read_request(rtu, points))
        is_whole = len(data := reply[3:-2]) == points * registers.POINT_LEN
        return data if is_whole and reply == registers.read_response(rtu, data) else None

    def write(self, rtu: int, command: Command) -> bool:
        return self._ask(registers.write_request(rtu, command)) == registers.write_response(rtu)

    def overhear(self) -> bytes:
        carried, self._carried = self._carried, b""
        return carried

    def inject(self, octets: bytes) -> None:
        self._actions.append({"inject": octets.hex()})

    def set_cut(self, station: int, is_cut: bool) -> None:
        self._actions.append({"cut" if is_cut else "mend": station})


@contextmanager
def virtual_bench(line: Line, plant: Plant) -> Iterator[Bench]:
    command = [binaries.find("sspp-sim"), "lockstep"]
    with binaries.running(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as simulator:
        yield _VirtualBench(line, plant, simulator)
