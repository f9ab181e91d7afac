"""Markers and escapes around one message. See "Link layer"."""

import re
from dataclasses import dataclass

from .outcomes import Reason, require
from .settings import TAG_OCTETS

SOM = b"\xfa\xa1"
SOT = b"\xfa\x92"
EOM = b"\xfa\x8c"
MAX_CONTENT_OCTETS = 4123

_MEANINGS = {b"\xfa\xb8": b"\xfa", b"\xfa\xc7": b"\x64"}
_ESCAPES = re.compile(b"|".join(_MEANINGS))


@dataclass(frozen=True)
class LinkMessage:
    content: bytes
    tag: bytes
    line_octets: int


def escape(octets: bytes) -> bytes:
    return octets.replace(b"\xfa", b"\xfa\xb8").replace(b"\x05\x64", b"\x05\xfa\xc7")


def undo_escapes(escaped: bytes) -> bytes:
    """Undo both escapes wherever they occur, without asking whether they were called for."""
    return _ESCAPES.sub(lambda match: _MEANINGS[match[0]], escaped)


def frame(content: bytes, tag: bytes) -> bytes:
    return SOM + escape(content) + SOT + escape(tag) + EOM


def abandoned(content: bytes) -> bytes:
    return SOM + escape(content) + EOM


def parse(between: bytes) -> LinkMessage:
    """Read the octets between SOM and EOM."""
    escaped_content, marker, escaped_tag = between.partition(SOT)
    require(marker == SOT, Reason.ABANDONED)
    content, tag = undo_escapes(escaped_content), undo_escapes(escaped_tag)
    # A message has exactly one encoding, so encoding it again finds every wrong or missing escape.
    line = SOM + between + EOM
    require(frame(content, tag) == line, Reason.BAD_ESCAPE)
    require(len(tag) == TAG_OCTETS, Reason.BAD_TAG_LENGTH)
    require(len(content) <= MAX_CONTENT_OCTETS, Reason.TOO_LONG)
    return LinkMessage(content, tag, len(line))
