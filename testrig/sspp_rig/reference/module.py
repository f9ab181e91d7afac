"""A whole module with no I/O and no clock: `Handshaker`, and the DTAs on its sessions.

See "Accepting a DTA", "Queue time", "Broadcast", "Restoring the header", "The tag", "Fragments" and
"Alarm reports". Nothing is ever released early.
"""

import hmac
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from . import compact, fragments, packing
from .alarms import COUNT_OCTETS, KIND_OF_REFUSAL, Kind, report_data
from .bodies import Err, ErrorCode, Group
from .clock import NUMBERED_LAG_MS, Arrival
from .compact import CompactMessage, Form
from .control import control_tag
from .data import (
    MAX_PAYLOAD_OCTETS,
    data_tag,
    decrypt_body,
    encrypt_payload,
    frame_with_proof,
    seal_data,
    whiten,
)
from .decoder import Decoded, Decoder
from .delta import NAME_OCTETS
from .fragments import Fragment, Part
from .group import session_time_ms
from .handshake import Handshaker
from .header import Header, MessageType, data_header, split_header
from .keys import Keys, broadcast_keys
from .link import LinkMessage
from .message import Message
from .outcomes import Accepted, Handled, Outcome, Reason, RefusalError, Refused, require
from .peer import Peer
from .proof import proof_text, signature_is_right, site_tag, split_proof, tag_in_slot
from .session import SentData, Session
from .settings import (
    BROADCAST_ADDRESS,
    NS_PER_MS,
    GroupKind,
    Line,
    PayloadProtocol,
    RandomSource,
    Settings,
)
from .tables import Purpose

_WRONG_SHORT_TAGS_BEFORE_ERR = 3
_UNTIMELY_MESSAGES_BEFORE_OPN = 2
_MARKER_OCTETS = 6


class NoSessionError(Exception):
    """There is no session to send on: call `open`, and carry what `poll` gives."""


class Module(Handshaker):
    def __init__(
        self,
        settings: Settings,
        peer_keys: Mapping[int, bytes],
        random: RandomSource,
        now_ns: int = 0,
    ) -> None:
        super().__init__(settings, peer_keys, random, now_ns)
        self.decoder = Decoder(compact_suite=settings.compact, takes_fragments=settings.fragments)

    # Between frames and payloads

    def pack(self, frame: bytes) -> bytes:
        """The payload that carries a SCADA frame in this module's suite."""
        return packing.pack(self.settings.protocol, frame) if self.settings.packs else frame

    def release(self, accepted: Accepted, now_ns: int) -> bytes | Refused:
        """The SCADA frame in an accepted payload, if it may go to the device at `now_ns`."""
        try:
            require(self.is_still_fresh(accepted, now_ns), Reason.LATE)
            frame = accepted.payload
            if self.settings.packs:
                frame = packing.unpack(self.settings.protocol, frame)
            else:
                require(self.is_one_frame(frame), Reason.BAD_FRAME)
            if accepted.broadcast:
                require(self.has_broadcast_address(frame), Reason.NOT_A_BROADCAST)
        except RefusalError as refusal:
            return Refused(refusal.reason)
        return frame

    # Sending

    def can_send(self, address: int, now_ns: int) -> bool:
        session = self.peers[address].sending_session()
        return session is not None and session.is_alive(now_ns)

    def usual_purpose(self, address: int) -> Purpose | None:
        """For a caller that does not look into its frames."""
        if self.settings.protocol is PayloadProtocol.TRANSPARENT:
            return None
        return Purpose.POLL if self.settings.is_master_of(address) else Purpose.REPLY

    def send(self, address: int, payload: bytes, now_ns: int, **options: Any) -> bytes:
        """What `make_data` gives, as it goes on the line."""
        return self.make_data(address, payload, now_ns, **options).line

    def make_data(
        self,
        address: int,
        payload: bytes,
        now_ns: int,
        *,
        number: int = 0,
        queue_ms: int = 0,
        long_form: bool = False,
        purpose: Purpose | None = None,
    ) -> Message:
        """The DTA that starts at `now_ns`. Only a numbered session carries `number`.

        `queue_ms` is how long the frame has waited, and is stated if the session allows that.
        `long_form` is the caller's choice, even for a Modbus frame that breaks a length rule.
        Only `compact-delta` has a use for `purpose`.
        """
        _require_payload_length(payload)
        if not 0 <= number <= 255:
            raise ValueError("number must be from 0 to 255")
        peer = self.peers[address]
        body = peer.table.choose(payload, purpose) if self.settings.delta else None
        if body:
            _require_payload_length(body.octets)
        session = peer.sending_session()
        if session is None or not self.can_send(address, now_ns):
            raise NoSessionError(f"no session with {address} to send on")
        states_wait = queue_ms > 0 and session.queue_times
        form = Form.LONG if long_form or states_wait else self._usual_form(peer)
        timestamp_ms, form = self._choose_timestamp(session, number, form, now_ns)
        start_ns = now_ns
        may_set_back = self.group and session is peer.previous and session.numbered
        set_back_ms = timestamp_ms - 256
        if (
            may_set_back
            and form is not Form.LONG
            and set_back_ms >= self._earliest_timestamp_ms(session)
        ):
            timestamp_ms, start_ns = set_back_ms, session.epoch_ns + set_back_ms * NS_PER_MS
        session.last_timestamp_ms = timestamp_ms
        if self.group is not None:
            peer.last_data = SentData(
                self.group.clock_ms(session.epoch_ns) + timestamp_ms, start_ns
            )
            peer.sent_group_ms = max(peer.sent_group_ms, peer.last_data.group_ms)
            if peer.current is not None and session is not peer.current:
                peer.current.earlier_data = peer.last_data
        carried = number if session.numbered else None
        header = data_header(
            address, self.settings.address, session.session_id, timestamp_ms, carried
        )
        if states_wait:
            header = header.with_queue_time(queue_ms)
        message = seal_data(self.settings, session.send_keys, header, body or payload, form)
        if body:
            peer.table.on_sent(body, message.tag[:NAME_OCTETS], purpose)
        session.remember(message.cause, now_ns, compact=self.settings.compact)
        return message

    def broadcast(self, payload: bytes, now_ns: int, queue_ms: int = 0) -> bytes:
        """The broadcast that starts at `now_ns`."""
        _require_payload_length(payload)
        group, own = self.group, self.settings.address
        if group is None:
            raise ValueError("only a module with group_sender set can broadcast")
        # It shares every member's floor, so it must follow all that any of them was sent.
        last_ms = max([group.last_broadcast_ms, *(p.sent_group_ms for p in self.peers.values())])
        time_ms = group.last_broadcast_ms = max(group.clock_ms(now_ns), last_ms + 1)
        group.last_broadcast_start_ns = now_ns
        header = data_header(BROADCAST_ADDRESS, own, group.group_id, time_ms % 2**32)
        in_use = [peer.current for peer in self.peers.values()]
        in_use += [peer.previous for peer in self.peers.values() if peer.owes_beg]
        agreed = all(session.queue_times for session in in_use if session)
        if queue_ms > 0 and self.settings.queue_times and agreed:
            header = header.with_queue_time(queue_ms)
        keys = broadcast_keys(self.settings.suite, group.secret, time_ms, own)
        if group.kind is GroupKind.SHARED:
            return seal_data(self.settings, keys, header, payload).line
        body = encrypt_payload(self.settings.suite, keys, header, payload)
        proof = group.prove(proof_text(time_ms, header, body), self.settings.data_tag_octets)
        return frame_with_proof(self.settings.suite, header, body, proof)

    def alarm_report(self, address: int, kind: Kind, now_ns: int) -> bytes:
        """Of this kind's count, or nothing without a session that has alarms."""
        peer = self.peers[address]
        session = peer.sending_session()
        if not (self.alarms and session and session.alarms and session.is_alive(now_ns)):
            return b""
        peer.reported[kind] = self.alarms.values[kind]
        data = report_data(self.settings.suite, session.send_keys, self.alarms.count(kind))
        return Fragment(*self._route(peer), Part.TOKEN, data).line

    def next_alarm_report(self, address: int, now_ns: int) -> bytes:
        """Of a count that has risen since its last report, if there is one."""
        for kind, value in self.alarms.values.items() if self.alarms else ():
            if value > self.peers[address].reported.get(kind, 0):
                return self.alarm_report(address, kind, now_ns)
        return b""

    def _usual_form(self, peer: Peer) -> Form:
        if not self.settings.compact:
            return Form.LONG
        if self.settings.line is Line.SHARED_DEVICE:
            return Form.TO_MASTER
        if self.settings.line is Line.SHARED_MASTER or len(self.peers) > 1:
            return Form.FROM_MASTER
        return Form.FROM_LOWER if self.settings.address < peer.address else Form.FROM_HIGHER

    def _choose_timestamp(
        self, session: Session, number: int, form: Form, now_ns: int
    ) -> tuple[int, Form]:
        clock_ms = session.clock_ms(now_ns)
        earliest_ms = self._earliest_timestamp_ms(session)
        if form is Form.LONG or not session.numbered:
            return max(clock_ms, earliest_ms), form
        timestamp_ms = compact.numbered_timestamp_ms(number, clock_ms)
        if timestamp_ms >= earliest_ms:
            return timestamp_ms, form
        return max(clock_ms - NUMBERED_LAG_MS, earliest_ms), Form.LONG

    def _earliest_timestamp_ms(self, session: Session) -> int:
        earliest_ms = session.last_timestamp_ms + 1
        if self.group is None:
            return earliest_ms
        # Broadcasts, and DTAs on earlier sessions, have raised this member's floor too.
        used_ms = max(self.group.last_broadcast_ms, session.earlier_data.group_ms)
        if used_ms:
            earliest_ms = max(earliest_ms, used_ms - self.group.clock_ms(session.epoch_ns) + 1)
        if self._timestamps_lag(session):
            for start_ns in (self.group.last_broadcast_start_ns, session.earlier_data.start_ns):
                if start_ns is not None:  # over 1 ms later, in whole milliseconds
                    earliest_ms = max(earliest_ms, session.clock_ms(start_ns) + 2)
        return earliest_ms

    def _timestamps_lag(self, session: Session) -> bool:
        """Whether a timestamp may be set back so that its low octet is the number."""
        return self.settings.compact and session.numbered

    # Receiving: framing and header

    def receive(self, octets: bytes, now_ns: int) -> list[Outcome]:
        """An outcome for each message or fragment that these octets end, all at `now_ns`."""
        return [self._judge(message, now_ns) for message in self.decoder.feed(octets, now_ns)]

    def _judge(self, message: Decoded, now_ns: int) -> Outcome:
        if isinstance(message, Refused):
            return message
        arrival = Arrival(now_ns, message.line_octets * self.settings.char_ns)
        try:
            if isinstance(message, LinkMessage):
                return self._on_link_message(message, arrival)
            if isinstance(message, Fragment):
                return self._on_fragment(message, arrival)
            if message.start == Form.LONG:
                return self._on_long_form(message, arrival)
            return self._on_short_form(message, arrival)
        except RefusalError as refusal:
            self._count_refusal(message, refusal.reason)
            return Refused(refusal.reason)

    def _count_refusal(self, message: Decoded, reason: Reason) -> None:
        is_lost_fragment = reason is Reason.BAD_TAG and isinstance(message, Fragment)
        if self.alarms and reason in KIND_OF_REFUSAL and not is_lost_fragment:
            self.alarms.add(KIND_OF_REFUSAL[reason])

    def _split_header(self, content: bytes) -> tuple[Header, bytes]:
        """A module with management knows more types."""
        return split_header(content)

    def _on_link_message(self, message: LinkMessage, arrival: Arrival) -> Outcome:
        header, body = self._split_header(message.content)
        peer = self._check_header(header, arrival.now_ns)
        if not header.is_data:
            expected = control_tag(peer.key, header, body)
            require(self.control_tag_is_right(message.tag, expected), Reason.BAD_TAG)
            return self._on_control(peer, header, body, message.tag, arrival)
        require(not self.settings.compact, Reason.WRONG_FRAMING)
        return self._on_data(peer, header, body, message.tag, message.tag, arrival)

    def _on_long_form(self, message: CompactMessage, arrival: Arrival) -> Accepted:
        header, rest = split_header(message.octets)
        require(header.is_data, Reason.WRONG_FRAMING)
        body, tag = self._split_tag(rest)
        peer = self._check_header(header, arrival.now_ns)
        cause = compact.error_cause(message.start, message.octets)
        return self._on_data(peer, header, body, tag, cause, arrival)

    def _split_tag(self, octets: bytes) -> tuple[bytes, bytes]:
        tag_octets = self.settings.compact_tag_octets
        require(len(octets) > tag_octets, Reason.TOO_SHORT)
        return octets[:-tag_octets], octets[-tag_octets:]

    def _check_header(self, header: Header, now_ns: int) -> Peer:
        require(self.type_is_known(header), Reason.UNKNOWN_TYPE)
        require(self.session_kind_is_right(header), Reason.WRONG_SESSION_KIND)
        require(self.queue_time_is_not_zero(header), Reason.ZERO_QUEUE_TIME)
        may_be_broadcast = header.is_data and header.type_octet != MessageType.NUMBERED_DTA
        return self._check_addresses(header.destination, header.source, may_be_broadcast, now_ns)

    def _check_addresses(
        self, destination: int, source: int, may_be_broadcast: bool, now_ns: int
    ) -> Peer:
        for_us = self.destination_is_right(destination, may_be_broadcast=may_be_broadcast)
        require(for_us, Reason.WRONG_DESTINATION)
        require(source in self.peers, Reason.UNKNOWN_SOURCE)
        self._forget_expired(self.peers[source], now_ns)
        return self.peers[source]

    # Fragments

    def _on_fragment(self, fragment: Fragment, arrival: Arrival) -> Handled:
        require(self.fragment_length_is_right(fragment), Reason.BAD_FRAGMENT_LENGTH)
        destination, source = self.settings.address, fragment.address
        if fragment.start == fragments.NAMES_DESTINATION:
            require(len(self.peers) == 1, Reason.UNKNOWN_SOURCE)
            destination, [source] = fragment.address, self.peers
        peer = self._check_addresses(destination, source, False, arrival.now_ns)
        if fragment.part is Part.TOKEN:
            if fragment.data:
                self._on_alarm_report(peer, fragment.data)
            return Handled(source, None)
        content, peer.unfinished = b"" if fragment.part is Part.FIRST else peer.unfinished, b""
        require(bool(content) or fragment.part is Part.FIRST, Reason.NO_FIRST_FRAGMENT)
        if fragment.part is Part.LAST:
            return self._on_last_fragment(peer, content, fragment.data, arrival)
        require(len(content + fragment.data) <= fragments.MAX_CONTENT_OCTETS, Reason.TOO_LONG)
        peer.unfinished = content + fragment.data
        return Handled(source, None)

    def _on_alarm_report(self, peer: Peer, data: bytes) -> None:
        held, count = peer.held_counts, data[:COUNT_OCTETS]
        expected = [
            report_data(self.settings.suite, s.receive_keys, count)
            for s in peer.open_sessions()
            if held and s.site_counts and s.site_counts.boot_number == held.boot_number
        ]
        if held is None or not expected:
            raise RefusalError(Reason.UNKNOWN_SESSION)
        require(any(hmac.compare_digest(data, it) for it in expected), Reason.BAD_TAG)
        peer.learned += held.take(count)

    def _on_last_fragment(
        self, peer: Peer, content: bytes, data: bytes, arrival: Arrival
    ) -> Handled:
        header, body = self._split_header(content)
        require(self.content_is_peers_control(header, peer), Reason.FOREIGN_CONTENT)
        self._check_header(replace(header, source=peer.address), arrival.now_ns)
        age = int.from_bytes(data[:2])
        expected = fragments.last_data(peer.key, header, content, age)
        require(self.fragments_tag_is_right(data[2 : len(expected)], expected[2:]), Reason.BAD_TAG)
        arrival = replace(arrival, age_ms=age * fragments.AGE_UNIT_MS)
        return self._on_control(peer, header, body, control_tag(peer.key, header, body), arrival)

    # Accepting a DTA

    def _sessions_for_data(self, peer: Peer) -> list[Session]:
        return peer.open_sessions() + [o for o in peer.offers if self.data_may_stand_in_for_beg(o)]

    def _tag_fits(
        self, keys: Keys, header: Header, body: bytes, tag: bytes, covered: bytes = b""
    ) -> bool:
        suite, tag_octets = self.settings.suite, self.settings.compact_tag_octets
        expected = data_tag(suite, keys, header.encode() + body + covered, tag_octets)
        return self.data_tag_is_right(tag, expected)

    def _try_session(
        self,
        peer: Peer,
        session: Session,
        header: Header,
        body: bytes,
        tag: bytes,
        arrival: Arrival,
    ) -> Accepted | None:
        """Steps 2 to 6. None if the tag is wrong, or the body cannot be rebuilt."""
        keys = session.receive_keys
        if not self.settings.delta:
            is_right = self._tag_fits(keys, header, body, tag)
            return self._accept(peer, session, header, body, arrival) if is_right else None
        for rebuilt in peer.table.rebuild(whiten(keys, header, body)):
            if rebuilt.payload and self._tag_fits(keys, header, body, tag, rebuilt.covered):
                accepted = self._accept(peer, session, header, body, arrival)
                peer.table.on_accepted(rebuilt, tag[:NAME_OCTETS])
                return replace(accepted, payload=rebuilt.payload)
        return None

    def _on_data(
        self, peer: Peer, header: Header, body: bytes, tag: bytes, cause: bytes, arrival: Arrival
    ) -> Accepted:
        """Steps 1 and 2, for a DTA that has its whole header."""
        if header.destination == BROADCAST_ADDRESS:
            return self._on_broadcast(peer, header, body, tag, arrival)
        sessions = self._sessions_for_data(peer)
        session = next((s for s in sessions if s.session_id == header.session_id), None)
        if session and (accepted := self._try_session(peer, session, header, body, tag, arrival)):
            return accepted
        if session is None or session in peer.offers:
            err = Err(ErrorCode.UNKNOWN_SESSION, header.session_id, cause)
            self._queue_err(peer, err, arrival.now_ns)
        raise RefusalError(Reason.UNKNOWN_SESSION if session is None else Reason.BAD_TAG)

    def _on_short_form(self, message: CompactMessage, arrival: Arrival) -> Accepted:
        """Steps 1 and 2, for a DTA whose header must be restored."""
        form = Form.of(message.start)
        fields = message.octets[: form.short_field_octets]
        body, tag = self._split_tag(message.octets[form.short_field_octets :])
        own, peers = self.settings.address, list(self.peers)
        destination, source = compact.restore_addresses(form, fields, own, peers)
        if form in (Form.FROM_LOWER, Form.FROM_HIGHER):  # they name nobody
            require(self.settings.line is Line.POINT_TO_POINT, Reason.WRONG_FRAMING)
        peer = self._check_addresses(destination, source, False, arrival.now_ns)

        lowest_bit = message.start & 1
        sessions = [s for s in self._sessions_for_data(peer) if s.session_id & 1 == lowest_bit]
        may_be_replay = False
        for session in sessions:
            peer_clock_ms = session.peer_clock.reading_ms(message.fields_arrived_ns)
            timestamp_ms = compact.restore_timestamp_ms(int.from_bytes(fields[-2:]), peer_clock_ms)
            number = timestamp_ms % 256 if session.numbered else None
            header = data_header(destination, source, session.session_id, timestamp_ms, number)
            if accepted := self._try_session(peer, session, header, body, tag, arrival):
                return accepted
            may_be_replay |= self.settings.delta and not self.is_above_floor(session, timestamp_ms)

        peer.wrong_short_tags += 1
        no_open_session = all(session in peer.offers for session in sessions)
        is_one_too_many = peer.wrong_short_tags >= _WRONG_SHORT_TAGS_BEFORE_ERR
        if no_open_session or (is_one_too_many and not may_be_replay):
            cause = compact.error_cause(message.start, message.octets)
            self._queue_err(peer, Err(ErrorCode.UNKNOWN_SESSION, 0, cause), arrival.now_ns)
        raise RefusalError(Reason.BAD_TAG if sessions else Reason.UNKNOWN_SESSION)

    def _accept(
        self, peer: Peer, session: Session, header: Header, body: bytes, arrival: Arrival
    ) -> Accepted:
        """Steps 3 to 6."""
        peer.wrong_short_tags = 0
        timestamp_ms, clock = header.timestamp_ms, session.peer_clock
        require(self.is_above_floor(session, timestamp_ms), Reason.REPLAYED)
        if not self.is_not_ahead(clock, timestamp_ms, arrival.now_ns):
            raise self._untimely(peer, Reason.AHEAD)
        session.floor_ms = timestamp_ms
        if not self.is_not_late(clock, timestamp_ms, arrival):
            raise self._untimely(peer, Reason.LATE)
        payload = self._open_body(session.receive_keys, header, body)

        release_by_ns = self._release_by_ns(session, header, timestamp_ms, arrival)
        if self._timestamps_lag(session):
            clock.correct_for_lagging_timestamp(timestamp_ms, arrival)
        else:
            clock.correct(timestamp_ms, arrival)
        peer.untimely_messages = 0
        peer.on_accepted(session)
        queue_ms = header.queue_ms
        number = header.number if session.numbered or queue_ms is None else None
        return Accepted(
            peer.address, payload, number, timestamp_ms, False, release_by_ns, queue_ms, payload
        )

    def _untimely(self, peer: Peer, reason: Reason) -> RefusalError:
        """The clocks may have parted, and only a handshake sets them again."""
        peer.untimely_messages += 1
        if peer.untimely_messages >= _UNTIMELY_MESSAGES_BEFORE_OPN:
            peer.session_wanted = True
        return RefusalError(reason)

    def _open_body(self, keys: Keys, header: Header, body: bytes) -> bytes:
        payload = decrypt_body(self.settings.suite, keys, header, body)
        require(self.payload_length_is_right(payload), Reason.BAD_PAYLOAD_LENGTH)
        return payload

    def _release_by_ns(
        self, session: Session, header: Header, timestamp_ms: int, arrival: Arrival
    ) -> int:
        limit_ns = self.settings.max_delay_ns + session.peer_clock.drift_ns(arrival.now_ns)
        # Never negative: lateness on arrival is one check, and lateness from waiting another.
        left_ns = max(0, limit_ns - session.peer_clock.delay_ns(timestamp_ms, arrival))
        return arrival.now_ns + left_ns - (header.queue_ms or 0) * NS_PER_MS

    # Broadcast

    def _on_broadcast(
        self, peer: Peer, header: Header, body: bytes, tag: bytes, arrival: Arrival
    ) -> Accepted:
        session = peer.current
        if session is None or session.group is None or session.group.group_id != header.session_id:
            raise RefusalError(Reason.UNKNOWN_GROUP)
        group, clock = session.group, session.peer_clock
        timestamp_ms = session_time_ms(header.timestamp_ms, group.epoch_ms)
        time_ms = group.epoch_ms + timestamp_ms
        require(time_ms >= 0, Reason.BAD_TAG)  # no keys exist for such a time
        keys = broadcast_keys(self.settings.suite, group.secret, time_ms, peer.address)
        if group.kind is GroupKind.SHARED:
            require(self._tag_fits(keys, header, body, tag), Reason.BAD_TAG)
        else:
            # Anyone can fill other members' slots with escapes, which must not excuse a delay.
            unescaped_octets = len(header.encode() + body + tag) + _MARKER_OCTETS
            longest_ns = unescaped_octets * self.settings.char_ns
            arrival = Arrival(arrival.now_ns, min(arrival.line_time_ns, longest_ns))
            body, proof = split_proof(group.kind, body + tag, self.settings.data_tag_octets)
            text = proof_text(time_ms, header, body)
            require(self._proof_fits(group, text, proof), Reason.BAD_TAG)
        require(self.broadcast_follows_handshake(session, timestamp_ms), Reason.REPLAYED)
        require(self.is_above_floor(session, timestamp_ms), Reason.REPLAYED)
        require(self.broadcast_is_not_ahead(clock, timestamp_ms, arrival.now_ns), Reason.AHEAD)
        session.floor_ms = timestamp_ms
        require(self.is_not_late(clock, timestamp_ms, arrival), Reason.LATE)
        payload = self._open_body(keys, header, body)

        peer.on_accepted(session)
        release_by_ns = self._release_by_ns(session, header, timestamp_ms, arrival)
        return Accepted(
            peer.address, payload, None, timestamp_ms, True, release_by_ns, header.queue_ms, payload
        )

    def _proof_fits(self, group: Group, text: bytes, proof: bytes) -> bool:
        if group.kind is GroupKind.SIGNED:
            return signature_is_right(group.public_key, text, proof)
        tag_octets = self.settings.data_tag_octets
        expected = site_tag(group.site_key, text, proof[-1], tag_octets)
        return self.data_tag_is_right(tag_in_slot(proof, group.slot, tag_octets), expected)


def _require_payload_length(payload: bytes) -> None:
    if not 1 <= len(payload) <= MAX_PAYLOAD_OCTETS:
        raise ValueError(f"a payload must have 1 to {MAX_PAYLOAD_OCTETS} octets")
