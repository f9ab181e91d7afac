"""The SCADA frames that the cases carry."""

import hashlib
from dataclasses import dataclass

from .. import frames
from ..reference import PayloadProtocol, iec101, stream

UNIT = 0x11
# Read/write multiple registers: the request and the reply both carry data and state their length.
_READ_WRITE = 0x17
MODBUS_START = bytes([UNIT, _READ_WRITE])
_LOOPBACK = bytes([UNIT, 0x08, 0, 0])
_SEND_NO_REPLY = 0x44
_DNP3_READ = bytes.fromhex("01 3c0106")
_DNP3_RESPONSE = bytes.fromhex("81 0000")
_MAX_READ_OCTETS = 250
_MAX_WRITE_OCTETS = 242
# Every marker and escape of both framings, DNP3's start, and runs of the escape octet.
_AWKWARD = bytes.fromhex("faa1 fa92 fa8c fab8 fac7 fa9d fad0 fad3 fad8 0564 050564 fafafa 05fac7")


@dataclass(frozen=True)
class Poll:
    request: bytes
    reply: bytes


def modbus_length(start: bytes, *, is_request: bool) -> int:
    """The length of the RTU frame that begins so, with `MODBUS_START`."""
    count_at = 10 if is_request else 2
    return count_at + 3 + int.from_bytes(start[count_at : count_at + 1])


class Polls:
    """No two are alike, but the smallest and the repeated, so a frame shows where it is from."""

    def __init__(self, protocol: PayloadProtocol) -> None:
        self._protocol = protocol
        self._serial = 0

    def _data(self, octets: int) -> bytes:
        self._serial += 1
        return hashlib.shake_128(self._serial.to_bytes(4)).digest(octets)

    def _modbus(self, request: bytes, reply: bytes) -> Poll:
        is_rtu = self._protocol is PayloadProtocol.MODBUS_RTU
        frame = frames.modbus if is_rtu else frames.modbus_ascii
        return Poll(frame(request), frame(reply))

    def _iec101(self, start: bytes, control: int, data: bytes = b"", to: int = UNIT) -> bytes:
        address = to.to_bytes(2, "little")[: self._protocol.link_address_octets]
        return iec101.unpacked(start + bytes([control]) + address + data)

    def _carrying(self, out: bytes, back: bytes) -> Poll:
        if self._protocol is PayloadProtocol.TRANSPARENT:
            return Poll(out, back)
        if self._protocol.is_iec101:
            return Poll(
                self._iec101(iec101.VARIABLE, 0x53, out), self._iec101(iec101.VARIABLE, 0x08, back)
            )
        if self._protocol is PayloadProtocol.DNP3:
            # The transport octet makes each frame a whole fragment.
            return Poll(
                frames.dnp3(0xC4, 10, 1, b"\xc0" + out[1:]),
                frames.dnp3(0x44, 1, 10, b"\xc0" + back[1:]),
            )
        out = out[-_MAX_WRITE_OCTETS:]
        counts = bytes([0x12, 0x34, 0, len(back) // 2, 0x56, 0x78, 0, len(out) // 2, len(out)])
        return self._modbus(MODBUS_START + counts + out, MODBUS_START + bytes([len(back)]) + back)

    def usual(self) -> Poll:
        """Over one cipher block each way, so that there is something to release early."""
        return self._carrying(self._data(20), self._data(20))

    def repeated(self, sequence: int = 0, value: int = 0) -> Poll:
        """Requests differ only in what counts them, and replies in one value."""
        values = bytes(range(1, 20)) + bytes([value])
        if self._protocol is PayloadProtocol.DNP3:
            count = 0xC0 + sequence
            read = frames.dnp3(0xC4, 10, 1, bytes([count, count]) + _DNP3_READ)
            return Poll(
                read, frames.dnp3(0x44, 1, 10, bytes([count, count]) + _DNP3_RESPONSE + values)
            )
        if self._protocol.is_iec101:
            control = 0x73 if sequence % 2 else 0x53
            request = self._iec101(iec101.VARIABLE, control, bytes(8))
            return Poll(request, self._iec101(iec101.VARIABLE, 0x08, values))
        return self._carrying(bytes([0, sequence]), values)

    def dnp3_long_reply(self, value: int) -> list[bytes]:
        """The first, middle and last frames of one fragment."""
        starts = b"\x40\xc0" + _DNP3_RESPONSE, b"\x01", b"\x82"
        return [
            frames.dnp3(0x44, 1, 10, start + bytes(range(20)) + bytes([value])) for start in starts
        ]

    def smallest(self) -> Poll:
        if self._protocol is PayloadProtocol.DNP3:
            return Poll(frames.dnp3(0xC9, 10, 1, b""), frames.dnp3(0x0B, 1, 10, b""))
        if self._protocol.is_iec101:
            return Poll(self._iec101(iec101.FIXED, 0x49), self._iec101(iec101.FIXED, 0x0B))
        if self._protocol is PayloadProtocol.TRANSPARENT:
            return Poll(b"AT\r", b"OK\r")
        return self._modbus(bytes([UNIT, 0x07]), bytes([UNIT, 0x07, 0x6D]))

    def single_octets(self) -> list[Poll]:
        """Too short to be told apart from a part of another frame, so they go by themselves."""
        if self._protocol.is_iec101:
            return [Poll(self.smallest().request, reply) for reply in iec101.SINGLE_CHARACTERS]
        return [Poll(b"\x00", b"\xff")] * (self._protocol is PayloadProtocol.TRANSPARENT)

    def iec101_send_no_reply(self) -> bytes:
        return self._iec101(iec101.VARIABLE, _SEND_NO_REPLY, self._data(8))

    def broadcast(self) -> bytes:
        """Where there are no addresses, it is like any other request."""
        if self._protocol is PayloadProtocol.TRANSPARENT:
            return self.usual().request
        if self._protocol.is_iec101:
            return self._iec101(iec101.VARIABLE, _SEND_NO_REPLY, self._data(8), to=0xFFFF)
        if self._protocol is PayloadProtocol.DNP3:
            return frames.dnp3(0xC4, 0xFFFF, 1, b"\xc0" + self._data(8))
        write_register = b"\x00\x06" + self._data(4)
        return self._modbus(write_register, write_register).request

    def longest(self) -> list[Poll]:
        octets = _MAX_READ_OCTETS
        if self._protocol.is_iec101:
            octets = iec101.MAX_COVERED_OCTETS - 1 - self._protocol.link_address_octets
        elif self._protocol is PayloadProtocol.TRANSPARENT:
            octets = stream.MAX_OCTETS
        polls = [self._carrying(self._data(octets), self._data(octets))]
        if self._protocol.is_modbus:
            # One octet longer still, and with no length rule.
            echo = _LOOPBACK + self._data(_MAX_READ_OCTETS)
            polls.append(self._modbus(echo, echo))
        return polls

    def awkward(self) -> list[Poll]:
        """Full of what the line must escape."""
        fills = ((fill * 200)[:200] for fill in (_AWKWARD, b"\xfa", b"\x05\x64"))
        return [self._carrying(self._data(4) + fill, self._data(4) + fill) for fill in fills]
