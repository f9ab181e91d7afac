"""Both ends of "Management" in docs/protocol.md, written from that page on the reference module."""

import os
import time
from collections import deque

from reference_unit import ReferenceUnit

from sspp_rig.errors import PATIENCE_S
from sspp_rig.reference import Reason, fragments, keys
from sspp_rig.reference.bodies import Err, ErrorCode
from sspp_rig.reference.control import control_tag, crypt_control, seal_control
from sspp_rig.reference.fragments import Fragment, Part
from sspp_rig.reference.header import NONCE_OCTETS, control_header
from sspp_rig.reference.management import (
    COMMIT,
    PING,
    PROPOSE,
    REQ,
    REQUEST_PREFIX,
    RSP,
    STATUS,
    STILL_STORING,
    UNKNOWN_REQUEST,
    is_management,
    rotated_key,
    split_management,
)
from sspp_rig.reference.outcomes import Handled, require

CLIENT, SERVER = 1, 2

_TAG_OCTETS = 10
_REPEAT_S = 2


class _End(ReferenceUnit):
    def __init__(self, unit, **changes):
        super().__init__(unit, **changes)
        (self.far,) = self.peers.values()
        self.next_key = None
        self._last_timestamp_ms = {}

    def _send_control(self, type_octet, key, body):
        """Returns the message's tag."""
        nonce = os.urandom(NONCE_OCTETS)
        header = control_header(type_octet, self.far.address, self.settings.address, nonce)
        message = seal_control(key, header, body)
        line = message.line
        if self.settings.fragments:
            route, content = self._route(self.far), header.encode() + message.body
            last = Fragment(*route, Part.LAST, fragments.last_data(key, header, content, 0))
            line = b"".join(piece.line for piece in [*fragments.split(*route, content), last])
        self.port.write(line)
        return message.tag

    def _take_next_key(self):
        self.far.key, self.next_key = self.next_key, None
        self.far.stop_opening()

    def _on_link_message(self, message, arrival):
        if not is_management(message.content):
            return super()._on_link_message(message, arrival)
        assert not self.settings.fragments, "a REQ in fragments had a whole RSP"
        return self._open(
            message.content, arrival, lambda *sealed: control_tag(*sealed) == message.tag
        )

    def _on_last_fragment(self, peer, content, data, arrival):
        if not is_management(content):
            return super()._on_last_fragment(peer, content, data, arrival)
        age = int.from_bytes(data[:2])
        return self._open(
            content,
            arrival,
            lambda key, header, _: fragments.last_data(key, header, content, age) == data,
        )

    def _open(self, content, arrival, tag_fits):
        header, ciphertext = split_management(content)
        assert (header.destination, header.source) == (self.settings.address, self.far.address)
        assert header.session_id == 0
        held = filter(None, (self.far.key, self.next_key))
        key = next((k for k in held if tag_fits(k, header, ciphertext)), None)
        require(key is not None, Reason.BAD_TAG)
        body = crypt_control(key, header, ciphertext)
        if header.type_octet == REQ:
            self._on_request(key, body, control_tag(key, header, ciphertext), arrival)
        else:
            self._on_response(key, body)
        return Handled(header.source, header.type_octet)

    def _on_request(self, key, body, tag, arrival):
        raise AssertionError("a field unit sent a request")

    def _on_response(self, key, body):
        raise AssertionError("a master unit sent a response")


class Client(_End):
    _awaited_tag = _response_body = None

    def ask(self, request):
        """Sends the request until it has a final response. A commit goes under the next key."""
        if self.far.current is None:
            self.open_new_session(SERVER)
        deadline = time.monotonic() + PATIENCE_S
        while (response := self._ask_once(request)) in (None, STILL_STORING):
            assert time.monotonic() < deadline, f"no response for request {request[0]}"
        return response

    def _ask_once(self, request):
        self.run_until(lambda: self.can_send(SERVER, time.monotonic_ns()), "a session")
        session, now_ns = self.far.current, time.monotonic_ns()
        timestamp_ms = max(session.clock_ms(now_ns), self._last_timestamp_ms.get(session, 0) + 1)
        self._last_timestamp_ms[session] = timestamp_ms
        prefix = REQUEST_PREFIX.pack(session.session_id, session.mark, timestamp_ms)
        key = self.next_key if request == COMMIT and self.next_key else self.far.key
        self._awaited_tag, self._response_body = (
            self._send_control(REQ, key, prefix + request),
            None,
        )
        session.remember(self._awaited_tag, now_ns, compact=self.settings.compact)
        repeat_at = time.monotonic() + _REPEAT_S
        self.run_until(lambda: self._response_body or time.monotonic() > repeat_at, "a response")
        return self._response_body

    def _on_response(self, key, body):
        if key == self.next_key:
            self._take_next_key()
        require(body[:_TAG_OCTETS] == self._awaited_tag, Reason.NAMES_NOTHING)
        self._awaited_tag, self._response_body = None, body[_TAG_OCTETS:]

    def propose(self, date_s):
        """Returns the new key."""
        private_key = os.urandom(32)
        share = keys.public_share(private_key)
        proposal = PROPOSE + share + date_s.to_bytes(4)
        response = self.ask(proposal)
        assert (response[:1], len(response)) == (PROPOSE, 33)
        assert self.ask(proposal) == response
        offer = response[1:]
        secret = keys.x25519(private_key, offer)
        self.next_key = rotated_key(self.far.key, (CLIENT, SERVER), (share, offer), secret)
        return self.next_key


class Server(_End):
    """Says "still storing" to the first proposal and the first commit, as a slow disk would."""

    def __init__(self, unit):
        super().__init__(unit)
        self.requests = []
        self.status_response = UNKNOWN_REQUEST
        self._slow_steps = deque([PROPOSE, COMMIT])
        self._proposed = self._offer = None

    def _on_request(self, key, body, tag, arrival):
        session_id, mark, timestamp_ms = REQUEST_PREFIX.unpack_from(body)
        named = (
            s for s in self.far.open_sessions() if (s.session_id, s.mark) == (session_id, mark)
        )
        if (session := next(named, None)) is None:
            self._queue_err(
                self.far, Err(ErrorCode.UNKNOWN_SESSION, session_id, tag), arrival.now_ns
            )
            return
        assert timestamp_ms > self._last_timestamp_ms.get(session, 0)
        self._last_timestamp_ms[session] = timestamp_ms
        require(self.is_not_late(session.peer_clock, timestamp_ms, arrival), Reason.LATE)
        self.requests.append(body[REQUEST_PREFIX.size :])
        response = self._respond(self.requests[-1], key)
        self._send_control(RSP, self.far.key, tag + response)

    def _respond(self, request, key):
        code = request[:1]
        if self._slow_steps and self._slow_steps[0] == code:
            self._slow_steps.popleft()
            return STILL_STORING
        if code == PROPOSE:
            return PROPOSE + self._offer_for(request[1:33])
        if code == COMMIT and key == self.next_key:
            self._take_next_key()
        return {PING: PING, STATUS: self.status_response, COMMIT: COMMIT}.get(code, UNKNOWN_REQUEST)

    def _offer_for(self, share):
        if share != self._proposed:
            private_key = os.urandom(32)
            self._proposed, self._offer = share, keys.public_share(private_key)
            secret = keys.x25519(private_key, share)
            self.next_key = rotated_key(
                self.far.key, (CLIENT, SERVER), (share, self._offer), secret
            )
        return self._offer
