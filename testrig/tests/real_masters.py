"""Real masters, each with an RTU at every site. What is not set here is the master's default."""

import itertools
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import serial
from pymodbus.client import ModbusSerialClient
from pymodbus.exceptions import ModbusException

from sspp_rig import frames
from sspp_rig.background import in_background
from sspp_rig.binaries import running
from sspp_rig.dnp3_stack import dnp3_line
from sspp_rig.errors import RigError

# pymodbus and opendnp3 leave the polling rate to their user.
PAUSE_S = 0.1
OPENDNP3_DEFAULT_TIMEOUT_S = 5


@dataclass(frozen=True)
class Scada:
    polls: Iterator[tuple[int, int | None]]
    """Each site in turn, for ever: its address, and the value read or `None`."""
    rtus: dict
    """By address. Each has `set_analog`, and is polled for point 0."""


class ModbusRtu:
    """Answers reads of register 0, once it has missed `to_miss` of them."""

    def __init__(self, address):
        self._address, self._registers, self.to_miss = address, [0], 0

    def set_analog(self, index, value):
        self._registers[index] = value

    def serve(self, port, done):
        request, heard = frames.modbus(bytes([self._address, 3, 0, 0, 0, 1])), b""
        while not done.is_set():
            heard += port.read(1)
            if not heard.endswith(request):
                continue
            heard = b""
            if self.to_miss:
                self.to_miss -= 1
            else:
                port.write(frames.modbus(request[:2] + b"\x02" + self._registers[0].to_bytes(2)))


@contextmanager
def _modbus_rtus(ports):
    rtus = {address: ModbusRtu(address) for address in ports}
    with ExitStack() as stack:
        for address, path in ports.items():
            port = stack.enter_context(serial.Serial(path, timeout=0.1))
            stack.enter_context(in_background(partial(rtus[address].serve, port)))
        yield rtus


def _in_turn(addresses, read):
    for address in itertools.cycle(addresses):
        time.sleep(PAUSE_S)
        yield address, read(address)


def _reported_by_mbpoll(output):
    line = ""
    for line in output:
        if asked := re.match(r"-- Polling slave (\d+)", line):
            address = int(asked[1])
        elif read := re.match(r"\[1\]:\s+(\d+)", line):
            yield address, int(read[1])
        elif "register failed" in line:
            yield address, None
    raise RigError(f"mbpoll ended: {line}")


@contextmanager
def mbpoll(port, baud, rtu_ports, timeout_s=None):
    """With `timeout_s`, it also polls as fast as the others, in place of once a second."""
    flags = ["-m", "rtu", "-b", baud, "-P", "none", "-a", ",".join(map(str, rtu_ports))]
    if timeout_s:
        flags += ["-o", timeout_s, "-l", round(PAUSE_S * 1000)]
    # Into a pipe, it would report only once its buffer was full.
    command = ["stdbuf", "-oL", "mbpoll", *map(str, flags), port]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with _modbus_rtus(rtu_ports) as rtus, running(command, encoding="utf-8", **pipes) as process:
        yield Scada(_reported_by_mbpoll(process.stdout), rtus)


@contextmanager
def pymodbus(port, baud, rtu_ports, timeout_s=None):
    """With `timeout_s`, it also makes no retries, which would hide a lost poll."""

    def read(address):
        try:
            reply = client.read_holding_registers(0, device_id=address)
        except ModbusException:
            return None
        return None if reply.isError() else reply.registers[0]

    settings = {"timeout": timeout_s, "retries": 0} if timeout_s else {}
    with (
        _modbus_rtus(rtu_ports) as rtus,
        ModbusSerialClient(port, baudrate=baud, **settings) as client,
    ):
        yield Scada(_in_turn(rtu_ports, read), rtus)


@contextmanager
def opendnp3(port, _baud, rtu_ports):
    """The rig turns off its keep-alive, which only a minute's silence would set off."""

    def read(address):
        readings = devices[address][0].integrity_poll() or []
        return next((round(r.value) for r in readings if not r.is_event), None)

    with dnp3_line(port, rtu_ports, points=1, timeout_s=OPENDNP3_DEFAULT_TIMEOUT_S) as devices:
        outstations = {address: outstation for address, (_, outstation) in devices.items()}
        yield Scada(_in_turn(rtu_ports, read), outstations)
