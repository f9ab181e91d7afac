"""One `ssppd` process."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import binaries
from .errors import PATIENCE_S, RigError, wait_until


class Daemon:
    def __init__(
        self, config: Path, plaintext_port: str, ciphertext_port: str, launcher: Sequence[str] = ()
    ) -> None:
        """`launcher` is a command that becomes the daemon, such as `chrt`."""
        self.config = config
        self._launcher = launcher
        self._log_path = config.with_name("ssppd.log")
        self._ports = ["--plaintext-port", plaintext_port, "--ciphertext-port", ciphertext_port]
        self.start()

    def start(self) -> None:
        """Starts afresh, with an empty log, and returns once both ports are open."""
        with self._log_path.open("w") as log:
            command = [binaries.find("ssppd"), "--config", str(self.config), *self._ports]
            self.process = subprocess.Popen(
                [*self._launcher, *command], stdin=subprocess.DEVNULL, stderr=log
            )
        try:
            self.wait_for_log("ready:")
        except BaseException:
            self.kill()
            raise

    def log(self) -> str:
        return self._log_path.read_text()

    def wait_for_log(self, text: str, count: int = 1) -> str:
        """Returns the latest line that holds `text`, once there are `count` of them."""

        def lines() -> list[str]:
            return [line for line in self.log().splitlines() if text in line]

        wait_until(
            lambda: len(lines()) >= count or self.process.poll() is not None,
            f"{self.config} to log {text!r}",
        )
        if len(lines()) < count:
            raise RigError(f"ssppd ended: {self.log().strip()}")
        return lines()[-1]

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
