"""The RTUs' Modbus map. A read gives each point as a float, and a write is a command."""

import struct
from collections.abc import Sequence
from typing import NamedTuple, Self

from ..frames import modbus

READ, WRITE = 3, 16
POINTS_AT, COMMAND_AT = 0, 150
POINT_LEN = 4
_COMMAND = struct.Struct(">fH")


class Command(NamedTuple):
    setpoint_kw: float
    serial: int
    """The RTU ignores it. It lets the rig tell whose command was obeyed."""

    def pack(self) -> bytes:
        return _COMMAND.pack(*self)

    @classmethod
    def of(cls, request: bytes) -> Self:
        return cls(*_COMMAND.unpack(request[-2 - _COMMAND.size : -2]))


def pack_points(values: Sequence[float]) -> bytes:
    return struct.pack(f">{len(values)}f", *values)


def unpack_points(data: bytes) -> Sequence[float]:
    return struct.unpack(f">{len(data) // POINT_LEN}f", data)


def read_request(rtu: int, points: int) -> bytes:
    return modbus(struct.pack(">BBHH", rtu, READ, POINTS_AT, points * POINT_LEN // 2))


def read_response(rtu: int, data: bytes) -> bytes:
    return modbus(bytes([rtu, READ, len(data)]) + data)


def write_request(rtu: int, command: Command) -> bytes:
    return modbus(write_response(rtu)[:-2] + bytes([_COMMAND.size]) + command.pack())


def write_response(rtu: int) -> bytes:
    return modbus(struct.pack(">BBHH", rtu, WRITE, COMMAND_AT, _COMMAND.size // 2))


WRITE_REQUEST_LEN = len(write_request(1, Command(0, 0)))
