"""How a case can end."""

from dataclasses import dataclass
from enum import StrEnum

from .config import Cell

_SHOWN_OCTETS = 640


def hex_of(octets: bytes) -> str:
    more = len(octets) - _SHOWN_OCTETS
    shown = octets[:_SHOWN_OCTETS].hex(" ") or "nothing"
    return f"{shown} and {more} more octets" if more > 0 else shown


def printable(text: str) -> str:
    """Text from a module, made safe for a terminal and for XML."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


class CaseError(Exception):
    """The module did wrong, and no accident of timing can excuse it."""

    def __init__(self, summary: str, expected: str) -> None:
        super().__init__(summary)
        self.expected = expected


class RetryableError(CaseError):
    """Something did not come. A stalled host looks the same, so the case is tried again."""


class SkipError(Exception):
    """The rig cannot do this to the module."""


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Evidence:
    sent: str
    expected: str
    seen: str
    transcript: str

    def __str__(self) -> str:
        parts = {"Sent": self.sent, "Expected": self.expected, "Seen": self.seen}
        return "\n".join(
            f"{name + ':':10}" + text.replace("\n", "\n" + " " * 10) for name, text in parts.items()
        )


@dataclass(frozen=True)
class Result:
    """`note` says why a case failed or was skipped, or what a passed one had to try again."""

    cell: Cell
    case: str
    verdict: Verdict
    note: str
    duration_s: float
    evidence: Evidence | None = None
