"""The far module: the reference, and the means to send what an honest one would not."""

import os
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

from ..reference import (
    Accepted,
    Handled,
    Line,
    Module,
    Outcome,
    Refused,
    bodies,
    fragments,
    management,
    packing,
    scada,
)
from ..reference.clock import Arrival
from ..reference.compact import Form
from ..reference.control import control_tag, crypt_control, seal_control
from ..reference.data import seal_data
from ..reference.delta import Body
from ..reference.fragments import Fragment, Part
from ..reference.group import OwnGroup
from ..reference.header import (
    NONCE_OCTETS,
    Header,
    MessageType,
    control_header,
    data_header,
)
from ..reference.keys import Keys, broadcast_keys, public_share
from ..reference.limits import RateLimit
from ..reference.link import LinkMessage
from ..reference.message import Message
from ..reference.outcomes import Reason, require
from ..reference.peer import Peer
from ..reference.session import Session
from ..reference.settings import BROADCAST_ADDRESS, TAG_OCTETS
from ..reference.tables import MasterTable, Slot
from .config import Config
from .verdicts import RetryableError

LIFETIME_S = 3600

# The reference's CRCs are slow, and every configuration of a protocol makes the same polls.
_is_frame = lru_cache(4096)(scada.is_frame)
_pack = lru_cache(4096)(packing.pack)


@dataclass(frozen=True)
class Received:
    """A message from the module. `header` and `body` are those of a genuine control message."""

    outcome: Outcome
    header: Header | None = None
    body: bytes = b""
    in_fragments: bool = False

    def is_a(self, message_type: MessageType) -> bool:
        return self.header is not None and self.header.type_octet == message_type

    @property
    def nonce(self) -> bytes:
        return self.header.sequence if self.header else b""

    @property
    def name(self) -> str:
        if self.header is not None:
            return MessageType(self.header.type_octet).name
        if isinstance(self.outcome, Handled):
            return "RSP" if self.outcome.message_type == management.RSP else "a fragment"
        return "DTA" if isinstance(self.outcome, Accepted) else "a message"

    def __str__(self) -> str:
        if isinstance(self.outcome, Refused):
            return f"the reference drops {self.name}: {self.outcome.reason.name}"
        return f"the reference accepts {self.name}"


class _ReferringTable(MasterTable):
    """Refers to any request that is nearly the same, so that references have differences."""

    def is_alike(self, request: bytes, payload: bytes) -> bool:
        changed_octets = sum(old != new for old, new in zip(request, payload, strict=False))
        return len(request) == len(payload) and changed_octets <= 2


class FarEnd(Module):
    def __init__(
        self, config: Config, lifetime_s: int, group_sender: bool, alarms: bool = False
    ) -> None:
        is_shared_master = config.is_group_member or config.is_standby_side
        line = Line.SHARED_MASTER if is_shared_master else Line.POINT_TO_POINT
        line = Line.SHARED_DEVICE if config.is_multi_drop_master else line
        own = config.reference_settings(config.peer_address)
        settings = replace(
            own, lifetime_s=lifetime_s, line=line, group_sender=group_sender, alarms=alarms
        )
        super().__init__(settings, {config.address: config.key}, os.urandom)
        self.peer = self.peers[config.address]
        if not config.is_master:
            self.peer.table = _ReferringTable()
        self.answers_opn = True
        self.acks_in_fragments = False  # even for a whole OPN
        self.responses: dict[bytes, bytes] = {}  # by the tag of the REQ
        self._control: tuple[Header, bytes, bool] | tuple[()] = ()

    def opn_is_new(self, peer: Peer, nonce: bytes) -> bool:
        return self.answers_opn and super().opn_is_new(peer, nonce)

    def rate_allows(self, limit: RateLimit, now_ns: int) -> bool:
        """Only the module's limits are under test."""
        return True

    def is_one_frame(self, frame: bytes) -> bool:
        return _is_frame(self.settings.protocol, frame)

    def pack(self, frame: bytes) -> bytes:
        return _pack(self.settings.protocol, frame) if self.settings.packs else frame

    @property
    def session(self) -> Session:
        if self.peer.current is None:
            raise RetryableError("the module closed the session", "the session to stay open")
        return self.peer.current

    @property
    def awaited_slot(self) -> Slot:
        """That of its latest poll, if it is the master."""
        return cast(MasterTable, self.peer.table).awaited[-1].slot

    def observe(self, octets: bytes, now_ns: int) -> list[Received]:
        observed = []
        for message in self.decoder.feed(octets, now_ns):
            self._control = ()
            observed.append(Received(self._judge(message, now_ns), *self._control))
        return observed

    def _on_control(
        self, peer: Peer, header: Header, ciphertext: bytes, tag: bytes, arrival: Arrival
    ) -> Handled:
        self._control = header, crypt_control(peer.key, header, ciphertext), arrival.in_fragments
        if self.acks_in_fragments and header.type_octet == MessageType.OPN:
            arrival = replace(arrival, age_ms=0)
        return super()._on_control(peer, header, ciphertext, tag, arrival)

    # Management

    def request(self, request: bytes, now_ns: int) -> Message:
        session = self.session
        timestamp_ms = max(1, session.clock_ms(now_ns))
        prefix = management.REQUEST_PREFIX.pack(session.session_id, session.mark, timestamp_ms)
        return self.control(management.REQ, prefix + request)

    def _on_link_message(self, message: LinkMessage, arrival: Arrival) -> Outcome:
        if not management.is_management(message.content):
            return super()._on_link_message(message, arrival)
        header, ciphertext = management.split_management(message.content)
        require(header.type_octet == management.RSP, Reason.UNKNOWN_TYPE)
        require(self.session_kind_is_right(header), Reason.WRONG_SESSION_KIND)
        peer = self._check_addresses(header.destination, header.source, False, arrival.now_ns)
        require(control_tag(peer.key, header, ciphertext) == message.tag, Reason.BAD_TAG)
        body = crypt_control(peer.key, header, ciphertext)
        self.responses[body[:TAG_OCTETS]] = body[TAG_OCTETS:]
        return Handled(peer.address, management.RSP)

    # Data messages

    def seal_data(
        self,
        header: Header,
        payload: bytes | Body,
        form: Form | None = None,
        keys: Keys | None = None,
    ) -> Message:
        return seal_data(self.settings, keys or self.session.send_keys, header, payload, form)

    def broadcast_at(self, timestamp_ms: int, frame: bytes) -> Message:
        """`timestamp_ms` is on the session's clock. The far module must be a group's sender."""
        group, own = cast(OwnGroup, self.group), self.settings.address
        time_ms = group.clock_ms(self.session.epoch_ns) + timestamp_ms
        header = data_header(BROADCAST_ADDRESS, own, group.group_id, time_ms % 2**32)
        keys = broadcast_keys(self.settings.suite, group.secret, time_ms, own)
        return self.seal_data(header, self.pack(frame), keys=keys)

    # Control messages, which the reference's own state knows nothing of

    def control(
        self, type_octet: int, body: bytes, key: bytes | None = None, **header_changes: Any
    ) -> Message:
        key, nonce = key or self.peer.key, os.urandom(NONCE_OCTETS)
        header = control_header(type_octet, self.peer.address, self.settings.address, nonce)
        return seal_control(key, replace(header, **header_changes), body)

    def fragments_of(self, message: Message) -> list[Fragment]:
        """With an age of 0."""
        route, content = self._route(self.peer), message.header.encode() + message.body
        last = fragments.last_data(self.peer.key, message.header, content, 0)
        return [*fragments.split(*route, content), Fragment(*route, Part.LAST, last)]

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
