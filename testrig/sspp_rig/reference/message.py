"""A sealed message, in either framing."""

from dataclasses import dataclass, replace
from typing import Any

from . import compact, link
from .compact import Form
from .header import Header


@dataclass(frozen=True)
class Message:
    """In parts, so that a test can change one after the tag was made."""

    header: Header
    body: bytes
    tag: bytes
    compact_form: Form | None = None

    @property
    def line(self) -> bytes:
        if self.compact_form is None:
            return link.frame(self.header.encode() + self.body, self.tag)
        start, fields = compact.shorten(self.header, self.compact_form)
        return compact.frame(start, fields + self.body + self.tag)

    @property
    def cause(self) -> bytes:
        """What an ERR would name it by."""
        if self.compact_form is None:
            return self.tag
        start, fields = compact.shorten(self.header, self.compact_form)
        return compact.error_cause(start, fields + self.body + self.tag)

    def with_header(self, **changes: Any) -> "Message":
        return replace(self, header=replace(self.header, **changes))
