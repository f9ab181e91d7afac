"""Finds a command on the line, and makes another of it with no key."""

import hashlib
from dataclasses import replace

from ..reference import compact, link
from ..reference.compact import CompactMessage, Form
from ..reference.decoder import Decoder
from ..reference.header import split_header
from ..reference.link import LinkMessage
from ..reference.settings import TAG_OCTETS

_COMPACT_TAG_LEN = 8
_CRC_LEN = 2
_LONG_TIMESTAMP_END = 10


def _data_message(stream: bytes) -> CompactMessage | LinkMessage | None:
    for found in Decoder(compact_suite=True, takes_fragments=True).feed(stream):
        if isinstance(found, CompactMessage):
            return found
        if isinstance(found, LinkMessage) and split_header(found.content)[0].is_data:
            return found
    return None


def _xor(one: bytes, other: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(one, other, strict=True))


def _next(timestamp: bytes) -> bytes:
    return ((int.from_bytes(timestamp) + 1) % 256 ** len(timestamp)).to_bytes(len(timestamp))


def message_in(stream: bytes) -> bytes | None:
    """The first whole data message."""
    match _data_message(stream):
        case CompactMessage(start, octets):
            return compact.frame(start, octets)
        case LinkMessage(content, tag):
            return link.frame(content, tag)
    return None


def forged(message: bytes, genuine: bytes, wanted: bytes) -> bytes:
    """Flips the bits that turn one frame into the other, and takes the next timestamp.

    In counter mode and in the clear, that leaves only the MAC to tell the two apart.
    """
    change = _xor(genuine, wanted)
    match _data_message(message):
        case CompactMessage(start, octets):
            form = Form.of(start)
            end = _LONG_TIMESTAMP_END if form is Form.LONG else form.short_field_octets
            change = change[:-_CRC_LEN] + bytes(_COMPACT_TAG_LEN)
            rest = octets[end:]
            rest = _xor(rest, change.rjust(len(rest), b"\0")[-len(rest) :])
            return compact.frame(start, octets[: end - 2] + _next(octets[end - 2 : end]) + rest)
        case LinkMessage(content, _):
            header, body = split_header(content)
            content = replace(header, sequence=_next(header.sequence)).encode()
            content += _xor(body, change.ljust(len(body), b"\0")[: len(body)])
            # This is the right tag in the suite that has no key.
            return link.frame(content, hashlib.sha1(content).digest()[:TAG_OCTETS])
    raise ValueError("there is no data message to alter")
