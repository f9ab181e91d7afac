"""The far module: the reference, and the means to send what an honest one would not."""

import os
import time
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

from ..reference import (
    Accepted,
    Line,
    Module,
    Outcome,
    PayloadProtocol,
    RefusalError,
    Refused,
    Settings,
    bodies,
    compact,
    link,
    packing,
    scada,
)
from ..reference.compact import Form
from ..reference.control import control_tag, crypt_control
from ..reference.data import data_tag, encrypt_payload
from ..reference.decoder import Decoded, Decoder
from ..reference.group import OwnGroup
from ..reference.header import (
    NONCE_OCTETS,
    Header,
    MessageType,
    control_header,
    data_header,
    split_header,
)
from ..reference.keys import Keys, broadcast_keys, public_share
from ..reference.limits import RateLimit
from ..reference.peer import Peer
from ..reference.session import Session
from ..reference.settings import BROADCAST_ADDRESS, NS_PER_S
from .config import Config
from .polls import FRAMES_CACHED
from .verdicts import LapseError

LIFETIME_S = 3600

_is_frame = lru_cache(FRAMES_CACHED)(scada.is_frame)
_pack = lru_cache(FRAMES_CACHED)(packing.pack)


@dataclass(frozen=True)
class Message:
    """A message in parts, so that `replace` can change one after the tag was made."""

    header: Header
    body: bytes
    tag: bytes
    compact_form: Form | None = None

    @property
    def line(self) -> bytes:
        if self.compact_form is None:
            return link.frame(self.header.encode() + self.body, self.tag)
        start, fields = compact.shorten(self.header, self.compact_form)
        return compact.frame(start, fields + self.body + self.tag)

    @property
    def cause(self) -> bytes:
        """What an ERR would name it by."""
        if self.compact_form is None:
            return self.tag
        start, fields = compact.shorten(self.header, self.compact_form)
        return compact.error_cause(start, fields + self.body + self.tag)

    def with_header(self, **changes: Any) -> "Message":
        return replace(self, header=replace(self.header, **changes))


@dataclass(frozen=True)
class Heard:
    """A message from the module. `header` and `body` are those of a genuine control message."""

    outcome: Outcome
    header: Header | None = None
    body: bytes = b""

    def is_a(self, message_type: MessageType) -> bool:
        return self.header is not None and self.header.type_octet == message_type

    @property
    def nonce(self) -> bytes:
        return self.header.sequence if self.header else b""

    @property
    def name(self) -> str:
        if self.header is not None:
            return MessageType(self.header.type_octet).name
        return "DTA" if isinstance(self.outcome, Accepted) else "a message"

    def __str__(self) -> str:
        if isinstance(self.outcome, Refused):
            return f"the reference drops {self.name}: {self.outcome.reason.name}"
        return f"the reference accepts {self.name}"


class Far(Module):
    def __init__(self, config: Config, lifetime_s: int, group_sender: bool) -> None:
        settings = Settings(
            config.peer_address,
            config.suite,
            config.protocol,
            char_ns=round(config.line.character_s * NS_PER_S),
            max_delay_ns=round(config.max_delay_s * NS_PER_S),
            lifetime_s=lifetime_s,
            compact_tag_octets=config.tag_octets,
            numbered=config.protocol is not PayloadProtocol.DNP3,
            line=Line.SHARED_MASTER if config.is_group_member else Line.POINT_TO_POINT,
            group_sender=group_sender,
        )
        super().__init__(settings, {config.address: config.key}, os.urandom)
        self.peer = self.peers[config.address]
        self.answers_opn = True
        self._tap = Decoder(compact_suite=settings.compact)

    def opn_is_new(self, peer: Peer, nonce: bytes) -> bool:
        return self.answers_opn and super().opn_is_new(peer, nonce)

    def rate_allows(self, limit: RateLimit, now_ns: int) -> bool:
        """Only the module's limits are under test."""
        return True

    def is_one_frame(self, frame: bytes) -> bool:
        return _is_frame(self.settings.protocol, frame)

    def pack(self, frame: bytes) -> bytes:
        return _pack(self.settings.protocol, frame) if self.settings.compact else frame

    @property
    def session(self) -> Session:
        if self.peer.current is None:
            raise LapseError("the module closed the session", "the session to stay open")
        return self.peer.current

    def hear(self, octets: bytes, now_ns: int) -> list[Heard]:
        pairs = zip(self.receive(octets, now_ns), self._tap.feed(octets, now_ns), strict=True)
        return [self._describe(outcome, message) for outcome, message in pairs]

    def _describe(self, outcome: Outcome, message: Decoded) -> Heard:
        if not isinstance(message, link.LinkMessage):
            return Heard(outcome)
        try:
            header, ciphertext = split_header(message.content)
        except RefusalError:
            return Heard(outcome)
        is_genuine = (
            self.type_is_known(header)
            and (header.source, header.destination) == (self.peer.address, self.settings.address)
            and not header.is_data
            and message.tag == control_tag(self.peer.key, header, ciphertext)
        )
        if not is_genuine:
            return Heard(outcome)
        return Heard(outcome, header, crypt_control(self.peer.key, header, ciphertext))

    # Data messages

    def data(self, frame: bytes, number: int, *, long_form: bool) -> Message:
        """The DTA that the reference would send now."""
        session, payload = self.session, self.pack(frame)
        line = self.send(
            self.peer.address, payload, time.monotonic_ns(), number, long_form=long_form
        )
        header = data_header(
            self.peer.address,
            self.settings.address,
            session.session_id,
            session.last_stamp_ms,
            number if session.numbered else None,
        )
        return self.seal_data(header, payload, Form.of(line[1]) if self.settings.compact else None)

    def seal_data(
        self, header: Header, payload: bytes, form: Form | None = None, keys: Keys | None = None
    ) -> Message:
        """With a right tag, whatever the header says. A compact suite defaults to the long form."""
        suite, keys = self.settings.suite, keys or self.session.send_keys
        body = encrypt_payload(suite, keys, header, payload)
        tag = data_tag(suite, keys, header.encode() + body, self.settings.compact_tag_octets)
        return Message(header, body, tag, (form or Form.LONG) if self.settings.compact else None)

    def broadcast_at(self, stamp_ms: int, frame: bytes) -> Message:
        """`stamp_ms` is on the session's clock. The far module must be a group's sender."""
        group, own = cast(OwnGroup, self.group), self.settings.address
        time_ms = group.clock_ms(self.session.epoch_ns) + stamp_ms
        header = data_header(BROADCAST_ADDRESS, own, group.group_id, time_ms % 2**32)
        keys = broadcast_keys(self.settings.suite, group.secret, time_ms, own)
        return self.seal_data(header, self.pack(frame), keys=keys)

    # Control messages, which the reference's own state knows nothing of

    def control(
        self, type_octet: int, body: bytes, key: bytes | None = None, **header_changes: Any
    ) -> Message:
        key, nonce = key or self.peer.key, os.urandom(NONCE_OCTETS)
        header = control_header(type_octet, self.peer.address, self.settings.address, nonce)
        header = replace(header, **header_changes)
        ciphertext = crypt_control(key, header, body)
        return Message(header, ciphertext, control_tag(key, header, ciphertext))

    def opn_body(self, **changes: Any) -> bytes:
        """As from a module that has just started."""
        own = self.settings
        opn = bodies.Opn(
            kind=bodies.DATA_SESSION,
            suite=own.suite,
            tag_octets=own.data_tag_octets,
            protocol=own.protocol,
            session_id=0,
            mark=bodies.NO_MARK,
            lifetime_s=LIFETIME_S,
            share=_share(changes.get("suite", own.suite)),
        )
        return replace(opn, **changes).encode()

    def opn(self, header: dict[str, Any] | None = None, **changes: Any) -> Message:
        return self.control(MessageType.OPN, self.opn_body(**changes), **(header or {}))

    def ack(self, opn_nonce: bytes) -> Message:
        ack = bodies.Ack(opn_nonce, 0, 1, LIFETIME_S, _share(self.settings.suite))
        return self.control(MessageType.ACK, ack.encode())

    def cls(self, session: Session) -> Message:
        body = bodies.Cls(session.opn_nonce, session.ack_nonce).encode()
        return self.control(MessageType.CLS, body)


def _share(suite_number: int) -> bytes:
    return public_share(os.urandom(32))[: bodies.share_octets(suite_number)]
