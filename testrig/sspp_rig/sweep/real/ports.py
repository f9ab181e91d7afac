"""Opens the ports of the rig's own master and outstation."""

import os
import select

import serial

from ...errors import InputError, RigError
from ..plan import Port

WAKE_S = 0.05
"""No wait for input is longer, so that a thread notices when it is told to stop."""
_WRITE_TIMEOUT_S = 120


def open_port(path: str, port: Port) -> serial.Serial:
    # A pseudo-terminal refuses parity. The cable behind it does the pacing.
    is_pty = os.path.realpath(path).startswith("/dev/pts/")
    try:
        return serial.Serial(
            path,
            port.baud,
            parity="N" if is_pty else port.parity,
            stopbits=port.stop_bits,
            timeout=0,
            write_timeout=_WRITE_TIMEOUT_S,
            exclusive=True,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be used as a serial port: {error}") from None


def read_some(port: serial.Serial, wait_s: float = WAKE_S) -> bytes:
    try:
        ready, _, _ = select.select([port], [], [], min(max(wait_s, 0), WAKE_S))
        return port.read(4096) if ready else b""
    except OSError as error:
        raise RigError(f"{port.port}: cannot read: {error}") from None


def write(port: serial.Serial, octets: bytes) -> None:
    try:
        port.write(octets)
    except OSError as error:
        raise RigError(f"{port.port}: cannot write: {error}") from None
