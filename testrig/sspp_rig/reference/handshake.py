"""The half of a module that opens, renews and closes sessions. See "Sessions"."""

from collections import deque
from collections.abc import Callable, Mapping
from functools import partial

from . import bodies, fragments, keys
from .alarms import BOOT_OCTETS, Counts
from .bodies import Ack, Beg, Cls, Err, ErrorCode, Feature, Opn
from .checks import Checks
from .clock import Arrival, PeerClock
from .control import crypt_control, seal_control
from .fragments import Fragment, Outgoing, Part
from .group import OwnGroup
from .header import NONCE_OCTETS, Header, MessageType, control_header, type_by_code
from .keys import Transcript
from .limits import RateLimit
from .link import MAX_CONTENT_OCTETS
from .message import Message
from .outcomes import Handled, Reason, RefusalError, require
from .peer import OPNS_AWAITED, DueAck, Peer, SentOpn
from .session import Session
from .settings import BROADCAST_ADDRESS, NS_PER_MS, NS_PER_S, GroupKind, RandomSource, Settings
from .tables import FieldTable, MasterTable

# Lengths on the line, without escapes or extensions: markers, header and tag, and the body.
_CONTROL_OVERHEAD_OCTETS = 6 + 20 + 10
_ERR_LINE_OCTETS = _CONTROL_OVERHEAD_OCTETS + 12
_ACK_LINE_OCTETS_BEFORE_SHARE = _CONTROL_OVERHEAD_OCTETS + 23

_ERR_BURST = 2
_ACK_BURST = 4
_RETRY_MARGIN_NS = NS_PER_S // 2
_MAX_RETRY_DOUBLINGS = 2


class Handshaker(Checks):
    def __init__(
        self,
        settings: Settings,
        peer_keys: Mapping[int, bytes],
        random: RandomSource,
        now_ns: int = 0,
    ) -> None:
        """`now_ns` is only the origin of the group clock, if this module sends broadcasts."""
        self.settings = settings
        self.random = random
        self.group = (
            OwnGroup(random, now_ns, settings.group_kind) if settings.group_sender else None
        )
        is_site = not any(map(settings.is_master_of, peer_keys))
        self.alarms = Counts(random(BOOT_OCTETS)) if settings.alarms and is_site else None
        ack_octets = _ACK_LINE_OCTETS_BEFORE_SHARE + bodies.share_octets(settings.suite)
        self._ack_time_ns = ack_octets * settings.char_ns
        # An OPN is a little shorter than an ACK.
        self._first_wait_ns = 2 * self._ack_time_ns + _RETRY_MARGIN_NS
        self._due_notices: deque[bytes] = deque()  # ERR and CLS, which carry no timestamp
        self.peers = {address: self._new_peer(address, key) for address, key in peer_keys.items()}

    def _new_peer(self, address: int, key: bytes) -> Peer:
        if not 0 < address < BROADCAST_ADDRESS or address == self.settings.address:
            raise ValueError(f"{address} cannot be a peer's address")
        if len(key) != 32:
            raise ValueError(f"the key for peer {address} must have 32 octets")
        return Peer(
            address,
            key,
            err_limit=RateLimit(_ERR_BURST, _ERR_LINE_OCTETS * self.settings.char_ns),
            ack_limit=RateLimit(_ACK_BURST, self._ack_time_ns),
            rekey_ack_limit=RateLimit(_ACK_BURST, self._ack_time_ns),
            table=MasterTable() if self.settings.is_master_of(address) else FieldTable(),
        )

    # What the caller asks for

    def open(self, address: int) -> None:
        """Have `poll` give OPNs until a new session with this peer is current."""
        self.peers[address].session_wanted = True

    def close(self, address: int) -> None:
        """End the sessions with this peer, and have `poll` give CLS for the current one."""
        peer = self.peers[address]
        if peer.current is not None:
            body = Cls(peer.current.opn_nonce, peer.current.ack_nonce).encode()
            self._due_notices.append(self._seal(peer, MessageType.CLS, body).line)
            peer.answered_nonces.clear()
        peer.end_sessions()
        peer.stop_opening()
        peer.awaits_new_group = False
        peer.offers.clear()
        peer.due_acks.clear()
        peer.outgoing = None

    def remove_peer(self, address: int) -> None:
        """Forget this peer. A sender of broadcasts renews its group."""
        del self.peers[address]
        self._renew_group()

    def replace_peer(self, address: int, key: bytes) -> None:
        """Put another module, with this key, in a peer's place. A sender renews its group."""
        replacement = self._new_peer(address, key)
        self.remove_peer(address)
        self.peers[address] = replacement

    def poll(self, now_ns: int) -> bytes:
        """One whole control message that is due, or nothing. It must start at `now_ns`."""
        if self._due_notices:
            return self._due_notices.popleft()
        for peer in self.peers.values():
            self._forget_expired(peer, now_ns)
            beg_may_wait = peer.is_being_sent(MessageType.BEG) and not peer.due_acks
            if peer.current is not None and peer.owes_beg and not beg_may_wait:
                return self._send_beg(peer, peer.current, now_ns)
            if peer.due_acks:
                return self._send_ack(peer, peer.due_acks.popleft(), now_ns)
        for peer in self.peers.values():
            if self._opn_is_due(peer, now_ns):
                return self._send_opn(peer, now_ns)
        return b""

    # Sending in fragments. The caller decides when each one goes.

    def open_in_fragments(self, address: int, now_ns: int) -> None:
        """Make one OPN, for `next_fragment` to give."""
        self._forget_expired(self.peers[address], now_ns)
        self._send_opn(self.peers[address], now_ns, in_fragments=True)

    def next_fragment(self, address: int, now_ns: int) -> bytes:
        """Of the message on its way to this peer, if there is one. It must start at `now_ns`."""
        peer = self.peers[address]
        if (outgoing := peer.outgoing) is None:
            return b""
        age = outgoing.age(now_ns)
        if outgoing.unsent and age <= fragments.MAX_AGE:
            return outgoing.unsent.popleft().line
        peer.outgoing = None
        if age > fragments.MAX_AGE:
            return b""
        data = fragments.last_data(peer.key, outgoing.header, outgoing.content, age)
        line = Fragment(*self._route(peer), Part.LAST, data).line
        outgoing.on_start(now_ns, line)
        return line

    def token(self, address: int) -> bytes:
        return Fragment(*self._route(self.peers[address]), Part.TOKEN).line

    def _route(self, peer: Peer) -> tuple[int, int]:
        return fragments.route(self.settings.line, self.settings.address, peer.address)

    def _dispatch(
        self,
        peer: Peer,
        message: Message,
        now_ns: int,
        in_fragments: bool,
        on_start: Callable[[int, bytes], None],
    ) -> bytes:
        """The whole message, or nothing if it goes in fragments."""
        if in_fragments:
            content = message.header.encode() + message.body
            unsent = deque(fragments.split(*self._route(peer), content))
            peer.outgoing = Outgoing(message.header, content, now_ns, unsent, on_start)
            return b""
        if message.header.type_octet != MessageType.ACK:
            peer.outgoing = None
        on_start(now_ns, message.line)
        return message.line

    # Control messages

    def _seal(self, peer: Peer, message_type: int, body: bytes, nonce: bytes = b"") -> Message:
        nonce = nonce or self.random(NONCE_OCTETS)
        header = control_header(message_type, peer.address, self.settings.address, nonce)
        return seal_control(peer.key, header, body)

    def _on_control(
        self, peer: Peer, header: Header, ciphertext: bytes, tag: bytes, arrival: Arrival
    ) -> Handled:
        """`tag` is right, and is the one that the message has when it is whole."""
        body = crypt_control(peer.key, header, ciphertext)
        message_type = MessageType(type_by_code(header.type_octet))
        match message_type:
            case MessageType.OPN:
                self._on_opn(peer, header.sequence, Opn.decode(body), tag, arrival)
            case MessageType.ACK:
                self._on_ack(peer, header.sequence, Ack.decode(body, self.settings.suite), arrival)
            case MessageType.BEG:
                self._on_beg(peer, Beg.decode(body), arrival)
            case MessageType.CLS:
                self._on_cls(peer, Cls.decode(body))
            case _:
                err = Err.decode(body)
                self._on_err(peer, err, arrival.now_ns)
                return Handled(peer.address, message_type, err.code)
        return Handled(peer.address, message_type)

    # Opening: the opener

    def _opn_is_due(self, peer: Peer, now_ns: int) -> bool:
        if not (peer.session_wanted or peer.awaits_new_group or self._rekey_is_due(peer, now_ns)):
            return False
        if peer.is_being_sent(MessageType.OPN):
            return False
        if len(peer.awaited) == OPNS_AWAITED and now_ns <= peer.awaited[0].timely_until_ns:
            return False
        return peer.next_opn_ns is None or now_ns >= peer.next_opn_ns

    def _send_opn(self, peer: Peer, now_ns: int, *, in_fragments: bool = False) -> bytes:
        private_key, share = self._new_share()
        features = self._features()
        if self.group is not None:
            features |= Feature.GROUP_IN_BEG
        opn = Opn(
            kind=bodies.DATA_SESSION,
            suite=self.settings.suite,
            tag_octets=self.settings.data_tag_octets,
            protocol=self.settings.protocol,
            session_id=peer.current.session_id if peer.current else 0,
            mark=peer.current.mark if peer.current else bodies.NO_MARK,
            lifetime_s=self.settings.lifetime_s,
            share=share,
            extensions=self._announce(features),
        )
        message = self._seal(peer, MessageType.OPN, opn.encode())
        on_start = partial(self._await_ack, peer, message.header.sequence, opn, private_key)
        return self._dispatch(peer, message, now_ns, in_fragments, on_start)

    def _await_ack(
        self, peer: Peer, nonce: bytes, opn: Opn, private_key: bytes, now_ns: int, line: bytes
    ) -> None:
        clock = PeerClock.after_sending(now_ns, len(line) * self.settings.char_ns)
        timely_until_ns = clock.epoch_ns + self._ack_time_ns + self.settings.max_delay_ns // 2
        peer.awaited.append(SentOpn(nonce, opn, private_key, clock, timely_until_ns))

        wait_ns = self._first_wait_ns << min(peer.unanswered_opns, _MAX_RETRY_DOUBLINGS)
        jitter_ns = wait_ns // 4 * self.random(1)[0] // 255
        peer.next_opn_ns = now_ns + wait_ns + jitter_ns
        peer.unanswered_opns += 1
        peer.opn_was_put_off = False

    def _on_ack(self, peer: Peer, nonce: bytes, ack: Ack, arrival: Arrival) -> None:
        require(ack.session_id != 0, Reason.BAD_BODY)
        require(self.lifetime_is_long_enough(ack.lifetime_s), Reason.BAD_BODY)
        sent = next((s for s in reversed(peer.awaited) if self.ack_names_opn(ack, s)), None)
        if sent is None:
            raise RefusalError(Reason.NAMES_NOTHING)
        timestamp_ms = ack.timestamp_ms + (arrival.age_ms or 0)
        require(self.is_not_too_slow(sent.peer_clock, timestamp_ms, arrival), Reason.TOO_SLOW)
        split = b""
        if self.settings.compact:
            psk = keys.pre_shared_key(peer.key, self.settings.address, peer.address)
            shared_secret = keys.x25519(sent.private_key, ack.share)
            split = keys.noise_split(psk, sent.body.share, ack.share, shared_secret)

        session = self._new_session(
            peer, (sent.nonce, nonce), sent.body, ack, split, arrival.now_ns, sent.peer_clock
        )
        if arrival.in_fragments:  # the peer has been counting since the end of the OPN
            session.head_start_ns = arrival.now_ns - sent.peer_clock.epoch_ns
        session.peer_clock.correct(timestamp_ms, arrival)
        self._take_group(session, ack.extensions, timestamp_ms)
        session.beg_is_due = True
        old = peer.current
        peer.make_current(session, old if old and old.session_id != ack.session_id else None)
        if arrival.in_fragments:
            self._send_beg(peer, session, arrival.now_ns, in_fragments=True)

    def _send_beg(
        self, peer: Peer, session: Session, now_ns: int, *, in_fragments: bool = False
    ) -> bytes:
        def on_start(started_ns: int, _line: bytes) -> None:
            session.beg_is_due = peer.awaits_new_group = False
            self._note_group_given(peer, session, started_ns)

        timestamp_ms = session.clock_ms(now_ns)
        extensions = self._give_group(peer, session.epoch_ns, session.group_mask)
        beg = Beg(session.opn_nonce, session.ack_nonce, timestamp_ms, extensions)
        message = self._seal(peer, MessageType.BEG, beg.encode())
        return self._dispatch(peer, message, now_ns, in_fragments, on_start)

    # Opening: the answerer

    def _on_opn(self, peer: Peer, nonce: bytes, opn: Opn, tag: bytes, arrival: Arrival) -> None:
        now_ns = arrival.now_ns
        require(self.lifetime_is_long_enough(opn.lifetime_s), Reason.BAD_BODY)
        if not self.suite_matches(opn):
            self._queue_err(peer, Err(ErrorCode.WRONG_SUITE, 0, tag), now_ns)
            raise RefusalError(Reason.WRONG_SUITE)
        if not self.protocol_matches(opn):
            self._queue_err(peer, Err(ErrorCode.WRONG_PROTOCOL, 0, tag), now_ns)
            raise RefusalError(Reason.WRONG_PROTOCOL)
        require(self.opn_is_new(peer, nonce), Reason.REPEATED_OPN)
        rekey = any((s.session_id, s.mark) == (opn.session_id, opn.mark) for s in peer.sessions())
        require(not self._own_opn_goes_first(peer, opn, rekey, now_ns), Reason.CROSSED_OPN)

        private_key, share = self._new_share()
        split = b""
        if self.settings.compact:
            psk = keys.pre_shared_key(peer.key, peer.address, self.settings.address)
            split = keys.noise_split(psk, opn.share, share, keys.x25519(private_key, opn.share))
        # The last check, since it spends something and an OPN that gets no ACK must have no effect.
        limit = peer.rekey_ack_limit if rekey else peer.ack_limit
        require(self.rate_allows(limit, now_ns), Reason.RATE_LIMITED)

        peer.answered_nonces.append(nonce)
        due = DueAck(nonce, opn, now_ns, rekey, share, split)
        if rekey and not arrival.in_fragments and peer.is_being_sent(MessageType.ACK):
            peer.outgoing = None
        # Any other may be a recording, and so replaces nothing.
        has_room = rekey or peer.outgoing is None
        if arrival.in_fragments and has_room and not peer.owes_beg:
            self._send_ack(peer, due, now_ns, in_fragments=True)
        else:
            peer.due_acks.append(due)
        self._give_way(peer, rekey, now_ns)

    def _send_ack(
        self, peer: Peer, due: DueAck, now_ns: int, *, in_fragments: bool = False
    ) -> bytes:
        session_id = self._pick_session_id(peer, due.opn)
        if in_fragments:
            peer.last_offered_id = session_id
        nonce = self.random(NONCE_OCTETS)
        timestamp_ms = (now_ns - due.received_ns) // NS_PER_MS
        features = bodies.find_features(due.opn.extensions) & self._features()
        if self.settings.delta and due.rekey:
            features |= Feature.KEEPS_TABLES
        mask = keys.group_mask(due.opn_nonce, nonce, due.split)
        extensions = self._announce(features)
        if not peer.awaits_new_group:
            extensions += self._give_group(peer, due.received_ns, mask)
        lifetime_s = min(due.opn.lifetime_s, self.settings.lifetime_s)
        ack = Ack(due.opn_nonce, timestamp_ms, session_id, lifetime_s, due.share, extensions)
        message = self._seal(peer, MessageType.ACK, ack.encode(), nonce)
        on_start = partial(self._offer_session, peer, due, nonce, ack)
        return self._dispatch(peer, message, now_ns, in_fragments, on_start)

    def _offer_session(
        self, peer: Peer, due: DueAck, nonce: bytes, ack: Ack, now_ns: int, line: bytes
    ) -> None:
        clock = PeerClock.after_sending(now_ns, len(line) * self.settings.char_ns)
        session = self._new_session(
            peer, (due.opn_nonce, nonce), due.opn, ack, due.split, due.received_ns, clock
        )
        session.offered_to_rekey = due.rekey
        session.group_comes_in_beg = Feature.GROUP_IN_BEG in bodies.find_features(
            due.opn.extensions
        )
        peer.offer(session)
        self._note_group_given(peer, session, now_ns)

    def _pick_session_id(self, peer: Peer, opn: Opn) -> int:
        taken = {0, opn.session_id, *(session.session_id for session in peer.sessions())}
        if peer.is_being_sent(MessageType.ACK):
            taken.add(peer.last_offered_id)
        free = [session_id for session_id in range(256) if session_id not in taken]
        # A short form shows only the lowest bit, which must tell the new session from the old.
        old_id = opn.session_id or (peer.current.session_id if peer.current else 0)
        if self.settings.compact and old_id:
            free = [session_id for session_id in free if (session_id ^ old_id) & 1]
        drawn = self.random(1)[0]
        return drawn if drawn in free else free[drawn % len(free)]

    def _on_beg(self, peer: Peer, beg: Beg, arrival: Arrival) -> None:
        offer = next((o for o in reversed(peer.offers) if self.beg_names_offer(beg, o)), None)
        if offer is None:
            raise RefusalError(Reason.NAMES_NOTHING)
        timestamp_ms = beg.timestamp_ms + (arrival.age_ms or 0)
        if not self.is_not_too_slow(offer.peer_clock, timestamp_ms, arrival):
            peer.offers.remove(offer)
            raise RefusalError(Reason.TOO_SLOW)
        offer.peer_clock.correct(timestamp_ms, arrival)
        self._take_group(offer, beg.extensions, timestamp_ms)
        peer.make_current(offer, previous=None)

    # Opening: if two OPNs cross

    def _own_opn_goes_first(self, peer: Peer, opn: Opn, rekey: bool, now_ns: int) -> bool:
        """The lower address does not answer a peer that may be refusing to give way."""
        lower = self.settings.address < peer.address
        waiting = any(now_ns <= sent.timely_until_ns for sent in peer.awaited)
        return lower and waiting and opn.session_id != 0 and not rekey

    def _give_way(self, peer: Peer, rekey: bool, now_ns: int) -> None:
        """Leave room for the handshake that we are answering."""
        current = peer.current
        healthy = current is not None and current.is_alive(now_ns) and not current.reported_lost
        if self.settings.address > peer.address and (rekey or not healthy):
            peer.awaited.clear()
        if not peer.opn_was_put_off:  # only once, or recordings could put it off for ever
            peer.opn_was_put_off = True
            until_ns = now_ns + 2 * self._first_wait_ns
            peer.next_opn_ns = max(peer.next_opn_ns or until_ns, until_ns)

    # Opening: both ends

    def _features(self) -> Feature:
        """Those that this module has, of the ones that need both ends."""
        return Feature(
            Feature.NUMBERED * self.settings.numbered
            | Feature.QUEUE_TIMES * self.settings.queue_times
            | Feature.FRAGMENTS * self.settings.fragments
            | Feature.ALARMS * self.settings.alarms
        )

    def _announce(self, features: Feature) -> bytes:
        """Extension 1 for an OPN or ACK, and from a site extension 5."""
        extensions = bodies.features_extension(features)
        if self.alarms and Feature.ALARMS in features:
            extensions += bodies.alarms_extension(self.alarms)
        return extensions

    def _new_share(self) -> tuple[bytes, bytes]:
        """A private key, empty outside the compact suites, and the share to send."""
        if not self.settings.compact:
            return b"", self.random(16)
        private_key = self.random(32)
        return private_key, keys.public_share(private_key)

    def _new_session(
        self,
        peer: Peer,
        nonces: tuple[bytes, bytes],
        opn: Opn,
        ack: Ack,
        split: bytes,
        epoch_ns: int,
        peer_clock: PeerClock,
    ) -> Session:
        suite, own = self.settings.suite, self.settings.address
        transcript = Transcript(*nonces, opn.encode(), ack.encode(), split)
        features = bodies.find_features(opn.extensions) & bodies.find_features(ack.extensions)
        # A master sends no extension 5, so the one that there may be is the site's.
        counts = bodies.find_alarms(opn.extensions) or bodies.find_alarms(ack.extensions)
        takes_counts = Feature.ALARMS in features and self.settings.is_master_of(peer.address)
        return Session(
            session_id=ack.session_id,
            opn_nonce=transcript.opn_nonce,
            ack_nonce=transcript.ack_nonce,
            send_keys=keys.session_keys(suite, transcript, own, peer.address),
            receive_keys=keys.session_keys(suite, transcript, peer.address, own),
            group_mask=keys.group_mask(*nonces, split),
            epoch_ns=epoch_ns,
            lifetime_ns=min(ack.lifetime_s, self.settings.lifetime_s) * NS_PER_S,
            peer_clock=peer_clock,
            numbered=Feature.NUMBERED in features,
            queue_times=Feature.QUEUE_TIMES in features,
            fragments=Feature.FRAGMENTS in features,
            keeps_table=Feature.KEEPS_TABLES in bodies.find_features(ack.extensions),
            alarms=Feature.ALARMS in features,
            site_counts=counts if takes_counts else None,
        )

    def _give_group(self, peer: Peer, epoch_ns: int, mask: bytes) -> bytes:
        """Extension 2, 3 or 4 for an ACK or BEG, if this module is a sender."""
        group = self.group.for_session(epoch_ns, peer.address, peer.key) if self.group else None
        return bodies.group_extension(group.masked(mask)) if group else b""

    def _note_group_given(self, peer: Peer, session: Session, now_ns: int) -> None:
        """Broadcasts must follow the start of the ACK or BEG that brings their group."""
        if self.group is not None:
            time_ms = self.group.clock_ms(session.epoch_ns) + session.clock_ms(now_ns)
            peer.sent_group_ms = max(peer.sent_group_ms, time_ms)

    def _take_group(self, session: Session, extensions: bytes, timestamp_ms: int) -> None:
        """Keep the group of an ACK or BEG with this timestamp, unless this module is a sender."""
        group = bodies.find_group(extensions)
        if group is None or self.group is not None:
            return
        if group.kind is not GroupKind.SHARED or not self.settings.requires_proof:
            session.join(group, timestamp_ms)

    # Renewing, closing and recovering

    def _renew_group(self) -> None:
        if self.group is None:
            return
        self.group.renew()
        for peer in self.peers.values():
            # An offer counts, since its ACK carried the old group.
            peer.awaits_new_group |= bool(peer.sessions())
            peer.outgoing = None

    def _forget_expired(self, peer: Peer, now_ns: int) -> None:
        grace_ns = self.settings.max_delay_ns + MAX_CONTENT_OCTETS * self.settings.char_ns
        peer.forget_expired(now_ns, grace_ns)

    def _rekey_is_due(self, peer: Peer, now_ns: int) -> bool:
        if peer.current is None:
            return False
        percent = 80 if self.settings.address < peer.address else 90
        return peer.current.age_ns(now_ns) >= peer.current.lifetime_ns * percent // 100

    def _on_cls(self, peer: Peer, cls: Cls) -> None:
        named = peer.current is not None and self.cls_names_session(cls, peer.current)
        require(named, Reason.NAMES_NOTHING)
        peer.end_sessions()

    def _queue_err(self, peer: Peer, err: Err, now_ns: int) -> None:
        if self.rate_allows(peer.err_limit, now_ns):
            self._due_notices.append(self._seal(peer, MessageType.ERR, err.encode()).line)

    def _on_err(self, peer: Peer, err: Err, now_ns: int) -> None:
        require(err.code in set(ErrorCode), Reason.BAD_BODY)
        if err.code != ErrorCode.UNKNOWN_SESSION:
            return
        session = peer.previous if peer.owes_beg else peer.current
        if session is None:
            raise RefusalError(Reason.NAMES_NOTHING)
        require(self.err_names_recent_data(err, session, now_ns), Reason.NAMES_NOTHING)
        if session is peer.previous:  # BEG is then all that is needed
            peer.previous = None
            return
        session.sent.clear()  # only once for what has been sent so far
        session.reported_lost = peer.session_wanted = True
        peer.table.on_session_lost()
