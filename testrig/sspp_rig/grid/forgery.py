"""Finds a command on the line, and makes another of it with no key."""

import hashlib
from dataclasses import replace

from ..reference import compact, link
from ..reference.compact import CompactMessage, Form
from ..reference.decoder import Decoder
from ..reference.header import split_header
from ..reference.link import LinkMessage
from ..reference.settings import TAG_OCTETS

_LONG_TIMESTAMP_END = 10


def _data_message(stream: bytes) -> CompactMessage | LinkMessage | None:
    for found in Decoder(compact_suite=True, takes_fragments=True).feed(stream):
        if isinstance(found, CompactMessage):
            return found
        if isinstance(found, LinkMessage) and split_header(found.content)[0].is_data:
            return found
    return None


def _next(timestamp: bytes) -> bytes:
    return ((int.from_bytes(timestamp) + 1) % (1 << 8 * len(timestamp))).to_bytes(len(timestamp))


def message_in(stream: bytes) -> bytes | None:
    """The first whole data message."""
    match _data_message(stream):
        case CompactMessage(start, octets):
            return compact.frame(start, octets)
        case LinkMessage(content, tag):
            return link.frame(content, tag)
    return None


def forged(message: bytes, frame: bytes) -> bytes:
    """A well-formed successor to `message`, which carries `frame` if its suite has no key.

    Its timestamp is new, so no unit takes it for a replay. That brings a new key stream, so in a
    suite that encrypts, one guess at the ciphertext and the tag is as good as another.
    """
    match _data_message(message):
        case CompactMessage(start, octets):
            form = Form.of(start)
            end = _LONG_TIMESTAMP_END if form is Form.LONG else form.short_field_octets
            timestamp = _next(octets[end - 2 : end])
            return compact.frame(start, octets[: end - 2] + timestamp + octets[end:])
        case LinkMessage(content, _):
            header, body = split_header(content)
            content = replace(header, sequence=_next(header.sequence)).encode()
            content += frame.ljust(len(body), b"\0")
            return link.frame(content, hashlib.sha1(content).digest()[:TAG_OCTETS])
    raise ValueError("there is no data message to follow")
