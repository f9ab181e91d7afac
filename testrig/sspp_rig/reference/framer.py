"""Finds SCADA frames in the octets from a plaintext port. All other octets are dropped."""

from . import iec101, scada
from .data import MAX_PAYLOAD_OCTETS
from .settings import NS_PER_MS, NS_PER_S, PayloadProtocol

# Modbus allows 3.5 characters between frames, and fixes the gap near this above 19200 baud.
_MIN_RTU_SILENCE_NS = 2 * NS_PER_MS


def rtu_silence_ns(char_ns: int) -> int:
    return max(char_ns * 7 // 2, _MIN_RTU_SILENCE_NS)


class Framer:
    def __init__(self, protocol: PayloadProtocol, char_ns: int) -> None:
        self._protocol = protocol
        self._silence_ns = rtu_silence_ns(char_ns)
        self._give_up_ns = NS_PER_S + self._silence_ns
        self._buffer = b""
        self._last_octet_ns = 0
        self._bursts: list[bytes] = []  # RTU: what earlier silences ended, with no good CRC
        self._in_noise = False  # IEC 101: the last octet was in no frame

    @property
    def is_idle(self) -> bool:
        """Whether the next octet would start a frame."""
        return not self._buffer

    def feed(self, octets: bytes, now_ns: int) -> list[bytes]:
        """The frames that have ended. Call it with no octets too, so that it notices silence."""
        quiet_ns = now_ns - self._last_octet_ns
        frames: list[bytes] = []
        if self._protocol is PayloadProtocol.MODBUS_RTU and quiet_ns >= self._silence_ns:
            frames += self._end_rtu_burst()
        self._in_noise &= quiet_ns < self._silence_ns
        if quiet_ns >= self._give_up_ns:
            self._buffer, self._bursts = b"", []
        if octets:
            self._buffer += octets
            self._last_octet_ns = now_ns
            if self._protocol is PayloadProtocol.DNP3:
                frames += self._take_dnp3()
            elif self._protocol is PayloadProtocol.MODBUS_ASCII:
                frames += self._take_ascii()
            elif self._protocol.is_iec101:
                frames += self._take_iec101()
            self._buffer = self._buffer[-MAX_PAYLOAD_OCTETS:]
        return frames

    def _take_dnp3(self) -> list[bytes]:
        frames: list[bytes] = []
        while (start := self._buffer.find(scada.DNP3_START)) >= 0:
            self._buffer = self._buffer[start:]
            header = self._buffer[: scada.DNP3_HEADER_OCTETS]
            length = scada.dnp3_frame_octets(header) or scada.DNP3_HEADER_OCTETS
            if len(self._buffer) < length:
                return frames
            if scada.is_frame(self._protocol, self._buffer[:length]):
                frames.append(self._buffer[:length])
                self._buffer = self._buffer[length:]
            else:  # a good frame may start inside a broken one
                self._buffer = self._buffer[1:]
        self._buffer = b"\x05" if self._buffer.endswith(b"\x05") else b""
        return frames

    def _take_ascii(self) -> list[bytes]:
        frames: list[bytes] = []
        while (end := scada.seven_bits(self._buffer).find(b"\n") + 1) > 0:
            line, self._buffer = self._buffer[:end], self._buffer[end:]
            frame = line[max(0, scada.seven_bits(line).rfind(b":")) :]
            if scada.is_frame(self._protocol, frame):
                frames.append(frame)
        return frames

    def _take_iec101(self) -> list[bytes]:
        frames: list[bytes] = []
        while len(self._buffer) >= (length := iec101.frame_octets(self._protocol, self._buffer)):
            frame = self._buffer[:length]
            # A single character has no check, so one inside a broken frame is not believed.
            if scada.is_frame(self._protocol, frame) and not (self._in_noise and length == 1):
                frames.append(frame)
                self._buffer, self._in_noise = self._buffer[length:], False
            else:
                self._buffer, self._in_noise = self._buffer[1:], True
        return frames

    def _end_rtu_burst(self) -> list[bytes]:
        """A busy host sees silences that were never on the wire, so the CRC has the last word."""
        if not self._buffer:
            return []
        self._bursts = [*self._bursts[-7:], self._buffer]
        self._buffer = b""
        for first in reversed(range(len(self._bursts))):
            frame = b"".join(self._bursts[first:])
            if scada.is_frame(self._protocol, frame):
                self._bursts = []
                return [frame]
        return []
