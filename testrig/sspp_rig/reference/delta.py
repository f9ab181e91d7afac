"""The body that `compact-delta` sends in place of a payload. See "Requests" to "The tag"."""

from dataclasses import dataclass
from enum import IntEnum

from . import difference

NAME_OCTETS = 8
NO_NAME = bytes(NAME_OCTETS)
NO_POLL = 0x7F
REFERENCE = 0x80
HINTS = 64

# The parts of `version`
HAS_DIFFERENCE = 0x80
NAME_BITS = 0x60
COUNT_BITS = 0x1F


class ReplyForm(IntEnum):
    """The top two bits of a reply's first octet."""

    UNBOUND = 0x00
    WHOLE = 0x40
    SAME = 0x80
    DIFFERENCE = 0xC0


@dataclass(frozen=True)
class Body:
    """Its octets in the clear, and what they stand for. Only a bound frame has a name and index."""

    octets: bytes
    payload: bytes
    name: bytes = NO_NAME
    index: int = 0

    @property
    def covered(self) -> bytes:
        """What the tag covers after the ciphertext."""
        return self.payload + self.name + bytes([self.index]) + len(self.octets).to_bytes(2)


def plain(payload: bytes, *, from_master: bool) -> Body:
    """No poll, or a frame that is not bound."""
    return Body(bytes([NO_POLL if from_master else ReplyForm.UNBOUND]) + payload, payload)


def whole_poll(slot: int, payload: bytes) -> Body:
    return Body(bytes([slot]) + payload, payload)


def reference(slot: int, version: int, request: bytes, payload: bytes) -> Body:
    if payload == request:
        return Body(bytes([REFERENCE + slot, version]), payload)
    start = bytes([REFERENCE + slot, HAS_DIFFERENCE | version])
    return Body(start + difference.between(request, payload), payload)


def bound(name: bytes, index: int, payload: bytes, base: bytes = b"") -> Body:
    """Whole, unless the base has the payload's length."""
    form, rest = ReplyForm.WHOLE, payload
    if base == payload:
        form, rest = ReplyForm.SAME, b""
    elif len(base) == len(payload):
        form, rest = ReplyForm.DIFFERENCE, difference.between(base, payload)
    return Body(bytes([form + (name[0] + index) % HINTS]) + rest, payload, name, index)


def reply_form(octets: bytes) -> ReplyForm:
    return ReplyForm(octets[0] - octets[0] % HINTS)
