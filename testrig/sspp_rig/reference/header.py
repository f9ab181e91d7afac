"""The header of every message. See "Header"."""

import struct
from dataclasses import dataclass, replace
from enum import IntEnum

from .outcomes import Reason, require

NONCE_OCTETS = 14
TIMESTAMP_OCTETS = 4
STATIC_SESSION = 0
MAX_QUEUE_MS = 0xFFFF

_VERSION_1 = 0x20
_CODE_MASK = 0x0F
_FIXED = struct.Struct(">BHHB")


class MessageType(IntEnum):
    OPN = 0x21
    ACK = 0x22
    DTA = 0x23
    CLS = 0x24
    ERR = 0x25
    BEG = 0x26
    NUMBERED_DTA = 0x27
    QUEUED_DTA = 0x28


TYPE_OCTETS = frozenset(MessageType)
# For each type of DTA, the octets of header after the timestamp
_DATA_FIELD_OCTETS: dict[int, int] = {
    MessageType.DTA: 0,
    MessageType.NUMBERED_DTA: 1,
    MessageType.QUEUED_DTA: 3,
}


def type_by_code(type_octet: int) -> int:
    """The type that the message code names. Version and alert are left to a check of their own."""
    return _VERSION_1 | type_octet & _CODE_MASK


@dataclass(frozen=True)
class Header:
    """Holds any values that fit their fields, so that it can also describe a wrong message."""

    type_octet: int
    destination: int
    source: int
    session_id: int
    sequence: bytes
    number: int | None = None
    queue_ms: int | None = None

    @property
    def is_data(self) -> bool:
        return type_by_code(self.type_octet) in _DATA_FIELD_OCTETS

    @property
    def timestamp_ms(self) -> int:
        return int.from_bytes(self.sequence)

    def encode(self) -> bytes:
        fixed = _FIXED.pack(self.type_octet, self.destination, self.source, self.session_id)
        number = b"" if self.number is None else bytes([self.number])
        queue_time = b"" if self.queue_ms is None else self.queue_ms.to_bytes(2)
        return fixed + self.sequence + number + queue_time

    def with_queue_time(self, queue_ms: int) -> "Header":
        """This DTA's header as type `28`."""
        number, queue_ms = self.number or 0, min(queue_ms, MAX_QUEUE_MS)
        return replace(self, type_octet=MessageType.QUEUED_DTA, number=number, queue_ms=queue_ms)


def control_header(type_octet: int, destination: int, source: int, nonce: bytes) -> Header:
    return Header(type_octet, destination, source, STATIC_SESSION, nonce)


def data_header(
    destination: int, source: int, session_id: int, timestamp_ms: int, number: int | None = None
) -> Header:
    type_octet = MessageType.DTA if number is None else MessageType.NUMBERED_DTA
    timestamp = timestamp_ms.to_bytes(TIMESTAMP_OCTETS)
    return Header(type_octet, destination, source, session_id, timestamp, number)


def split_header(content: bytes) -> tuple[Header, bytes]:
    """The header at the start of `content`, and the body after it."""
    require(len(content) >= _FIXED.size, Reason.TOO_SHORT)
    type_octet, destination, source, session_id = _FIXED.unpack_from(content)
    message_type = type_by_code(type_octet)
    require(message_type in TYPE_OCTETS, Reason.UNKNOWN_TYPE)
    is_data = message_type in _DATA_FIELD_OCTETS
    sequence_end = _FIXED.size + (TIMESTAMP_OCTETS if is_data else NONCE_OCTETS)
    header_end = sequence_end + _DATA_FIELD_OCTETS.get(message_type, 0)
    require(len(content) >= header_end, Reason.TOO_SHORT)
    sequence, fields = content[_FIXED.size : sequence_end], content[sequence_end:header_end]
    number = fields[0] if fields else None
    queue_ms = int.from_bytes(fields[1:]) if fields[1:] else None
    header = Header(type_octet, destination, source, session_id, sequence, number, queue_ms)
    return header, content[header_end:]
