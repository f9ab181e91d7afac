"""One session with a peer. See "Sessions"."""

from collections import deque
from dataclasses import dataclass, field

from .alarms import Counts
from .bodies import Group
from .clock import PeerClock
from .keys import Keys
from .settings import NS_PER_MS, NS_PER_S

_CAUSES_KEPT = 32
_COMPACT_CAUSE_LIFE_NS = 40 * NS_PER_S


@dataclass(frozen=True)
class SentData:
    """A DTA from a group's sender, which later timestamps must follow. By default, none."""

    group_ms: int = 0  # its timestamp, on the group clock
    start_ns: int | None = None  # which a numbered timestamp does not show


@dataclass(eq=False)
class Session:
    session_id: int
    opn_nonce: bytes
    ack_nonce: bytes
    send_keys: Keys
    receive_keys: Keys
    group_mask: bytes = field(repr=False)
    epoch_ns: int
    lifetime_ns: int
    peer_clock: PeerClock
    numbered: bool
    queue_times: bool
    fragments: bool
    keeps_table: bool
    alarms: bool
    site_counts: Counts | None  # from its handshake: only at the master, and if it has alarms

    # While it is being opened
    offered_to_rekey: bool = False
    group_comes_in_beg: bool = False
    beg_is_due: bool = False

    # Sending
    head_start_ns: int = 0  # how long before the epoch its lifetime began
    last_timestamp_ms: int = 0
    sent: deque[tuple[bytes, int]] = field(default_factory=deque)  # each DTA's cause, and when
    earlier_data: SentData = field(default_factory=SentData)  # the last on an earlier session
    reported_lost: bool = False  # an ERR 1 has named it

    # Receiving
    floor_ms: int = 0
    last_request_ms: int = 0
    group: Group | None = field(default=None, repr=False)
    group_timestamp_ms: int = 0  # of the ACK or BEG that brought the group

    @property
    def mark(self) -> bytes:
        return self.ack_nonce[:4]

    def clock_ms(self, now_ns: int) -> int:
        return (now_ns - self.epoch_ns) // NS_PER_MS

    def age_ns(self, now_ns: int) -> int:
        return now_ns - self.epoch_ns + self.head_start_ns

    def is_alive(self, now_ns: int) -> bool:
        """Whether a DTA may still start on it."""
        return self.age_ns(now_ns) < self.lifetime_ns

    def is_kept(self, now_ns: int, grace_ns: int) -> bool:
        """Whether a DTA may still arrive on it."""
        return now_ns - self.epoch_ns < self.lifetime_ns + grace_ns

    def remember(self, cause: bytes, now_ns: int, *, compact: bool) -> None:
        self.sent.append((cause, now_ns))
        if compact:
            while now_ns - self.sent[0][1] > _COMPACT_CAUSE_LIFE_NS:
                self.sent.popleft()
        elif len(self.sent) > _CAUSES_KEPT:
            self.sent.popleft()

    def sent_lately(self, cause: bytes, now_ns: int, *, compact: bool) -> bool:
        return any(
            sent == cause and (not compact or now_ns - sent_ns <= _COMPACT_CAUSE_LIFE_NS)
            for sent, sent_ns in self.sent
        )

    def join(self, group: Group, timestamp_ms: int) -> None:
        """Keep the group that an ACK or BEG with this timestamp brought."""
        self.group, self.group_timestamp_ms = group.masked(self.group_mask), timestamp_ms
