"""What makes one frame of each payload protocol, and whom it is for.

In transparent mode the octets of one payload take the place of a frame.
"""

import re
import threading

from crc import Calculator, Configuration

from . import iec101, stream
from .data import MAX_PAYLOAD_OCTETS
from .settings import PayloadProtocol

DNP3_START = b"\x05\x64"
DNP3_HEADER_OCTETS = 10
DNP3_MIN_LENGTH = 5  # control, destination and source
_DNP3_BLOCK_OCTETS = 16
_DNP3_FIRST_BROADCAST = 0xFFFD

_DNP3_CRC = Calculator(Configuration(16, 0x3D65, 0, 0xFFFF, True, True), optimized=True)
_MODBUS_CRC = Calculator(Configuration(16, 0x8005, 0xFFFF, 0, True, True), optimized=True)
# A Calculator keeps its register between octets, and runners work in threads.
_CRC_LOCK = threading.Lock()

_SEVEN_BITS = bytes(octet & 0x7F for octet in range(256))
_ASCII_FRAME = re.compile(rb":((?:[0-9A-Fa-f]{2}){3,})\r\n")


def _with_crc(calculator: Calculator, octets: bytes) -> bytes:
    with _CRC_LOCK:
        return octets + calculator.checksum(octets).to_bytes(2, "little")


def dnp3_frame(fields: bytes) -> bytes:
    """The frame for a length octet, control, destination, source and user data."""
    blocks = [DNP3_START + fields[:6]]
    blocks += [
        fields[i : i + _DNP3_BLOCK_OCTETS] for i in range(6, len(fields), _DNP3_BLOCK_OCTETS)
    ]
    return b"".join(_with_crc(_DNP3_CRC, block) for block in blocks)


def dnp3_fields(frame: bytes) -> bytes:
    """A frame without its start octets and CRCs."""
    step = _DNP3_BLOCK_OCTETS + 2
    blocks = (frame[i : i + step][:-2] for i in range(DNP3_HEADER_OCTETS, len(frame), step))
    return frame[2:8] + b"".join(blocks)


def dnp3_frame_octets(header: bytes) -> int | None:
    """The length of the frame that starts with these ten octets, if they are a good header."""
    if len(header) != DNP3_HEADER_OCTETS or dnp3_frame(header[2:8]) != header:
        return None
    user_octets = header[2] - DNP3_MIN_LENGTH
    blocks = (user_octets + _DNP3_BLOCK_OCTETS - 1) // _DNP3_BLOCK_OCTETS
    return DNP3_HEADER_OCTETS + user_octets + 2 * blocks if user_octets >= 0 else None


def rtu_frame(message: bytes) -> bytes:
    """The frame for an address, a function code and data."""
    return _with_crc(_MODBUS_CRC, message)


def ascii_frame(message: bytes) -> bytes:
    """The frame for an address, a function code and data, with bit 7 clear."""
    lrc = bytes([-sum(message) % 256])
    return b":" + (message + lrc).hex().upper().encode() + b"\r\n"


def seven_bits(characters: bytes) -> bytes:
    """Without bit 7, where a 7-bit device's parity shows on an 8-bit port."""
    return characters.translate(_SEVEN_BITS)


def ascii_message(frame: bytes) -> bytes | None:
    """The octets that a good frame's digits stand for, without the LRC."""
    match = _ASCII_FRAME.fullmatch(seven_bits(frame))
    if match is None:
        return None
    octets = bytes.fromhex(match[1].decode())
    return octets[:-1] if sum(octets) % 256 == 0 else None


def is_frame(protocol: PayloadProtocol, octets: bytes) -> bool:
    """Whether this is exactly one frame, with good CRCs."""
    if len(octets) > MAX_PAYLOAD_OCTETS:
        return False
    if protocol is PayloadProtocol.DNP3:
        expected_octets = dnp3_frame_octets(octets[:DNP3_HEADER_OCTETS])
        return expected_octets == len(octets) and dnp3_frame(dnp3_fields(octets)) == octets
    if protocol is PayloadProtocol.MODBUS_RTU:
        return len(octets) >= 4 and rtu_frame(octets[:-2]) == octets
    if protocol is PayloadProtocol.MODBUS_ASCII:
        return ascii_message(octets) is not None
    if protocol is PayloadProtocol.TRANSPARENT:
        return 1 <= len(octets) <= stream.MAX_OCTETS
    return iec101.is_frame(protocol, octets)


def is_broadcast(protocol: PayloadProtocol, frame: bytes) -> bool:
    """Whether a good frame has a SCADA broadcast address."""
    if protocol is PayloadProtocol.DNP3:
        return int.from_bytes(frame[4:6], "little") >= _DNP3_FIRST_BROADCAST
    if protocol is PayloadProtocol.MODBUS_RTU:
        return frame[0] == 0
    if protocol is PayloadProtocol.MODBUS_ASCII:
        return seven_bits(frame[1:3]) == b"00"
    return protocol.is_iec101 and iec101.is_broadcast(protocol, frame)
