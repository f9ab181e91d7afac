"""Finds the messages of both framings, and fragments, in a stream of line octets."""

import re

from . import compact, fragments, link
from .compact import CompactMessage, Form
from .fragments import Fragment
from .link import LinkMessage
from .outcomes import Reason, RefusalError, Refused
from .settings import TAG_OCTETS

Decoded = LinkMessage | CompactMessage | Fragment | Refused

_LINK_CODES = b"\xa1\x8c"
_COMPACT_CODES = b"\x9d\xd0-\xd8"
_FRAGMENT_CODES = bytes([fragments.NAMES_DESTINATION, fragments.NAMES_SOURCE])
# Every octet escaped, and SOT. Nothing longer can be a message, so nothing longer is kept.
_MAX_BETWEEN_OCTETS = 2 * (link.MAX_CONTENT_OCTETS + TAG_OCTETS) + len(link.SOT)


class Decoder:
    """No marker can occur inside a message, so the stream is cut first and unescaped afterwards."""

    def __init__(self, *, compact_suite: bool, takes_fragments: bool = False) -> None:
        codes = _LINK_CODES + _COMPACT_CODES * compact_suite + _FRAGMENT_CODES * takes_fragments
        self._markers = re.compile(b"\xfa[%b]" % codes)
        self._start: int | None = (
            None  # the second octet of the open message's or fragment's marker
        )
        self._between = bytearray()
        self._fields_arrived_ns: int | None = None
        self._held = b""

    @property
    def is_in_message(self) -> bool:
        return self._start is not None and self._start not in _FRAGMENT_CODES

    def feed(self, octets: bytes, now_ns: int = 0) -> list[Decoded]:
        """Everything that these octets, which all arrive at `now_ns`, bring to an end."""
        octets = self._held + octets
        found: list[Decoded] = []
        position = 0
        for marker in self._markers.finditer(octets):
            found += self._extend(octets[position : marker.start()], now_ns)
            found += self._on_marker(marker[0], now_ns)
            position = marker.end()
        rest = octets[position:]
        # A last FA may be the first half of a marker.
        self._held = b"\xfa" if rest.endswith(b"\xfa") else b""
        return found + self._extend(rest.removesuffix(self._held), now_ns)

    def _extend(self, octets: bytes, now_ns: int) -> list[Decoded]:
        if self._start is None:
            return []
        self._between += octets
        if not self.is_in_message:
            return self._end_fragment(self._start)
        if len(self._between) > _MAX_BETWEEN_OCTETS:
            self._start = None
            return [Refused(Reason.TOO_LONG)]
        if self._start != link.SOM[1] and self._fields_arrived_ns is None:
            arrived = link.undo_escapes(bytes(self._between[:8]))
            if len(arrived) >= Form.of(self._start).short_field_octets:
                self._fields_arrived_ns = now_ns
        return []

    def _end_fragment(self, start: int) -> list[Decoded]:
        """It has no end marker, so it ends once it has its length."""
        found: Decoded | None
        try:
            found = fragments.parse(start, bytes(self._between))
        except RefusalError as refusal:
            found = Refused(refusal.reason)
        if found is None:
            return []
        self._start = None
        return [found]

    def _on_marker(self, marker: bytes, now_ns: int) -> list[Decoded]:
        if self.is_in_message and marker[1] in _FRAGMENT_CODES:
            return self._extend(marker, now_ns)
        start, self._start = self._start, None
        if marker in (link.EOM, compact.ABANDON):
            return [] if start is None else [self._finish(start, marker, now_ns)]
        self._start, self._between, self._fields_arrived_ns = marker[1], bytearray(), None
        return [] if start is None else [Refused(Reason.INTERRUPTED)]

    def _finish(self, start: int, marker: bytes, now_ns: int) -> Decoded:
        if start in _FRAGMENT_CODES:
            return Refused(Reason.BAD_ESCAPE)
        if marker == compact.ABANDON:
            return Refused(Reason.BAD_ESCAPE if start == link.SOM[1] else Reason.ABANDONED)
        fields_ns = now_ns if self._fields_arrived_ns is None else self._fields_arrived_ns
        try:
            if start == link.SOM[1]:
                return link.parse(bytes(self._between))
            return compact.parse(start, bytes(self._between), fields_ns)
        except RefusalError as refusal:
            return Refused(refusal.reason)
