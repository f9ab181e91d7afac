"""A control message in pieces: each on the line, and the tag over all. See "Fragments"."""

import hmac
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from . import link
from .control import control_keys
from .header import Header
from .outcomes import Reason, require
from .settings import NS_PER_MS, TAG_OCTETS, Line

NAMES_DESTINATION = 0xE0
NAMES_SOURCE = 0xE1
AGE_UNIT_MS = 20
MAX_AGE = 0xFFFF
MAX_CONTENT_OCTETS = 532
USUAL_OCTETS = 12
QUIET_CHARACTERS = 5

_FIELD_OCTETS = 3
_LENGTH_MASK = 0x3F


class Part(IntEnum):
    TOKEN = 0x00
    FIRST = 0x40
    NEXT = 0x80
    LAST = 0xC0


@dataclass(frozen=True)
class Fragment:
    start: int
    address: int
    part: Part
    data: bytes = b""

    @property
    def line(self) -> bytes:
        fields = self.address.to_bytes(2) + bytes([self.part | len(self.data)])
        return bytes([0xFA, self.start]) + link.escape(fields + self.data)

    @property
    def line_octets(self) -> int:
        return len(self.line)


@dataclass(frozen=True, repr=False)
class Outgoing:
    """A message of ours on its way. `on_start` gives it its effect, from its last fragment."""

    header: Header
    content: bytes
    made_ns: int
    unsent: deque[Fragment]
    on_start: Callable[[int, bytes], None]

    def age(self, now_ns: int) -> int:
        return (now_ns - self.made_ns) // (AGE_UNIT_MS * NS_PER_MS)


def parse(start: int, escaped: bytes) -> Fragment | None:
    """The fragment at the head of what has followed `start`, or None if more must come."""
    octets = link.undo_escapes(escaped)
    if len(octets) < _FIELD_OCTETS:
        return None
    part, end = Part(octets[2] & ~_LENGTH_MASK), _FIELD_OCTETS + (octets[2] & _LENGTH_MASK)
    if len(octets) < end:
        return None
    require(escaped.startswith(link.escape(octets[:end])), Reason.BAD_ESCAPE)
    return Fragment(start, int.from_bytes(octets[:2]), part, octets[_FIELD_OCTETS:end])


def route(line: Line, source: int, destination: int) -> tuple[int, int]:
    """The `start` and `address` of a sender in this place."""
    if line is Line.SHARED_DEVICE:
        return NAMES_SOURCE, source
    return NAMES_DESTINATION, destination


def split(start: int, address: int, content: bytes, octets: int = USUAL_OCTETS) -> list[Fragment]:
    """All but the last."""
    return [
        Fragment(start, address, Part.NEXT if at else Part.FIRST, content[at : at + octets])
        for at in range(0, len(content), octets)
    ]


def last_data(long_term_key: bytes, header: Header, content: bytes, age: int) -> bytes:
    """`age` and the tag."""
    key = control_keys(long_term_key, header)[16:]
    tag = hmac.digest(key, b"SSPP1 fragments" + age.to_bytes(2) + content, "sha256")
    return age.to_bytes(2) + tag[:TAG_OCTETS]
