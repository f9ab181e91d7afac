"""The ports of the rig's own master and outstation."""

import os
import select
import termios
import threading
import time
from contextlib import suppress

import serial

from ...errors import STOP_CHECK_S, InputError, RigError, StoppedError
from ..plan import Port

# A healthy driver may take nothing more until it has sent all that it holds.
_DRIVER_BYTES = 4096
_STUCK_S = 5


class OpenPort:
    def __init__(self, path: str, port: Port, stop: threading.Event) -> None:
        self._path, self._stop = path, stop
        self._stuck_s = _STUCK_S + _DRIVER_BYTES * port.character_s
        # A pseudo-terminal refuses parity. The cable behind it does the pacing.
        is_pty = os.path.realpath(path).startswith("/dev/pts/")
        parity = "N" if is_pty else port.parity
        try:
            self._serial = serial.Serial(
                path, port.baud, parity=parity, stopbits=port.stop_bits, timeout=0, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot be used as a serial port: {error}") from None

    def fileno(self) -> int:
        return self._serial.fileno()

    def read_some(self, wait_s: float = STOP_CHECK_S) -> bytes:
        try:
            ready, _, _ = select.select([self], [], [], min(max(wait_s, 0), STOP_CHECK_S))
            return self._serial.read(_DRIVER_BYTES) if ready else b""
        except OSError as error:
            raise RigError(f"{self._path}: cannot read: {error}") from None

    def write(self, octets: bytes) -> None:
        moved_at = time.monotonic()
        while octets:
            try:
                octets, moved_at = octets[os.write(self.fileno(), octets) :], time.monotonic()
            except BlockingIOError:
                self._wait_for_room(moved_at)
            except OSError as error:
                raise RigError(f"{self._path}: cannot write: {error}") from None

    def _wait_for_room(self, moved_at: float) -> None:
        if self._stop.is_set():
            raise StoppedError
        if time.monotonic() - moved_at > self._stuck_s:
            raise RigError(
                f"{self._path}: has taken no output for {self._stuck_s:.0f} s; "
                "check its flow control and what is wired to it"
            )
        select.select([], [self], [], STOP_CHECK_S)

    def close(self) -> None:
        # Closing a UART waits for its output to drain, which on a stuck one takes 30 s.
        with suppress(termios.error):
            self._serial.reset_output_buffer()
        self._serial.close()
