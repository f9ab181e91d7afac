"""A bump in the wire: a `Module` between a plaintext and a ciphertext serial port.

It has one peer and no medium access, so on a shared line something else must prevent collisions.

This runs it as the field unit of a pair in suite 1:

    key = bytes.fromhex(tomllib.loads(Path("link1/field/link.key").read_text())["key"])
    settings = Settings(2, Suite.CTR, PayloadProtocol.DNP3, char_ns_at(9600))
    plaintext, line = "/dev/ttyUSB0", "/dev/ttyUSB1"
    Runner(settings, {1: key}, plaintext, line, at_master=False, baud=9600).run()

`Settings`, `Suite`, `PayloadProtocol` and `char_ns_at` come from `sspp_rig.reference`. With
`fragments=True` in its settings, it takes fragments, and with `module_class=Server` some requests.
"""

import contextlib
import os
import select
import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import serial

from . import iec101, scada, stream
from .fragments import QUIET_CHARACTERS
from .framer import Framer, rtu_silence_ns
from .header import MessageType
from .module import Module
from .numbering import DeviceSide, Iec101Ends, MasterSide
from .outcomes import Accepted
from .settings import NS_PER_MS, NS_PER_S, Line, PayloadProtocol, Settings, Suite, char_ns_at

_TICK_S = 0.002
_WRITE_TIMEOUT_S = 1.0
_QUEUED_FRAMES = 256
# Stating every wait would keep the compact suites from ever using a short form.
_UNSTATED_WAIT_NS = 100 * NS_PER_MS


@dataclass(frozen=True)
class _Outgoing:
    frame: bytes  # in transparent mode, with its pause
    read_ns: int
    number: int = 0
    to_group: bool = False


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

    `at_master` says which side of numbered data, and of `compact-delta`, this is.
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
        module_class: type[Module] = Module,
    ) -> None:
        self._is_stream = settings.protocol is PayloadProtocol.TRANSPARENT
        settings = replace(
            settings, numbered=settings.protocol.must_be_numbered, at_master=at_master
        )
        self.module = module_class(settings, peer_keys, os.urandom, time.monotonic_ns())
        if len(peer_keys) != 1:
            raise ValueError("a runner has exactly one peer")
        [self._peer] = peer_keys
        self._numbering = MasterSide(os.urandom) if at_master else DeviceSide()
        self._iec101 = Iec101Ends(os.urandom) if settings.protocol.is_iec101 else None
        self._to_line: deque[_Outgoing] = deque(maxlen=_QUEUED_FRAMES)
        self._to_device: deque[tuple[Accepted, int]] = deque(maxlen=_QUEUED_FRAMES)
        self._quiet_until_ns = 0
        self._stream_number = 0
        self._stream_sent_ns = 0  # when its last DTA will have left
        self._awaits_answer = False  # IEC 101: our last frame was a request
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run_and_keep_error, daemon=True)
        self._error: Exception | None = None

        plaintext_baud = plaintext_baud or baud
        char_ns = char_ns_at(plaintext_baud)
        gap_ns = rtu_silence_ns(char_ns) if settings.protocol is PayloadProtocol.MODBUS_RTU else 0
        self._framer = Framer(settings.protocol, char_ns)
        self._cutter = stream.Cutter(char_ns, rtu_silence_ns(char_ns))
        with contextlib.ExitStack() as ports:
            self._plaintext = _Port(plaintext_port, plaintext_baud, char_ns, gap_ns)
            ports.callback(self._plaintext.serial.close)
            self._line = _Port(ciphertext_port, baud, settings.char_ns)
            ports.callback(self._line.serial.close)
            self._ports = ports.pop_all()

    @property
    def _settings(self) -> Settings:
        return self.module.settings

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
            self.module.open(self._peer)
            while not self._stopping.is_set():
                select.select([self._plaintext.serial, self._line.serial], [], [], _TICK_S)
                self._read_plaintext()
                self._read_line()
                self._write_plaintext(time.monotonic_ns())
                self._write_line(time.monotonic_ns())
            self.module.close(self._peer)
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
        if self._is_stream:
            self._to_line += (_Outgoing(p, now_ns) for p in self._cutter.feed(octets, now_ns))
            return
        # Silence first: it may end one frame just as these octets start the next.
        self._queue(self._framer.feed(b"", now_ns), now_ns)
        if octets and self._framer.is_idle:
            (self._iec101 or self._numbering).on_frame_start()
        self._queue(self._framer.feed(octets, now_ns), now_ns)

    def _queue(self, frames: list[bytes], now_ns: int) -> None:
        protocol = self._settings.protocol
        for frame in frames:
            number = (
                self._iec101.number_frame(frame) if self._iec101 else self._numbering.number_frame()
            )
            to_group = scada.is_broadcast(protocol, frame) and self._settings.group_sender
            self._to_line.append(_Outgoing(frame, now_ns, number, to_group))

    def _write_line(self, now_ns: int) -> None:
        # A message is made only when the line is free, so that its timestamp is its true start.
        if now_ns < self._line.free_ns:
            return
        if message := self.module.poll(now_ns):
            self._line.write(message, now_ns)
        elif message := self._next_data(now_ns):
            self._line.write(message, now_ns)
            self._leave_quiet()
        elif now_ns >= self._quiet_until_ns and (
            fragment := self.module.next_alarm_report(self._peer, now_ns)
            or self.module.next_fragment(self._peer, now_ns)
        ):
            self._line.write(fragment, now_ns)

    def _leave_quiet(self) -> None:
        """So that the far UART hands over the end of a DTA."""
        own = self._settings
        self._quiet_until_ns = self._line.free_ns + QUIET_CHARACTERS * own.char_ns
        is_rtu = own.protocol is PayloadProtocol.MODBUS_RTU
        if own.fragments and is_rtu and own.suite is Suite.COMPACT_CUT_THROUGH:
            self._line.free_ns = self._quiet_until_ns

    def _next_data(self, now_ns: int) -> bytes:
        """The oldest frame that is still worth sending, if it can go."""
        while self._to_line:
            oldest = self._to_line.popleft()
            # A stream's wait behind its own payloads is no part of its age.
            wait_ns = now_ns - max(oldest.read_ns, self._stream_sent_ns)
            if self._is_stale(oldest) or wait_ns > self._settings.max_delay_ns:
                continue
            if oldest.to_group or self._has_working_session(now_ns):
                return self._seal(oldest, wait_ns, now_ns)
            self._hasten_session()
            self._to_line.appendleft(oldest)
            break
        return b""

    def _is_stale(self, outgoing: _Outgoing) -> bool:
        if self._iec101:
            return not self._iec101.may_send(outgoing.frame, outgoing.number)
        return not self._is_stream and not self._numbering.may_send(outgoing.number)

    def _seal(self, outgoing: _Outgoing, wait_ns: int, now_ns: int) -> bytes:
        # Packed only now, since a trial may have changed the suite.
        payload = outgoing.frame if self._is_stream else self.module.pack(outgoing.frame)
        queue_ms = wait_ns // NS_PER_MS if wait_ns > _UNSTATED_WAIT_NS else 0
        self._awaits_answer = iec101.is_request(outgoing.frame) and not outgoing.to_group
        if outgoing.to_group:
            return self.module.broadcast(payload, now_ns, queue_ms)
        number = self._stream_number if self._is_stream else outgoing.number
        purpose = self.module.usual_purpose(self._peer)
        line = self.module.send(
            self._peer, payload, now_ns, number=number, queue_ms=queue_ms, purpose=purpose
        )
        if self._is_stream:
            self._stream_number = stream.next_number(number)
            self._stream_sent_ns = now_ns + len(line) * self._settings.char_ns
        return line

    def _hasten_session(self) -> None:
        peer = self.module.peers[self._peer]
        if peer.is_being_sent(MessageType.BEG):
            peer.give_up_beg()
        else:
            self.module.open(self._peer)

    def _has_working_session(self, now_ns: int) -> bool:
        session = self.module.peers[self._peer].current
        lost = session is None or session.reported_lost
        return not lost and self.module.can_send(self._peer, now_ns)

    # From the line to the plaintext port

    def _read_line(self) -> None:
        octets, now_ns = self._line.serial.read(4096), time.monotonic_ns()
        for outcome in self.module.receive(octets, now_ns):
            if isinstance(outcome, Accepted):
                self._numbering.on_accepted(outcome.number)
                self._to_device.append((outcome, now_ns))

    def _write_plaintext(self, now_ns: int) -> None:
        while self._to_device and now_ns >= self._plaintext.free_ns:
            accepted, arrived_ns = self._to_device[0]
            # A stream's wait for the port is no part of its age.
            frame = self.module.release(accepted, arrived_ns if self._is_stream else now_ns)
            quiet_ns = now_ns - self._plaintext.free_ns
            has_pause = self._is_stream and isinstance(frame, bytes)
            if has_pause and quiet_ns < stream.pause_ns_of(accepted.payload):
                return
            self._to_device.popleft()
            if isinstance(frame, bytes) and self._passes_on(frame, accepted.number):
                self._plaintext.write(frame, now_ns)

    def _passes_on(self, frame: bytes, number: int | None) -> bool:
        own = self._settings
        if own.protocol.is_modbus:
            return self._numbering.pass_on(number)
        if self._iec101 and not self._iec101.pass_on(frame, number):
            return False
        if self._iec101 and own.line is Line.SHARED_MASTER:
            was_asked, self._awaits_answer = self._awaits_answer, False
            return was_asked or frame not in iec101.SINGLE_CHARACTERS
        return True
