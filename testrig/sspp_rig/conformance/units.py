"""The module under test: a daemon that the rig starts, or whatever is on two serial ports."""

import os
import signal
import subprocess
import tempfile
import threading
import tty
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO, cast

from ..errors import RigError, wait_until
from ..sweep.real.ports import OpenPort
from .config import Config
from .transcript import LINE, PLAINTEXT
from .verdicts import CaseError, SkipError, printable

_EXIT_LIMIT_S = 10
_COMMAND_LIMIT_S = 120
_LOG_TAIL_BYTES = 600


class Unit:
    fds: dict[str, int]
    """The rig's end of each port. None of them blocks."""
    must_match_ssppd: bool
    """Whether it must choose as `ssppd` does: CLS when it stops, and one ACK for an OPN."""
    _resources: ExitStack

    def check(self) -> None:
        """Fails the case if the module is known to have ended."""

    def halt(self, *, gracefully: bool) -> None:
        """The first half of a restart. The ports can still be read after it."""
        raise NotImplementedError

    def reset(self) -> None:
        """The second half, and a clean start after a failed case, if the rig runs the module."""

    def close(self) -> None:
        self._resources.close()


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    """The program may be a script, with children of its own."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class SpawnedUnit(Unit):
    """`Daemon` trusts its program to log and to end. This trusts nothing."""

    must_match_ssppd = True

    def __init__(self, program: str, config_path: Path, stop: threading.Event) -> None:
        self._command = [program, "--config", str(config_path)]
        self._stop = stop
        self.fds: dict[str, int] = {}
        self._start()

    def _start(self) -> None:
        command = list(self._command)
        with ExitStack() as stack:
            for port, flag in ((PLAINTEXT, "--plaintext-port"), (LINE, "--ciphertext-port")):
                ours, theirs = os.openpty()
                stack.callback(os.close, ours)
                # Held open, or our end would read as hung up until the module opens it.
                stack.callback(os.close, theirs)
                tty.setraw(theirs)
                os.set_blocking(ours, False)
                self.fds[port] = ours
                command += [flag, os.ttyname(theirs)]
            try:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except OSError as error:
                raise RigError(f"{command[0]}: cannot be run: {error.strerror}") from None
            self._log = stack.enter_context(cast(IO[bytes], self._process.stdout))
            stack.callback(_kill_group, self._process)
            os.set_blocking(self._log.fileno(), False)
            self._log_tail = b""
            self._is_halted = False
            self._resources = stack.pop_all()

    def check(self) -> None:
        status = self._process.poll()
        with suppress(BlockingIOError):
            logged = os.read(self._log.fileno(), 1 << 16)
            self._log_tail = (self._log_tail + logged)[-_LOG_TAIL_BYTES:]
        if status is not None and not self._is_halted:
            how = f"with status {status}" if status >= 0 else f"on signal {-status}"
            log = printable(self._log_tail.decode(errors="replace").strip())
            summary = f"the module exited {how}" + (f", after logging: {log}" if log else "")
            raise CaseError(summary, "the module to keep running")

    def halt(self, *, gracefully: bool) -> None:
        self._is_halted = True
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM if gracefully else signal.SIGKILL)
        try:
            wait_until(lambda: self._process.poll() is not None, "it", _EXIT_LIMIT_S, self._stop)
        except RigError:
            raise CaseError("the module ignored SIGTERM", "the module to exit") from None

    def reset(self) -> None:
        self.close()
        self._start()


class ExternalUnit(Unit):
    # The protocol lets a module stop without a word, and one whose power is cut has no choice.
    must_match_ssppd = False

    def __init__(
        self,
        config: Config,
        plaintext_path: str,
        line_path: str,
        restart_command: str | None,
        stop: threading.Event,
    ) -> None:
        self._restart_command, self._stop = restart_command, stop
        with ExitStack() as stack:
            plaintext = stack.enter_context(
                closing(OpenPort(plaintext_path, config.plaintext, stop))
            )
            line = stack.enter_context(closing(OpenPort(line_path, config.line, stop)))
            self.fds = {PLAINTEXT: plaintext.fileno(), LINE: line.fileno()}
            self._resources = stack.pop_all()

    def halt(self, *, gracefully: bool) -> None:
        if self._restart_command is None:
            raise SkipError("the rig cannot restart this module without --restart-command")
        expected = "the restart command to exit with 0"
        # A file, since a module that the command leaves running would hold a pipe open.
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                self._restart_command,
                shell=True,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                wait_until(
                    lambda: process.poll() is not None,
                    "the restart command",
                    _COMMAND_LIMIT_S,
                    self._stop,
                )
            except RigError as error:
                raise CaseError(str(error), expected) from None
            finally:
                if process.returncode is None:
                    _kill_group(process)
            if process.returncode != 0:
                log.seek(0)
                said = printable(log.read(_LOG_TAIL_BYTES).decode(errors="replace").strip())
                summary = f"the restart command exited with {process.returncode}"
                raise CaseError(summary + (f": {said}" if said else ""), expected)
