"""Every security check that a module makes, one to a method.

Each returns True to let the message through. A subclass of `Module` switches exactly one off by
overriding it to return True.
"""

import hmac

from .alarms import REPORT_OCTETS
from .bodies import DATA_SESSION, Ack, Beg, Cls, Err, Opn
from .clock import Arrival, PeerClock
from .data import MAX_PAYLOAD_OCTETS
from .fragments import Fragment, Part
from .header import STATIC_SESSION, TYPE_OCTETS, Header, MessageType
from .limits import RateLimit
from .outcomes import Accepted
from .peer import Peer, SentOpn
from .scada import is_broadcast, is_frame
from .session import Session
from .settings import BROADCAST_ADDRESS, MIN_LIFETIME_S, NS_PER_MS, TAG_OCTETS, Settings, Suite


class Checks:
    settings: Settings

    # Header

    def type_is_known(self, header: Header) -> bool:
        """Covers the version and the alert bit."""
        if header.type_octet == MessageType.QUEUED_DTA:
            return self.settings.queue_times
        return header.type_octet in TYPE_OCTETS

    def queue_time_is_not_zero(self, header: Header) -> bool:
        return header.queue_ms != 0

    def session_kind_is_right(self, header: Header) -> bool:
        return header.is_data == (header.session_id != STATIC_SESSION)

    def destination_is_right(self, destination: int, *, may_be_broadcast: bool) -> bool:
        if destination == BROADCAST_ADDRESS:
            return may_be_broadcast
        return destination == self.settings.address

    # Control messages

    def control_tag_is_right(self, tag: bytes, expected: bytes) -> bool:
        return hmac.compare_digest(tag, expected)

    def lifetime_is_long_enough(self, lifetime_s: int) -> bool:
        return lifetime_s >= MIN_LIFETIME_S

    def suite_matches(self, opn: Opn) -> bool:
        own = (DATA_SESSION, self.settings.suite, self.settings.data_tag_octets)
        return (opn.kind, opn.suite, opn.tag_octets) == own

    def protocol_matches(self, opn: Opn) -> bool:
        return opn.protocol == self.settings.protocol

    def opn_is_new(self, peer: Peer, nonce: bytes) -> bool:
        return nonce not in peer.answered_nonces

    def rate_allows(self, limit: RateLimit, now_ns: int) -> bool:
        return limit.take(now_ns)

    def ack_names_opn(self, ack: Ack, sent: SentOpn) -> bool:
        return ack.opn_nonce == sent.nonce

    def beg_names_offer(self, beg: Beg, offer: Session) -> bool:
        return (beg.opn_nonce, beg.ack_nonce) == (offer.opn_nonce, offer.ack_nonce)

    def cls_names_session(self, cls: Cls, session: Session) -> bool:
        return (cls.opn_nonce, cls.ack_nonce) == (session.opn_nonce, session.ack_nonce)

    def err_names_recent_data(self, err: Err, session: Session, now_ns: int) -> bool:
        # The ERR for a short form has no session id, so in the compact suites the cause decides.
        compact = self.settings.compact
        names_session = compact or err.session_id == session.session_id
        # A compact cause lasts 40 s less `max_delay / 2`, so it is judged as that much older.
        judged_ns = now_ns + self.settings.max_delay_ns // 2
        return names_session and session.sent_lately(err.cause, judged_ns, compact=compact)

    def is_not_too_slow(self, clock: PeerClock, timestamp_ms: int, arrival: Arrival) -> bool:
        limit_ns = self.settings.max_delay_ns // 2 + clock.drift_ns(arrival.now_ns)
        return clock.delay_ns(timestamp_ms, arrival) <= limit_ns

    # Fragments

    def fragment_length_is_right(self, fragment: Fragment) -> bool:
        if fragment.part is Part.TOKEN and len(fragment.data) == REPORT_OCTETS:
            return self.settings.alarms
        exact = {Part.TOKEN: 0, Part.LAST: 2 + TAG_OCTETS}.get(fragment.part)
        return len(fragment.data) > 0 if exact is None else len(fragment.data) == exact

    def content_is_peers_control(self, header: Header, peer: Peer) -> bool:
        return not header.is_data and header.source == peer.address

    def fragments_tag_is_right(self, tag: bytes, expected: bytes) -> bool:
        return hmac.compare_digest(tag, expected)

    # Accepting a DTA

    def data_may_stand_in_for_beg(self, offer: Session) -> bool:
        return self.settings.suite is not Suite.UNKEYED and not offer.group_comes_in_beg

    def data_tag_is_right(self, tag: bytes, expected: bytes) -> bool:
        return hmac.compare_digest(tag, expected)

    def is_above_floor(self, session: Session, timestamp_ms: int) -> bool:
        return timestamp_ms > session.floor_ms

    def is_not_ahead(self, clock: PeerClock, timestamp_ms: int, now_ns: int) -> bool:
        limit_ns = self.settings.max_delay_ns + clock.drift_ns(now_ns)
        return clock.lead_ns(timestamp_ms, now_ns) <= limit_ns

    def is_not_late(self, clock: PeerClock, timestamp_ms: int, arrival: Arrival) -> bool:
        limit_ns = self.settings.max_delay_ns + clock.drift_ns(arrival.now_ns)
        return clock.delay_ns(timestamp_ms, arrival) <= limit_ns

    def payload_length_is_right(self, payload: bytes) -> bool:
        return 1 <= len(payload) <= MAX_PAYLOAD_OCTETS

    # Broadcast

    def broadcast_follows_handshake(self, session: Session, timestamp_ms: int) -> bool:
        return timestamp_ms > session.group_timestamp_ms

    def broadcast_is_not_ahead(self, clock: PeerClock, timestamp_ms: int, now_ns: int) -> bool:
        return clock.lead_ns(timestamp_ms, now_ns) <= NS_PER_MS + clock.drift_ns(now_ns)

    # Releasing a payload

    def is_still_fresh(self, accepted: Accepted, now_ns: int) -> bool:
        return now_ns <= accepted.release_by_ns

    def is_one_frame(self, frame: bytes) -> bool:
        return is_frame(self.settings.protocol, frame)

    def has_broadcast_address(self, frame: bytes) -> bool:
        return is_broadcast(self.settings.protocol, frame)
