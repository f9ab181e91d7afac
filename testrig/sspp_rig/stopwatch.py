"""Times exchanges on the real clock, where one may be lost and a run may be stopped."""

import select
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import TypeVar

import serial

from .cable import BITS_PER_CHARACTER
from .devices import Devices
from .errors import StoppedError

Exchange = tuple[bytes, bytes]
"""A request and its response."""

_STOP_CHECK_S = 0.05
# A frame is lost once it has had time to cross three cables, and these, which cover a handshake.
_PATIENCE_S, _PATIENCE_CHARACTERS = 0.5, 300
_TRAILER_CHARACTERS, _MIN_PAUSE_S = 24, 0.01
# Lines mostly wait, so several share a machine. Past this they would slow one another.
_MAX_LINES, _MAX_TOTAL_BAUD = 6, 14_400
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Stopwatch:
    devices: Devices
    baud: int
    """Of the slowest cable."""
    stop: threading.Event = field(default_factory=threading.Event)

    def time(self, exchange: Exchange) -> float | None:
        """Character times from the request's first byte to the response's last, unless lost."""
        (request, response), master, rtu = exchange, self.devices.master, self.devices.rtu
        start = time.perf_counter()
        if self._crosses(master, rtu, request) and self._crosses(rtu, master, response):
            return (time.perf_counter() - start) * self.baud / BITS_PER_CHARACTER
        # The rest of a spoilt frame must not be taken for the start of the next.
        self.pause()
        for port in (master, rtu):
            port.reset_input_buffer()
        return None

    def time_each(self, exchanges: Sequence[Exchange]) -> list[float]:
        """Each on an idle line. Those that are lost are left out."""
        times = []
        for exchange in exchanges:
            self.pause()
            times.append(self.time(exchange))
        return [each for each in times if each is not None]

    def pause(self) -> None:
        """Lets the last message's trailer leave the line."""
        if self.stop.wait(max(self._seconds(_TRAILER_CHARACTERS), _MIN_PAUSE_S)):
            raise StoppedError

    def _seconds(self, characters: int) -> float:
        return characters * BITS_PER_CHARACTER / self.baud

    def _crosses(self, source: serial.Serial, sink: serial.Serial, frame: bytes) -> bool:
        patience_s = _PATIENCE_S + self._seconds(3 * len(frame) + _PATIENCE_CHARACTERS)
        deadline, received = time.monotonic() + patience_s, b""
        source.write(frame)
        while len(received) < len(frame) and time.monotonic() < deadline:
            if self.stop.is_set():
                raise StoppedError
            if select.select([sink], [], [], _STOP_CHECK_S)[0]:
                received += sink.read(max(sink.in_waiting, 1))
        return received == frame


def side_by_side(jobs: Sequence[Callable[[threading.Event], _Result]], baud: int) -> list[_Result]:
    """Runs jobs that each time a line. A failure or Ctrl-C sets their event, and waits for them."""
    stop = threading.Event()
    pool = ThreadPoolExecutor(min(max(_MAX_TOTAL_BAUD // baud, 1), _MAX_LINES))
    try:
        futures = [pool.submit(job, stop) for job in jobs]
        # A signal that reaches another thread does not end a wait, so each is brief.
        while not all(future.done() for future in futures):
            for future in wait(futures, _STOP_CHECK_S, FIRST_EXCEPTION).done:
                future.result()
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
