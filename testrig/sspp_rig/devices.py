"""A master and an RTU that are only serial ports, driven with pyserial."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import serial

from . import frames
from .errors import PATIENCE_S, RigError

_POLL_PERIOD_S = 1.0
_READ_INTERVAL_S = 0.002


@dataclass(frozen=True)
class Devices:
    master: serial.Serial
    rtu: serial.Serial

    def exchange(self, request: bytes, response: bytes) -> float:
        """Returns the seconds from the request's first byte to the response's last."""
        start = time.perf_counter()
        cross(self.master, self.rtu, request)
        cross(self.rtu, self.master, response)
        return time.perf_counter() - start

    def poll_each_second(self, protocol: str, count: int) -> dict[int, float]:
        """Returns, for each poll that was answered, when: in seconds from the first poll."""
        exchanges = [frames.small_exchange(protocol, serial) for serial in range(count)]
        asked: set[int] = set()
        answered: dict[int, float] = {}
        at_rtu = at_master = b""
        start, sent = time.monotonic(), 0
        while (now_s := time.monotonic() - start) < (count + 1) * _POLL_PERIOD_S:
            if sent < count and now_s >= sent * _POLL_PERIOD_S:
                self.master.write(exchanges[sent][0])
                sent += 1
            at_rtu += self.rtu.read(self.rtu.in_waiting)
            at_master += self.master.read(self.master.in_waiting)
            for index, (request, response) in enumerate(exchanges):
                if request in at_rtu and index not in asked:
                    asked.add(index)
                    self.rtu.write(response)
                if response in at_master:
                    answered.setdefault(index, now_s)
            time.sleep(_READ_INTERVAL_S)
        return answered


def cross(source: serial.Serial, sink: serial.Serial, frame: bytes) -> None:
    """Fails unless the frame is the very next thing to come out."""
    source.write(frame)
    received = sink.read(len(frame))
    if received != frame:
        raise RigError(f"sent {frame.hex(' ')}, and {received.hex(' ') or 'nothing'} came out")


@contextmanager
def open_devices(master_port: str, rtu_port: str) -> Iterator[Devices]:
    with (
        serial.Serial(master_port, timeout=PATIENCE_S) as master,
        serial.Serial(rtu_port, timeout=PATIENCE_S) as rtu,
    ):
        yield Devices(master, rtu)
