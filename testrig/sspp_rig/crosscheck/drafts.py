"""A message before it is sealed, so that any part can be made wrong under a right tag."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ..reference import Settings, Suite, compact, control, data, delta, link
from ..reference.compact import CompactMessage, Form
from ..reference.decoder import Decoder
from ..reference.delta import Body
from ..reference.fragments import USUAL_OCTETS, Fragment, Part, last_data, split
from ..reference.header import Header
from ..reference.keys import Keys
from ..reference.link import LinkMessage
from ..reference.message import Message
from ..reference.settings import BROADCAST_ADDRESS


@dataclass(frozen=True)
class Cut:
    """How a control message is sent in fragments."""

    start: int
    address: int
    age: int = 0
    octets: int = USUAL_OCTETS


@dataclass(frozen=True)
class Draft:
    settings: Settings
    header: Header
    body: bytes  # in the clear; in suite 2, padded
    key: bytes | Keys  # `K` for a control message
    form: Form | None = None  # `None` for the link layer's framing
    tag_octets: int | None = None  # `None` for the right length
    cut: Cut | None = None  # `None` for a whole message
    covered: bytes = b""  # by the tag of `compact-delta`, after the ciphertext

    def with_header(self, **changes: Any) -> Self:
        return replace(self, header=replace(self.header, **changes))

    def with_payload(self, payload: bytes) -> Self:
        header = self.header
        if self.settings.delta and header.destination != BROADCAST_ADDRESS:
            return self.with_body(
                delta.plain(payload, from_master=header.source < header.destination)
            )
        return replace(self, body=data.pad(payload) if self.settings.suite is Suite.PE else payload)

    def with_body(self, body: Body) -> Self:
        return replace(self, body=body.octets, covered=body.covered)

    def sealed(self) -> Message:
        key, header, suite = self.key, self.header, self.settings.suite
        if isinstance(key, bytes):
            body = control.crypt_control(key, header, self.body)
            tag = control.control_tag(key, header, body)
        else:
            if suite is Suite.PE:
                whole_octets = len(self.body) - len(self.body) % data.BLOCK_OCTETS
                body = data.pe_encrypt(key, header, self.body[:whole_octets])
                body += self.body[whole_octets:]
            else:
                body = data.encrypt_payload(suite, key, header, self.body)
            tag_octets = self.tag_octets or self.settings.compact_tag_octets
            tag = data.data_tag(suite, key, header.encode() + body + self.covered, tag_octets)
        if self.tag_octets is not None:
            tag = (tag + bytes(32))[: self.tag_octets]
        return Message(header, body, tag, self.form)

    def with_queue_time(self, queue_ms: int) -> Self:
        form = self.form and Form.LONG
        return replace(self, header=self.header.with_queue_time(queue_ms), form=form)

    def fragments(self) -> list[Fragment]:
        cut, message = self.cut, self.sealed()
        assert cut is not None
        assert isinstance(self.key, bytes)
        content = self.header.encode() + message.body
        last = last_data(self.key, self.header, content, cut.age) + bytes(32)
        return [
            *split(cut.start, cut.address, content, cut.octets),
            Fragment(cut.start, cut.address, Part.LAST, last[: 2 + len(message.tag)]),
        ]

    def line(self) -> bytes:
        return self.sealed().line if self.cut is None else joined(self.fragments())

    def line_octets(self) -> int:
        """Those that count for its line time."""
        return len(self.line()) if self.cut is None else self.fragments()[-1].line_octets


def joined(pieces: list[Fragment]) -> bytes:
    return b"".join(fragment.line for fragment in pieces)


def decode(line: bytes) -> LinkMessage | CompactMessage:
    """One whole message, in either framing."""
    [message] = Decoder(compact_suite=not line.startswith(link.SOM)).feed(line)
    if not isinstance(message, LinkMessage | CompactMessage):
        raise ValueError(f"not a message: {message}")
    return message


def cause_of(line: bytes) -> bytes:
    """What an ERR calls this message."""
    message = decode(line)
    if isinstance(message, LinkMessage):
        return message.tag
    return compact.error_cause(message.start, message.octets)


def with_bit_7(text: bytes, rule: str) -> bytes:
    """An ASCII frame with bit 7 `clear`, `set`, or as `even` or `odd` parity."""
    when_even, when_odd = {"clear": (0, 0), "set": (1, 1), "even": (0, 1), "odd": (1, 0)}[rule]
    return bytes(c | (when_odd if c.bit_count() % 2 else when_even) << 7 for c in text)
