"""A compact DTA on the line. See "Framing" and "Restoring the header"."""

import hashlib
import re
from dataclasses import dataclass
from enum import IntEnum

from .header import Header
from .link import EOM, MAX_CONTENT_OCTETS, undo_escapes
from .outcomes import Reason, require

ABANDON = b"\xfa\x9d"
TIMESTAMP_LEAD_MS = 20_000

_ESC_BEFORE_CODE = re.compile(rb"\xfa(?=[\xa1\x8c\x9d\xb8\xc7\xd0-\xd8])")


class Form(IntEnum):
    """The values are `start`, with its lowest bit clear."""

    FROM_LOWER = 0xD0
    FROM_HIGHER = 0xD2
    FROM_MASTER = 0xD4
    TO_MASTER = 0xD6
    LONG = 0xD8

    @classmethod
    def of(cls, start: int) -> "Form":
        return cls(start & ~1)

    @property
    def short_field_octets(self) -> int:
        return 4 if self in (Form.FROM_MASTER, Form.TO_MASTER) else 2


@dataclass(frozen=True)
class CompactMessage:
    start: int
    octets: bytes  # fields || ciphertext || tag
    line_octets: int
    fields_arrived_ns: int


def escape(octets: bytes) -> bytes:
    return _ESC_BEFORE_CODE.sub(b"\xfa\xb8", octets).replace(b"\x05\x64", b"\x05\xfa\xc7")


def frame(start: int, octets: bytes) -> bytes:
    return bytes([0xFA, start]) + escape(octets) + EOM


def abandoned(start: int, octets: bytes) -> bytes:
    return bytes([0xFA, start]) + escape(octets) + ABANDON


def parse(start: int, between: bytes, fields_arrived_ns: int) -> CompactMessage:
    """Read the octets between the two markers."""
    octets = undo_escapes(between)
    line = frame(start, octets)
    require(line[2:-2] == between, Reason.BAD_ESCAPE)
    require(len(octets) <= MAX_CONTENT_OCTETS, Reason.TOO_LONG)
    return CompactMessage(start, octets, len(line), fields_arrived_ns)


def shorten(header: Header, form: Form) -> tuple[int, bytes]:
    """The `start` and `fields` that stand for a header."""
    if form is Form.LONG:
        return form, header.encode()
    fields = header.sequence[-2:]
    if form is Form.FROM_MASTER:
        fields = header.destination.to_bytes(2) + fields
    elif form is Form.TO_MASTER:
        fields = header.source.to_bytes(2) + fields
    return form | header.session_id & 1, fields


def restore_addresses(form: Form, fields: bytes, own: int, peers: list[int]) -> tuple[int, int]:
    """The destination and the source of a short form."""
    if form is Form.TO_MASTER:
        return own, int.from_bytes(fields[:2])
    require(len(peers) == 1, Reason.UNKNOWN_SOURCE)
    if form is Form.FROM_MASTER:
        return int.from_bytes(fields[:2]), peers[0]
    lower, higher = sorted((own, peers[0]))
    return (higher, lower) if form is Form.FROM_LOWER else (lower, higher)


def restore_timestamp_ms(low_16_bits: int, peer_clock_ms: int) -> int:
    limit_ms = min(peer_clock_ms + TIMESTAMP_LEAD_MS, 2**32 - 1)
    return max(limit_ms - (limit_ms - low_16_bits) % 2**16, low_16_bits)


def numbered_timestamp_ms(number: int, clock_ms: int) -> int:
    """The greatest not above the clock whose low octet is the number. It may be negative."""
    return clock_ms - (clock_ms - number) % 256


def error_cause(start: int, octets: bytes) -> bytes:
    """What ERR 1 names in place of the tag. See "Recovering"."""
    return hashlib.sha256(bytes([start]) + octets).digest()[:10]
