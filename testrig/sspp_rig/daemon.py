"""One `ssppd` process."""

import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

from . import binaries
from .errors import PATIENCE_S, RigError, wait_until


class Daemon:
    def __init__(
        self, config: Path, plaintext_port: str, ciphertext_port: str, start: bool = True
    ) -> None:
        self.config, self.ports = config, (plaintext_port, ciphertext_port)
        self._has_started = False
        if start:
            self.start()

    def start(self, launcher: Sequence[str] = ()) -> None:
        """Starts afresh, with an empty log, and returns once both ports are open.

        `launcher` is a command that becomes the daemon, such as `chrt`.
        """
        ports = ["--plaintext-port", self.ports[0], "--ciphertext-port", self.ports[1]]
        command = [*launcher, binaries.find("ssppd"), "--config", str(self.config), *ports]
        with self.config.with_name("ssppd.log").open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log)
        self._has_started = True
        try:
            self.wait_for_log("ready:")
        except BaseException:
            self.kill()
            raise

    def log(self) -> str:
        return self.config.with_name("ssppd.log").read_text()

    def wait_for_log(self, text: str, count: int = 1, stop: threading.Event | None = None) -> str:
        """Returns the latest line that holds `text`, once there are `count` of them."""

        def lines() -> list[str]:
            return [line for line in self.log().splitlines() if text in line]

        wait_until(
            lambda: len(lines()) >= count or self.process.poll() is not None,
            f"{self.config} to log {text!r}",
            stop=stop,
        )
        if len(lines()) < count:
            raise RigError(f"ssppd ended: {self.log().strip()}")
        return lines()[-1]

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def kill(self) -> None:
        if self._has_started:
            self.process.kill()
            self.process.wait()

    def restart(self) -> None:
        """As after a power cut: it tells its peer nothing."""
        self.kill()
        self.start()
