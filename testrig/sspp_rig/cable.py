"""A paced virtual serial cable, which can be watched, cut and spoken on."""

import queue
import string
import subprocess
import threading
from collections.abc import Iterable
from typing import IO, cast

from . import binaries
from .errors import PATIENCE_S, RigError

BITS_PER_CHARACTER = 10
IDEAL, DEFAULT_UART = "ideal", "16550a"
UARTS = {
    DEFAULT_UART: "a 16550A UART",
    "16550a-lowered": "a 16550A UART with its trigger level lowered",
    "pl011": "a PL011 UART (Raspberry Pi)",
    "ftdi": "an FTDI USB adapter",
    "ftdi-lowered": "an FTDI USB adapter with its latency timer lowered",
    IDEAL: "an ideal wire",
}
"""The line model's receivers, and what a reader calls each."""


class Cable:
    """Pseudo-terminals joined by the simulator's line model: the master's `a`, then `b` and on."""

    def __init__(
        self,
        baud: int,
        framing: str = "8N1",
        drops: int = 1,
        two_wire: bool = False,
        uart: str = IDEAL,
        uart_ends: Iterable[int] = (),
        has_standby: bool = False,
        **impairments: float,
    ) -> None:
        """`uart_ends` have that receiver, by number from 0. A standby's end is the last.

        `impairments` are flags of `sspp-sim cable`: `key_up_s` and `seed`.
        """
        count = 1 + drops + has_standby
        flags = {"baud": baud, "framing": framing, "ends": count, "uart": uart, **impairments}
        switches = ["--two-wire"] * two_wire + ["--standby"] * has_standby
        switches += [f"--uart-ends={end}" for end in uart_ends]
        self._process = subprocess.Popen(
            [binaries.find("sspp-sim"), "cable", *binaries.flags(flags), *switches],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # Ctrl-C is for the rig, which then closes the cable after its users.
            start_new_session=True,
        )
        self._commands = cast(IO[str], self._process.stdin)
        self._reports = cast(IO[str], self._process.stdout)
        paths = self._reports.readline().split()
        if len(paths) != count:
            raise RigError("sspp-sim could not make a cable")
        self.a, self.b, self.drop_ports = paths[0], paths[1], paths[1 : 1 + drops]
        self.standby_port = paths[-1] if has_standby else None
        self.ends = [*string.ascii_lowercase, *map(str, range(26, len(paths)))][: len(paths)]
        self._carried = {end: bytearray() for end in self.ends}
        self._acknowledgements: queue.Queue[None] = queue.Queue()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        for report in self._reports:
            end, _, octets = report.partition(" ")
            if octets:
                self._carried[end] += bytes.fromhex(octets)
            else:
                self._acknowledgements.put(None)

    def _command(self, command: str) -> None:
        try:
            print(command, file=self._commands, flush=True)
            self._acknowledgements.get(timeout=PATIENCE_S)
        except (OSError, queue.Empty):
            raise RigError(f"sspp-sim's cable did not answer {command!r}") from None

    def carried(self, end: str) -> bytes:
        """What this end has sent since `forget`, whether or not the cable was cut."""
        # Any command's answer follows every earlier report.
        self._command("sync")
        return bytes(self._carried[end])

    def forget(self) -> None:
        self._command("sync")
        for octets in self._carried.values():
            octets.clear()

    def cut(self, end: str) -> None:
        self._command(f"cut {end}")

    def mend(self, end: str) -> None:
        self._command(f"mend {end}")

    def set_noise(self, bit_error_rate: float) -> None:
        self._command(f"noise {bit_error_rate}")

    def inject(self, end: str, octets: bytes) -> None:
        """Sends as if from this end."""
        self._command(f"inject {end} {octets.hex()}")

    def close(self) -> None:
        self._commands.close()
        self._process.wait()
        self._listener.join()
        self._reports.close()
