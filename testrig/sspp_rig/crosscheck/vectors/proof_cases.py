"""Per-site and signed broadcasts as members see them, since senders' signatures all differ."""

from collections.abc import Callable, Iterator

from cryptography.hazmat.primitives.asymmetric.ec import ECDSA
from cryptography.hazmat.primitives.hashes import SHA256

from ...bits import flipped
from ...reference import GroupKind, Reason
from ...reference.group import OwnGroup
from ...reference.proof import P256_ORDER
from ..spec import Json
from .conversation import RTU_BROADCAST, Conversation

_MODES = {"per-site": GroupKind.PER_SITE, "signed": GroupKind.SIGNED}
_OF_THE_SENDER = ("send", "from", "sent_ms", "random")
_OF_THE_RECEIVER = ("arrives_ms", "session", "answer")


class _AlteringGroup(OwnGroup):
    alter: Callable[[bytes], bytes] = bytes

    def prove(self, text: bytes, tag_octets: int) -> bytes:
        if self._signer:
            # RFC 6979, so that the file comes out the same each time.
            self._signer.algorithm = ECDSA(SHA256(), deterministic_signing=True)
        return self.alter(super().prove(text, tag_octets))


class _MembersOnly(Conversation):
    """Leaves the first module out of the case: its messages are just put on the line."""

    def send_broadcasts_as(self, kind: GroupKind) -> None:
        self.group = _AlteringGroup(self._invent, 0, kind)
        self.players[self.first].module.group = self.group

    def broadcast(
        self,
        what: str,
        reason: Reason | None = None,
        alter: Callable[[bytes], bytes] = bytes,
        late_ms: int = 0,
    ) -> bytes:
        self.group.alter = alter
        return self.send(what, "broadcast", frame=RTU_BROADCAST, reason=reason, late_ms=late_ms)

    def as_json(self) -> Json:
        messages = [self._without_sender(message) for message in self.messages]
        return {"name": self.name, "modules": self.specs[1:], "messages": messages}

    def _without_sender(self, message: Json) -> Json:
        if message["to"] == self.first:
            kept = {name: v for name, v in message.items() if name not in _OF_THE_RECEIVER}
            return kept | {"outcome": "not-received"}
        return {name: v for name, v in message.items() if name not in _OF_THE_SENDER}


def cases() -> Iterator[Conversation]:
    for mode in _MODES:
        for suite in ("1", "2", "3-unkeyed", "compact"):
            yield _proven(mode, suite)


def _with_other_s(signature: bytes) -> bytes:
    return signature[:32] + (P256_ORDER - int.from_bytes(signature[32:])).to_bytes(32)


def _proven(mode: str, suite: str) -> Conversation:
    c = _MembersOnly.shared(f"suite {suite}: {mode} broadcasts, at two members", suite, 2)
    kind = _MODES[mode]
    c.send_broadcasts_as(kind)
    # One has its group from a BEG, and the other from an ACK.
    c.handshake(1, 2).handshake(3, 1)
    c.now_ms += 300
    line = c.broadcast("a broadcast")
    c.inject("the same, at the other member", line, to=3)
    c.inject("replay: the broadcast again", line, Reason.REPLAYED)

    line = c.broadcast(
        "the proof's first bit is wrong", Reason.BAD_TAG, lambda p: flipped(p, 0, bit=7)
    )
    if kind is GroupKind.PER_SITE:
        c.inject("the same, at the member whose slot is whole", line, to=3)
        c.broadcast("the count of slots is wrong", Reason.BAD_TAG, lambda p: p[:-1] + b"\x01")
    else:
        c.broadcast("the signature's other s", alter=_with_other_s)
        c.broadcast("a signature of zeros", Reason.BAD_TAG, lambda p: bytes(len(p)))

    c.group.kind = GroupKind.SHARED
    c.broadcast("forged: the suite's own tag, which any member can make", Reason.BAD_TAG)
    c.group.kind = kind
    c.broadcast("a late broadcast", Reason.LATE, late_ms=3100)
    c.broadcast("a broadcast after all those")
    return c
