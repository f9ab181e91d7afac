"""A bump in the wire: a `Module` between a plaintext and a ciphertext serial port.

It does not take turns, so on a shared line something else must keep modules from colliding.
"""

import contextlib
import os
import select
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import serial

from . import scada
from .framer import Framer, rtu_silence_ns
from .module import Module
from .numbering import DeviceSide, MasterSide
from .outcomes import Accepted, Reason, Refused
from .settings import BROADCAST_ADDRESS, NS_PER_MS, NS_PER_S, PayloadProtocol, Settings, char_ns_at

_TICK_S = 0.002
_WRITE_TIMEOUT_S = 1.0
_QUEUED_FRAMES = 256
# Stating every wait would keep the compact suites from ever using a short form.
_UNSTATED_WAIT_MS = 100


@dataclass(frozen=True)
class _Outgoing:
    destination: int
    payload: bytes
    number: int
    read_ns: int


class _Port:
    """A serial port that knows when its last write will have left, even on a pseudo-terminal."""

    def __init__(self, path: str, baud: int, char_ns: int, gap_ns: int = 0) -> None:
        self.serial = serial.Serial(path, baud, timeout=0)
        self.free_ns = 0
        self._char_ns = char_ns
        self._gap_ns = gap_ns

    def write(self, octets: bytes, now_ns: int) -> None:
        line_time_ns = len(octets) * self._char_ns
        self.free_ns = now_ns + line_time_ns + self._gap_ns
        self.serial.write_timeout = _WRITE_TIMEOUT_S + line_time_ns / NS_PER_S
        # A wire loses what nobody reads, whereas a pseudo-terminal would block for ever.
        with contextlib.suppress(serial.SerialTimeoutException):
            self.serial.write(octets)


class Runner:
    """Use `start` and `stop`, or `with`. The ports are open from construction until it stops.

    `at_master` says which side of numbered data this is. `routes` maps a SCADA address to the peer
    that it is behind, and is needed only with several peers.
    """

    def __init__(
        self,
        settings: Settings,
        peer_keys: Mapping[int, bytes],
        plaintext_port: str,
        ciphertext_port: str,
        *,
        at_master: bool,
        baud: int = 9600,
        plaintext_baud: int | None = None,
        routes: Mapping[int, int] | None = None,
        module_class: type[Module] = Module,
    ) -> None:
        self.module = module_class(settings, peer_keys, os.urandom, time.monotonic_ns())
        self.refusals: Counter[Reason] = Counter()
        self._settings = settings
        self._routes = dict(routes or {})
        if not set(self._routes.values()) <= set(peer_keys):
            raise ValueError("every route must lead to a peer")
        self._numbering = MasterSide(os.urandom) if at_master else DeviceSide()
        self._to_line: deque[_Outgoing] = deque(maxlen=_QUEUED_FRAMES)
        self._to_device: deque[Accepted] = deque(maxlen=_QUEUED_FRAMES)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run_and_keep_error, daemon=True)
        self._error: Exception | None = None

        plaintext_baud = plaintext_baud or baud
        char_ns = char_ns_at(plaintext_baud)
        gap_ns = rtu_silence_ns(char_ns) if settings.protocol is PayloadProtocol.MODBUS_RTU else 0
        self._framer = Framer(settings.protocol, char_ns)
        with contextlib.ExitStack() as ports:
            self._plaintext = _Port(plaintext_port, plaintext_baud, char_ns, gap_ns)
            ports.callback(self._plaintext.serial.close)
            self._line = _Port(ciphertext_port, baud, settings.char_ns)
            ports.callback(self._line.serial.close)
            self._ports = ports.pop_all()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Send CLS and close the ports. Raises whatever ended the thread early."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        if self._error is not None:
            raise self._error

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def run(self) -> None:
        """Work in the calling thread until `stop`."""
        with self._ports:
            for address in self.module.peers:
                self.module.open(address)
            while not self._stopping.is_set():
                select.select([self._plaintext.serial, self._line.serial], [], [], _TICK_S)
                self._read_plaintext()
                self._read_line()
                self._write_plaintext(time.monotonic_ns())
                self._write_line(time.monotonic_ns())
            for address in self.module.peers:
                self.module.close(address)
            while message := self.module.poll(time.monotonic_ns()):
                self._line.write(message, time.monotonic_ns())

    def _run_and_keep_error(self) -> None:
        try:
            self.run()
        except Exception as error:
            self._error = error

    # From the plaintext port to the line

    def _read_plaintext(self) -> None:
        octets, now_ns = self._plaintext.serial.read(4096), time.monotonic_ns()
        # Silence first: it may end one frame just as these octets start the next.
        self._queue(self._framer.feed(b"", now_ns), now_ns)
        if octets and self._framer.is_idle:
            self._numbering.on_frame_start()
        self._queue(self._framer.feed(octets, now_ns), now_ns)

    def _queue(self, frames: list[bytes], now_ns: int) -> None:
        for frame in frames:
            payload, number = self.module.pack(frame), self._numbering.number_frame()
            for destination in self._destinations(frame):
                self._to_line.append(_Outgoing(destination, payload, number, now_ns))

    def _destinations(self, frame: bytes) -> list[int]:
        peers = list(self.module.peers)
        if scada.is_broadcast(self._settings.protocol, frame):
            return [BROADCAST_ADDRESS] if self._settings.group_sender else peers
        if len(peers) == 1:
            return peers
        peer = self._routes.get(scada.scada_address(self._settings.protocol, frame))
        return [] if peer is None else [peer]

    def _write_line(self, now_ns: int) -> None:
        # A message is made only when the line is free, so that its stamp is its true start.
        if now_ns < self._line.free_ns:
            return
        if message := self.module.poll(now_ns) or self._next_data(now_ns):
            self._line.write(message, now_ns)

    def _next_data(self, now_ns: int) -> bytes:
        """The oldest frame that can go. A peer with no session does not hold up the others."""
        for frame in list(self._to_line):
            waited_ns = now_ns - frame.read_ns
            queue_ms = waited_ns // NS_PER_MS if waited_ns > _UNSTATED_WAIT_MS * NS_PER_MS else 0
            if waited_ns > self._settings.max_delay_ns or not self._numbering.may_send(
                frame.number
            ):
                self._to_line.remove(frame)
            elif frame.destination == BROADCAST_ADDRESS:
                self._to_line.remove(frame)
                return self.module.broadcast(frame.payload, now_ns, queue_ms)
            elif self._has_working_session(frame.destination, now_ns):
                self._to_line.remove(frame)
                return self.module.send(
                    frame.destination, frame.payload, now_ns, frame.number, queue_ms
                )
            else:
                self.module.open(frame.destination)
        return b""

    def _has_working_session(self, address: int, now_ns: int) -> bool:
        session = self.module.peers[address].current
        lost = session is None or session.reported_lost
        return not lost and self.module.can_send(address, now_ns)

    # From the line to the plaintext port

    def _read_line(self) -> None:
        octets = self._line.serial.read(4096)
        for outcome in self.module.receive(octets, time.monotonic_ns()):
            if isinstance(outcome, Accepted):
                self._numbering.on_accepted(outcome.number)
                self._to_device.append(outcome)
            elif isinstance(outcome, Refused):
                self.refusals[outcome.reason] += 1

    def _write_plaintext(self, now_ns: int) -> None:
        while self._to_device and now_ns >= self._plaintext.free_ns:
            accepted = self._to_device.popleft()
            frame = self.module.release(accepted, now_ns)
            if isinstance(frame, Refused):
                self.refusals[frame.reason] += 1
            elif self._numbering.pass_on(accepted.number):
                self._plaintext.write(frame, now_ns)
