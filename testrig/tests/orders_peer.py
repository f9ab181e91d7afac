"""Both ends of "Orders" in docs/protocol.md, written from that page on the reference module."""

import hmac
import os
import struct
import time
from collections import deque

from sspp_rig.errors import PATIENCE_S, wait_until
from sspp_rig.reference import Module, Reason, keys, link
from sspp_rig.reference.bodies import Err, ErrorCode
from sspp_rig.reference.control import control_tag, crypt_control
from sspp_rig.reference.header import NONCE_OCTETS, control_header
from sspp_rig.reference.outcomes import Handled, require

ORD, RPT = 0x29, 0x2A
PING, STATUS, PROPOSE, COMMIT = b"\x01", b"\x02", b"\x03", b"\x04"
STILL_STORING, UNKNOWN_ORDER = b"\x80", b"\x82"
GIVER, OBEYER = 1, 2

_HEADER = struct.Struct(">BHHB14s")
_ORDER_PREFIX = struct.Struct(">B4sI")
_TAG_OCTETS = 10
_REPEAT_S = 2


def rotated_key(key, giver_share, obeyer_share, shared_secret):
    psk = hmac.digest(key, b"SSPP1 rotation" + GIVER.to_bytes(2) + OBEYER.to_bytes(2), "sha256")
    split = keys.noise_split(psk, giver_share, obeyer_share, shared_secret)
    return keys.hkdf(giver_share + obeyer_share, split, b"SSPP1 rotation", 32)


class _End(Module):
    """A module with one peer, which works its port only inside `run_until`."""

    def __init__(self, settings, far_address, key, port):
        super().__init__(settings, {far_address: key}, os.urandom, time.monotonic_ns())
        self.far = self.peers[far_address]
        self.next_key = None
        self._port = port

    def run_until(self, condition, what):
        def step():
            self.receive(self._port.read(4096), time.monotonic_ns())
            while message := self.poll(time.monotonic_ns()):
                self._port.write(message)
            return condition()

        wait_until(step, what)

    def _say(self, type_octet, key, body):
        """Returns the message's tag."""
        nonce = os.urandom(NONCE_OCTETS)
        header = control_header(type_octet, self.far.address, self.settings.address, nonce)
        ciphertext = crypt_control(key, header, body)
        tag = control_tag(key, header, ciphertext)
        self._port.write(link.frame(header.encode() + ciphertext, tag))
        return tag

    def _take_next_key(self):
        self.far.key, self.next_key = self.next_key, None
        self.far.stop_opening()

    def _on_link_message(self, message, arrival):
        if len(message.content) < _HEADER.size or message.content[0] not in (ORD, RPT):
            return super()._on_link_message(message, arrival)
        type_octet, destination, source, session_id, nonce = _HEADER.unpack_from(message.content)
        assert (destination, source, session_id) == (self.settings.address, self.far.address, 0)
        header = control_header(type_octet, destination, source, nonce)
        ciphertext = message.content[_HEADER.size :]
        held = filter(None, (self.far.key, self.next_key))
        key = next((k for k in held if control_tag(k, header, ciphertext) == message.tag), None)
        require(key is not None, Reason.BAD_TAG)
        body = crypt_control(key, header, ciphertext)
        if type_octet == ORD:
            self._on_order(key, body, message.tag, arrival)
        else:
            self._on_report(key, body)
        return Handled(source, type_octet)

    def _on_order(self, key, body, tag, arrival):
        raise AssertionError("a field unit gave an order")

    def _on_report(self, key, body):
        raise AssertionError("a master unit sent a report")


class Giver(_End):
    def __init__(self, settings, key, port):
        super().__init__(settings, OBEYER, key, port)
        self._last_stamp_ms = {}
        self._awaited_tag = self._report_body = None

    def open_new_session(self):
        old = self.far.current
        self.open(OBEYER)
        self.run_until(lambda: self.far.current not in (old, None), "a new session")

    def ask(self, order):
        """Gives the order until it has a final report. A commit goes under the next key."""
        if self.far.current is None:
            self.open_new_session()
        deadline = time.monotonic() + PATIENCE_S
        while (report := self._ask_once(order)) in (None, STILL_STORING):
            assert time.monotonic() < deadline, f"no report for order {order[0]}"
        return report

    def _ask_once(self, order):
        self.run_until(lambda: self.can_send(OBEYER, time.monotonic_ns()), "a session")
        session, now_ns = self.far.current, time.monotonic_ns()
        stamp_ms = max(session.clock_ms(now_ns), self._last_stamp_ms.get(session, 0) + 1)
        self._last_stamp_ms[session] = stamp_ms
        prefix = _ORDER_PREFIX.pack(session.session_id, session.mark, stamp_ms)
        key = self.next_key if order == COMMIT and self.next_key else self.far.key
        self._awaited_tag, self._report_body = self._say(ORD, key, prefix + order), None
        session.remember(self._awaited_tag, now_ns, compact=self.settings.compact)
        repeat_at = time.monotonic() + _REPEAT_S
        self.run_until(lambda: self._report_body or time.monotonic() > repeat_at, "a report")
        return self._report_body

    def _on_report(self, key, body):
        if key == self.next_key:
            self._take_next_key()
        require(body[:_TAG_OCTETS] == self._awaited_tag, Reason.NAMES_NOTHING)
        self._awaited_tag, self._report_body = None, body[_TAG_OCTETS:]

    def propose(self, date_s):
        """Returns the new key."""
        private_key = os.urandom(32)
        share = keys.public_share(private_key)
        proposal = PROPOSE + share + date_s.to_bytes(4)
        report = self.ask(proposal)
        assert (report[:1], len(report)) == (PROPOSE, 33)
        assert self.ask(proposal) == report
        offer = report[1:]
        self.next_key = rotated_key(self.far.key, share, offer, keys.x25519(private_key, offer))
        return self.next_key


class Obeyer(_End):
    """Says "still storing" to the first proposal and the first commit, as a slow disk would."""

    def __init__(self, settings, key, port):
        super().__init__(settings, GIVER, key, port)
        self.orders = []
        self.status_report = UNKNOWN_ORDER
        self._last_stamp_ms = {}
        self._slow_steps = deque([PROPOSE, COMMIT])
        self._proposed = self._offer = None

    def _on_order(self, key, body, tag, arrival):
        session_id, mark, stamp_ms = _ORDER_PREFIX.unpack_from(body)
        named = (
            s for s in self.far.open_sessions() if (s.session_id, s.mark) == (session_id, mark)
        )
        if (session := next(named, None)) is None:
            self._report(self.far, Err(ErrorCode.UNKNOWN_SESSION, session_id, tag), arrival.now_ns)
            return
        assert stamp_ms > self._last_stamp_ms.get(session, 0)
        self._last_stamp_ms[session] = stamp_ms
        require(self.is_not_late(session.peer_clock, stamp_ms, arrival), Reason.LATE)
        self.orders.append(body[_ORDER_PREFIX.size :])
        report = self._obey(self.orders[-1], key)
        self._say(RPT, self.far.key, tag + report)

    def _obey(self, order, key):
        code = order[:1]
        if self._slow_steps and self._slow_steps[0] == code:
            self._slow_steps.popleft()
            return STILL_STORING
        if code == PROPOSE:
            return PROPOSE + self._offer_for(order[1:33])
        if code == COMMIT and key == self.next_key:
            self._take_next_key()
        return {PING: PING, STATUS: self.status_report, COMMIT: COMMIT}.get(code, UNKNOWN_ORDER)

    def _offer_for(self, share):
        if share != self._proposed:
            private_key = os.urandom(32)
            self._proposed, self._offer = share, keys.public_share(private_key)
            secret = keys.x25519(private_key, share)
            self.next_key = rotated_key(self.far.key, share, self._offer, secret)
        return self._offer
