"""The header of every message. See "Header"."""

import struct
from dataclasses import dataclass
from enum import IntEnum

from .outcomes import Reason, require

NONCE_OCTETS = 14
STAMP_OCTETS = 4
STATIC_SESSION = 0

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


TYPE_OCTETS = frozenset(MessageType)
DATA_TYPES = frozenset({MessageType.DTA, MessageType.NUMBERED_DTA})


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

    @property
    def is_data(self) -> bool:
        return type_by_code(self.type_octet) in DATA_TYPES

    @property
    def stamp_ms(self) -> int:
        return int.from_bytes(self.sequence)

    def encode(self) -> bytes:
        fixed = _FIXED.pack(self.type_octet, self.destination, self.source, self.session_id)
        return fixed + self.sequence + (b"" if self.number is None else bytes([self.number]))


def control_header(type_octet: int, destination: int, source: int, nonce: bytes) -> Header:
    return Header(type_octet, destination, source, STATIC_SESSION, nonce)


def data_header(
    destination: int, source: int, session_id: int, stamp_ms: int, number: int | None = None
) -> Header:
    type_octet = MessageType.DTA if number is None else MessageType.NUMBERED_DTA
    stamp = stamp_ms.to_bytes(STAMP_OCTETS)
    return Header(type_octet, destination, source, session_id, stamp, number)


def split_header(content: bytes) -> tuple[Header, bytes]:
    """The header at the start of `content`, and the body after it."""
    require(len(content) >= _FIXED.size, Reason.TOO_SHORT)
    type_octet, destination, source, session_id = _FIXED.unpack_from(content)
    message_type = type_by_code(type_octet)
    require(message_type in TYPE_OCTETS, Reason.UNKNOWN_TYPE)
    numbered = message_type == MessageType.NUMBERED_DTA
    sequence_end = _FIXED.size + (STAMP_OCTETS if message_type in DATA_TYPES else NONCE_OCTETS)
    header_end = sequence_end + 1 if numbered else sequence_end
    require(len(content) >= header_end, Reason.TOO_SHORT)
    sequence = content[_FIXED.size : sequence_end]
    number = content[sequence_end] if numbered else None
    header = Header(type_octet, destination, source, session_id, sequence, number)
    return header, content[header_end:]
