"""The bodies of control messages, and their extensions. See "OPN" to "Extensions".

Each body keeps the octets after its last field as they came, because session keys depend on them.
Only lengths are judged here, so any values can be encoded.
"""

import struct
from dataclasses import astuple, dataclass, replace
from enum import IntEnum, IntFlag
from typing import Any, Self

from .alarms import Counts
from .outcomes import Reason, require
from .proof import is_on_curve
from .settings import GroupKind, is_compact

MAX_BODY_OCTETS = 512
DATA_SESSION = 1
NO_MARK = bytes(4)

_FEATURES_TYPE = 1
_ALARMS_TYPE = 5
_GROUP_OCTETS = {GroupKind.SHARED: 23, GroupKind.PER_SITE: 40, GroupKind.SIGNED: 56}

_OPN = struct.Struct(">BHBBB4sI")
_ACK = struct.Struct(">14sIBI")
_BEG = struct.Struct(">14s14sI")
_CLS = struct.Struct(">14s14s")
_ERR = struct.Struct(">BB10s")


class ErrorCode(IntEnum):
    UNKNOWN_SESSION = 1
    WRONG_SUITE = 2
    WRONG_PROTOCOL = 3


class Feature(IntFlag):
    NONE = 0
    NUMBERED = 0x01
    DATA_BEHIND = 0x02
    GROUP_IN_BEG = 0x04
    QUEUE_TIMES = 0x08
    FRAGMENTS = 0x10
    KEEPS_TABLES = 0x20
    ALARMS = 0x40


def share_octets(suite_number: int) -> int:
    return 32 if is_compact(suite_number) else 16


def _split(layout: struct.Struct, body: bytes) -> tuple[tuple[Any, ...], bytes]:
    require(layout.size <= len(body) <= MAX_BODY_OCTETS, Reason.BAD_BODY)
    return layout.unpack_from(body), body[layout.size :]


def _split_share(rest: bytes, suite_number: int) -> tuple[bytes, bytes]:
    length = share_octets(suite_number)
    require(len(rest) >= length, Reason.BAD_BODY)
    return rest[:length], rest[length:]


@dataclass(frozen=True)
class Opn:
    kind: int
    suite: int
    tag_octets: int
    protocol: int
    session_id: int
    mark: bytes
    lifetime_s: int
    share: bytes
    extensions: bytes = b""

    def encode(self) -> bytes:
        return _OPN.pack(*astuple(self)[:-2]) + self.share + self.extensions

    @classmethod
    def decode(cls, body: bytes) -> Self:
        (kind, suite, tag_octets, protocol, session_id, mark, lifetime_s), rest = _split(_OPN, body)
        share, rest = _split_share(rest, suite)
        return cls(kind, suite, tag_octets, protocol, session_id, mark, lifetime_s, share, rest)


@dataclass(frozen=True)
class Ack:
    opn_nonce: bytes
    timestamp_ms: int
    session_id: int
    lifetime_s: int
    share: bytes
    extensions: bytes = b""

    def encode(self) -> bytes:
        return _ACK.pack(*astuple(self)[:-2]) + self.share + self.extensions

    @classmethod
    def decode(cls, body: bytes, suite_number: int) -> Self:
        (opn_nonce, timestamp_ms, session_id, lifetime_s), rest = _split(_ACK, body)
        share, rest = _split_share(rest, suite_number)
        return cls(opn_nonce, timestamp_ms, session_id, lifetime_s, share, rest)


@dataclass(frozen=True)
class Beg:
    opn_nonce: bytes
    ack_nonce: bytes
    timestamp_ms: int
    extensions: bytes = b""

    def encode(self) -> bytes:
        return _BEG.pack(self.opn_nonce, self.ack_nonce, self.timestamp_ms) + self.extensions

    @classmethod
    def decode(cls, body: bytes) -> Self:
        (opn_nonce, ack_nonce, timestamp_ms), rest = _split(_BEG, body)
        return cls(opn_nonce, ack_nonce, timestamp_ms, rest)


@dataclass(frozen=True)
class Cls:
    opn_nonce: bytes
    ack_nonce: bytes
    extensions: bytes = b""

    def encode(self) -> bytes:
        return _CLS.pack(self.opn_nonce, self.ack_nonce) + self.extensions

    @classmethod
    def decode(cls, body: bytes) -> Self:
        (opn_nonce, ack_nonce), rest = _split(_CLS, body)
        return cls(opn_nonce, ack_nonce, rest)


@dataclass(frozen=True)
class Err:
    code: int
    session_id: int
    cause: bytes
    extensions: bytes = b""

    def encode(self) -> bytes:
        return _ERR.pack(self.code, self.session_id, self.cause) + self.extensions

    @classmethod
    def decode(cls, body: bytes) -> Self:
        (code, session_id, cause), rest = _split(_ERR, body)
        return cls(code, session_id, cause, rest)


@dataclass(frozen=True)
class Group:
    group_id: int
    epoch_ms: int
    secret: bytes
    kind: GroupKind = GroupKind.SHARED
    slot: int = 0  # per-site only, as is `site_key`
    site_key: bytes = b""
    public_key: bytes = b""  # signed only

    def masked(self, mask: bytes) -> "Group":
        """With the mask put on the secret, or taken off it."""
        secret = bytes(a ^ b for a, b in zip(self.secret, mask, strict=True))
        return replace(self, secret=secret)


def extension(extension_type: int, value: bytes) -> bytes:
    return bytes([extension_type, len(value)]) + value


def features_extension(features: Feature) -> bytes:
    return extension(_FEATURES_TYPE, bytes([features])) if features else b""


def alarms_extension(counts: Counts) -> bytes:
    return extension(_ALARMS_TYPE, counts.encode())


def group_extension(group: Group) -> bytes:
    value = bytes([group.group_id]) + group.epoch_ms.to_bytes(6) + group.secret
    if group.kind is GroupKind.PER_SITE:
        value += bytes([group.slot]) + group.site_key
    return extension(group.kind, value + group.public_key)


def split_extensions(octets: bytes) -> dict[int, bytes]:
    """The last value of each type, in the order they came, up to an extension that is cut short."""
    values: dict[int, bytes] = {}
    while len(octets) >= 2 and len(octets) >= (end := 2 + octets[1]):
        values.pop(octets[0], None)
        values[octets[0]] = octets[2:end]
        octets = octets[end:]
    return values


def find_features(extensions: bytes) -> Feature:
    value = split_extensions(extensions).get(_FEATURES_TYPE)
    return Feature(value[0]) if value else Feature.NONE


def find_alarms(extensions: bytes) -> Counts | None:
    return Counts.decode(split_extensions(extensions).get(_ALARMS_TYPE, b""))


def find_group(extensions: bytes) -> Group | None:
    values = split_extensions(extensions)
    # The three kinds count as one type.
    kind = next((GroupKind(t) for t in reversed(values) if t in _GROUP_OCTETS), None)
    if kind is None or len(value := values[kind]) < _GROUP_OCTETS[kind] or value[0] == 0:
        return None
    group = Group(value[0], int.from_bytes(value[1:7]), value[7:23], kind)
    if kind is GroupKind.PER_SITE:
        return replace(group, slot=value[23], site_key=value[24:40])
    if kind is GroupKind.SIGNED:
        return replace(group, public_key=value[23:56]) if is_on_curve(value[23:56]) else None
    return group
