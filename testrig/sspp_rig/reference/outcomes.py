"""What a module can make of one message."""

from dataclasses import dataclass
from enum import Enum, auto


class Reason(Enum):
    # Framing
    INTERRUPTED = auto()
    ABANDONED = auto()
    BAD_ESCAPE = auto()
    BAD_TAG_LENGTH = auto()
    TOO_LONG = auto()
    TOO_SHORT = auto()
    WRONG_FRAMING = auto()
    # Fragments
    BAD_FRAGMENT_LENGTH = auto()
    NO_FIRST_FRAGMENT = auto()
    FOREIGN_CONTENT = auto()
    # Header
    UNKNOWN_TYPE = auto()
    ZERO_QUEUE_TIME = auto()
    WRONG_SESSION_KIND = auto()
    WRONG_DESTINATION = auto()
    UNKNOWN_SOURCE = auto()
    # Control messages and DTAs
    BAD_TAG = auto()
    # Control messages
    BAD_BODY = auto()
    WRONG_SUITE = auto()
    WRONG_PROTOCOL = auto()
    WEAK_SHARE = auto()
    REPEATED_OPN = auto()
    CROSSED_OPN = auto()
    RATE_LIMITED = auto()
    NAMES_NOTHING = auto()  # an ACK, BEG, CLS or ERR 1 about nothing that the module holds
    TOO_SLOW = auto()
    # DTAs
    UNKNOWN_SESSION = auto()
    UNKNOWN_GROUP = auto()
    REPLAYED = auto()
    AHEAD = auto()
    LATE = auto()
    BAD_PADDING = auto()
    BAD_PAYLOAD_LENGTH = auto()
    # Releasing an accepted payload
    BAD_FRAME = auto()
    NOT_A_BROADCAST = auto()


class RefusalError(Exception):
    """Raised by the step that drops a message."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.name)
        self.reason = reason


def require(condition: bool, otherwise: Reason) -> None:
    if not condition:
        raise RefusalError(otherwise)


@dataclass(frozen=True)
class Accepted:
    """A DTA that passed every step. In the compact suites the payload is still packed."""

    peer: int
    payload: bytes
    number: int | None
    timestamp_ms: int
    broadcast: bool
    release_by_ns: int
    queue_ms: int | None
    body: bytes  # in the clear. Only in `compact-delta` is it not the payload


@dataclass(frozen=True)
class Handled:
    """A control message that was acted on. A kept fragment, token or report has no type."""

    peer: int
    message_type: int | None
    error_code: int | None = None


@dataclass(frozen=True)
class Refused:
    reason: Reason


Outcome = Accepted | Handled | Refused
