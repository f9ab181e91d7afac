"""Reads and writes the module's two ports. No call waits, or keeps octets, without a limit."""

import os
import select
import threading
import time

from ..errors import StoppedError
from .transcript import LINE, PLAINTEXT, Transcript
from .units import Unit
from .verdicts import CaseError, RetryableError

# Several times what any case needs.
_BABBLE_OCTETS = 1 << 16
_READ_OCTETS = 4096
WAKE_S = 0.05


class Ports:
    """For one attempt at one case."""

    def __init__(self, unit: Unit, stop: threading.Event) -> None:
        self._unit, self._stop = unit, stop
        self.transcript = Transcript()
        self.received = {LINE: bytearray(), PLAINTEXT: bytearray()}

    def _check(self) -> None:
        if self._stop.is_set():
            raise StoppedError
        self._unit.check()

    def read(self, wait_s: float) -> dict[str, bytes]:
        """What has come on each port, as soon as anything has."""
        self._check()
        fds = self._unit.fds
        ready, _, _ = select.select(fds.values(), [], [], min(max(wait_s, 0), WAKE_S))
        return {port: self._read(port) for port, fd in fds.items() if fd in ready}

    def _read(self, port: str) -> bytes:
        try:
            octets = os.read(self._unit.fds[port], _READ_OCTETS)
        except BlockingIOError:
            return b""
        except OSError as error:
            raise _lost(port, str(error.strerror)) from None
        if not octets:
            raise _lost(port, "it hung up")
        self.transcript.seen(port, octets)
        self.received[port] += octets
        if len(self.received[port]) > _BABBLE_OCTETS:
            summary = f"the module babbles: over {_BABBLE_OCTETS} octets on its {port} port"
            raise CaseError(summary, "only the messages and frames that the case calls for")
        return octets

    def write(self, port: str, octets: bytes, limit_s: float) -> None:
        fd, deadline_s = self._unit.fds[port], time.monotonic() + limit_s
        while octets:
            self._check()
            try:
                octets = octets[os.write(fd, octets) :]
            except BlockingIOError:
                if time.monotonic() > deadline_s:
                    summary = f"the module has stopped reading its {port} port"
                    raise RetryableError(summary, "the port to take what is sent") from None
                select.select([], [fd], [], WAKE_S)
            except OSError as error:
                raise _lost(port, str(error.strerror)) from None


def _lost(port: str, why: str) -> CaseError:
    return CaseError(f"the rig lost the {port} port: {why}", "the port to stay open")
