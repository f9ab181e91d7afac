"""A module that answers ping, inventory and change requests. See "Management"."""

from collections.abc import Mapping

from . import changes, management
from .alarms import Kind
from .bodies import MAX_BODY_OCTETS, Err, ErrorCode
from .changes import Changes, Step, values_of
from .clock import Arrival
from .control import crypt_control
from .header import Header, split_header
from .management import (
    CHANGE,
    INVENTORY,
    PING,
    REQ,
    REQUEST_PREFIX,
    RSP,
    UNKNOWN_REQUEST,
    fingerprint,
)
from .module import Module
from .outcomes import Handled, Reason, RefusalError, require
from .peer import Peer
from .session import Session
from .settings import RandomSource, Settings


class Server(Module):
    def __init__(
        self,
        settings: Settings,
        peer_keys: Mapping[int, bytes],
        random: RandomSource,
        now_ns: int = 0,
    ) -> None:
        super().__init__(settings, peer_keys, random, now_ns)
        self.changes = Changes(settings)

    def poll(self, now_ns: int) -> bytes:
        if not self._due_notices and not any(p.is_being_sent(RSP) for p in self.peers.values()):
            self._run_with(self.changes.put_into_force(now_ns), now_ns)
        return super().poll(now_ns)

    def _run_with(self, new: Settings, now_ns: int) -> None:
        old, self.settings = self.settings, new
        if (new.suite, new.data_tag_octets) != (old.suite, old.data_tag_octets):
            # All starts afresh but the alarms, since this is no restart.
            alarms, peer_keys = self.alarms, {a: peer.key for a, peer in self.peers.items()}
            super().__init__(new, peer_keys, self.random, now_ns)
            self.alarms = alarms

    def _split_header(self, content: bytes) -> tuple[Header, bytes]:
        is_management = management.is_management(content)
        return management.split_management(content) if is_management else split_header(content)

    def type_is_known(self, header: Header) -> bool:
        return header.type_octet == REQ or super().type_is_known(header)

    def request_is_new(self, session: Session, timestamp_ms: int) -> bool:
        return timestamp_ms > session.last_request_ms

    def _on_control(
        self, peer: Peer, header: Header, ciphertext: bytes, tag: bytes, arrival: Arrival
    ) -> Handled:
        if header.type_octet != REQ:
            return super()._on_control(peer, header, ciphertext, tag, arrival)
        body, now_ns = crypt_control(peer.key, header, ciphertext), arrival.now_ns
        require(REQUEST_PREFIX.size <= len(body) <= MAX_BODY_OCTETS, Reason.BAD_BODY)
        session_id, mark, timestamp_ms = REQUEST_PREFIX.unpack_from(body)
        sessions = {(s.session_id, s.mark): s for s in peer.open_sessions()}
        if (session := sessions.get((session_id, mark))) is None:
            self._queue_err(peer, Err(ErrorCode.UNKNOWN_SESSION, session_id, tag), now_ns)
            raise RefusalError(Reason.UNKNOWN_SESSION)
        require(self.request_is_new(session, timestamp_ms), Reason.REPLAYED)
        sent_ms = timestamp_ms + (arrival.age_ms or 0)
        require(self.is_not_late(session.peer_clock, sent_ms, arrival), Reason.LATE)
        session.last_request_ms = timestamp_ms

        response = self.respond(peer, body[REQUEST_PREFIX.size :], now_ns)
        message = self._seal(peer, RSP, tag + response)
        if arrival.in_fragments:
            self._dispatch(peer, message, now_ns, True, lambda *_: None)
        else:
            self._due_notices.append(message.line)
        return Handled(peer.address, REQ)

    def respond(self, peer: Peer, request: bytes, now_ns: int) -> bytes:
        code = request[:1]
        if code == INVENTORY:  # with no release or build
            fields = INVENTORY, bytes(3), bytes(7), fingerprint(peer.key)
            settings = changes.encode_list(values_of(self.settings))
            return management.INVENTORY_RESPONSE.pack(*fields) + settings
        values = changes.decode_list(request[changes.REQUEST.size :])
        if code == CHANGE and values is not None:
            _, step, limit_s = changes.REQUEST.unpack_from(request)
            if step in set(Step) and values.keys() <= values_of(self.settings).keys():
                stored = self.changes.stored
                response = self.changes.respond(Step(step), values, limit_s, now_ns)
                if self.alarms and self.changes.stored != stored:
                    self.alarms.add(Kind.CONFIG_CHANGED)
                return response
        return PING if code == PING else UNKNOWN_REQUEST
