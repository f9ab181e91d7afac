"""A site's counts of what has gone wrong, and what its master learns from them. See "Alarms"."""

import hmac
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

from .keys import Keys
from .outcomes import Reason
from .settings import is_compact

BOOT_OCTETS = COUNT_OCTETS = 4
MAX_COUNT = 2**28 - 1
REPORT_OCTETS = 12


class Kind(IntEnum):
    BAD_MAC = 1
    REPLAYED = 2
    LATE = 3
    PLAINTEXT_PORT_LOST = 4
    PLAINTEXT_PORT_BACK = 5
    CIPHERTEXT_PORT_LOST = 6
    CONFIG_CHANGED = 7


KIND_OF_REFUSAL = {
    Reason.BAD_TAG: Kind.BAD_MAC,
    Reason.REPLAYED: Kind.REPLAYED,
    Reason.LATE: Kind.LATE,
    Reason.AHEAD: Kind.LATE,
    Reason.TOO_SLOW: Kind.LATE,
}


@dataclass(frozen=True)
class Learned:
    alarm: str  # a kind's name, or "restart"
    count: int
    earlier: bool = False


@dataclass
class Counts:
    """A site's own, or what its master holds of them."""

    boot_number: bytes
    values: dict[Kind, int] = field(default_factory=lambda: dict.fromkeys(Kind, 0))

    def add(self, kind: Kind, more: int = 1) -> None:
        self.values[kind] = min(self.values[kind] + more, MAX_COUNT)

    def count(self, kind: Kind) -> bytes:
        return (kind << 28 | self.values[kind]).to_bytes(COUNT_OCTETS)

    def encode(self) -> bytes:
        """The value of extension 5."""
        return self.boot_number + b"".join(self.count(kind) for kind in Kind if self.values[kind])

    @classmethod
    def decode(cls, value: bytes) -> Self | None:
        if len(value) < BOOT_OCTETS:
            return None
        counts = cls(value[:BOOT_OCTETS])
        for end in range(BOOT_OCTETS + COUNT_OCTETS, len(value) + 1, COUNT_OCTETS):
            counts.take(value[end - COUNT_OCTETS : end])
        return counts

    def take(self, count: bytes, *, earlier: bool = False) -> list[Learned]:
        """Step 3 of "In the handshake"."""
        number, value = divmod(int.from_bytes(count), MAX_COUNT + 1)
        if number not in set(Kind) or (more := value - self.values[Kind(number)]) <= 0:
            return []
        self.values[Kind(number)] = value
        return [Learned(Kind(number).name.lower(), more, earlier)]


def after_handshake(held: Counts | None, told: Counts) -> tuple[Counts, list[Learned]]:
    """What the master holds once a session with alarms is current, and what it has learnt."""
    earlier, learned = held is None, []
    if held is None or held.boot_number != told.boot_number:
        held, learned = Counts(told.boot_number), [] if earlier else [Learned("restart", 1)]
    for kind in Kind:
        learned += held.take(told.count(kind), earlier=earlier)
    return held, learned


def report_data(suite: int, keys: Keys, count: bytes) -> bytes:
    """The count and its tag."""
    digest = "sha256" if is_compact(suite) else "sha1"
    return (count + hmac.digest(keys.mac_key, b"SSPP1 alarm" + count, digest))[:REPORT_OCTETS]
