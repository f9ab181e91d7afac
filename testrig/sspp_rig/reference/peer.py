"""All that a module holds for one peer, and how sessions succeed each other. See "Sessions"."""

from collections import deque
from dataclasses import dataclass, field

from .alarms import Counts, Kind, Learned, after_handshake
from .bodies import Opn
from .clock import PeerClock
from .fragments import Outgoing
from .header import MessageType
from .limits import RateLimit
from .session import SentData, Session
from .tables import Table

OPNS_AWAITED = 4
_OFFERS_OF_EACH_KIND = 4
_OPNS_REMEMBERED = 32


@dataclass(frozen=True, repr=False)
class SentOpn:
    """An OPN of ours that waits for its ACK."""

    nonce: bytes
    body: Opn
    private_key: bytes
    peer_clock: PeerClock
    timely_until_ns: int


@dataclass(frozen=True, repr=False)
class DueAck:
    """An OPN of the peer's whose ACK waits for the line."""

    opn_nonce: bytes
    opn: Opn
    received_ns: int
    rekey: bool
    share: bytes
    split: bytes


@dataclass(eq=False)
class Peer:
    address: int
    key: bytes = field(repr=False)
    err_limit: RateLimit
    ack_limit: RateLimit
    rekey_ack_limit: RateLimit
    table: Table

    current: Session | None = None
    previous: Session | None = None
    offers: list[Session] = field(default_factory=list)

    # As opener
    session_wanted: bool = False
    awaited: deque[SentOpn] = field(default_factory=lambda: deque(maxlen=OPNS_AWAITED))
    unanswered_opns: int = 0
    next_opn_ns: int | None = None
    opn_was_put_off: bool = False

    # As answerer
    last_offered_id: int = 0  # in an ACK in fragments, whose session is not yet among the offers
    due_acks: deque[DueAck] = field(default_factory=deque)
    answered_nonces: deque[bytes] = field(default_factory=lambda: deque(maxlen=_OPNS_REMEMBERED))

    # The message in fragments that is on its way in each direction
    outgoing: Outgoing | None = None
    unfinished: bytes = b""

    # Our group was renewed, and no BEG has yet taken the new one to this peer
    awaits_new_group: bool = False

    # Alarms: as its master, what we hold and have learnt; as its site, what we last reported
    held_counts: Counts | None = None
    learned: list[Learned] = field(default_factory=list)
    reported: dict[Kind, int] = field(default_factory=dict)

    # Signs that the two ends have parted
    wrong_short_tags: int = 0
    untimely_messages: int = 0

    # The last time used on a group clock: the peer's, as its member, or ours, as the sender
    noted_secret: bytes = field(default=b"", repr=False)
    noted_group_ms: int = 0
    sent_group_ms: int = 0
    last_data: SentData = field(default_factory=SentData)

    def open_sessions(self) -> list[Session]:
        return [session for session in (self.current, self.previous) if session is not None]

    def sessions(self) -> list[Session]:
        return self.open_sessions() + self.offers

    @property
    def owes_beg(self) -> bool:
        return self.current is not None and self.current.beg_is_due

    def is_being_sent(self, message_type: int) -> bool:
        return self.outgoing is not None and self.outgoing.header.type_octet == message_type

    def sending_session(self) -> Session | None:
        """While BEG goes in fragments, DTAs go on the previous session."""
        if not self.owes_beg:
            return self.current
        return self.previous if self.is_being_sent(MessageType.BEG) else None

    def offer(self, session: Session) -> None:
        # Each kind has its own places, so that recordings cannot push out the offer to a rekey.
        same_kind = [s for s in self.offers if s.offered_to_rekey == session.offered_to_rekey]
        if len(same_kind) >= _OFFERS_OF_EACH_KIND:
            self.offers.remove(same_kind[0])
        self.offers.append(session)

    def make_current(self, session: Session, previous: Session | None) -> None:
        if not session.keeps_table:
            self.table = type(self.table)()
        self.current, self.previous = session, previous
        if session.site_counts:
            self.held_counts, learned = after_handshake(self.held_counts, session.site_counts)
            self.learned += learned
        session.earlier_data = self.last_data
        self.offers.clear()
        self.due_acks.clear()
        self.outgoing = None
        self.stop_opening()
        self.ack_limit.refill()
        self.rekey_ack_limit.refill()
        self.wrong_short_tags = self.untimely_messages = 0
        self._raise_floor_to_noted_time()

    def stop_opening(self) -> None:
        self.awaited.clear()
        self.session_wanted = self.opn_was_put_off = False
        self.unanswered_opns = 0
        self.next_opn_ns = None

    def end_sessions(self) -> None:
        self.current = self.previous = None

    def give_up_beg(self) -> None:
        """One that goes in fragments. If its session is still current, it is then due whole."""
        if self.is_being_sent(MessageType.BEG):
            self.outgoing = None

    def forget_expired(self, now_ns: int, grace_ns: int) -> None:
        if self.current is not None and not self.current.is_kept(now_ns, grace_ns):
            self.current = None
        if self.previous is not None and not self.previous.is_kept(now_ns, grace_ns):
            self.previous = None
        self.offers = [offer for offer in self.offers if offer.is_kept(now_ns, grace_ns)]

    def on_accepted(self, session: Session) -> None:
        """What follows from accepting a DTA or a broadcast on this session."""
        if session in self.offers:
            self.make_current(session, previous=None)
        elif session is self.current:
            self.previous = None
        if session.group is not None:
            time_ms = session.group.epoch_ms + session.floor_ms
            if session.group.secret == self.noted_secret:
                time_ms = max(time_ms, self.noted_group_ms)
            self.noted_secret, self.noted_group_ms = session.group.secret, time_ms
            self._raise_floor_to_noted_time()

    def _raise_floor_to_noted_time(self) -> None:
        """Without this a broadcast could be accepted once on each session that has its group."""
        session = self.current
        if session and session.group and session.group.secret == self.noted_secret:
            session.floor_ms = max(session.floor_ms, self.noted_group_ms - session.group.epoch_ms)
