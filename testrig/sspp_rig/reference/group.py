"""The group that a sender of broadcasts makes when it starts. See "Broadcast"."""

from dataclasses import dataclass, replace

from .bodies import Group
from .proof import MAX_SLOTS, Signer, per_site_proof
from .settings import NS_PER_MS, GroupKind, RandomSource


@dataclass(frozen=True, repr=False)
class _Slot:
    long_term_key: bytes  # the member's, when it was given `site_key`
    site_key: bytes


class OwnGroup:
    def __init__(
        self, random: RandomSource, origin_ns: int, kind: GroupKind = GroupKind.SHARED
    ) -> None:
        self.kind = kind
        self.origin_ns = origin_ns
        self.last_broadcast_ms = 0
        self.last_broadcast_start_ns: int | None = None
        self._random = random
        self._make(random(1)[0] or 1)

    def renew(self) -> None:
        """Another id, and new slots, keys and secret. The clock goes on."""
        others = [group_id for group_id in range(1, 256) if group_id != self.group_id]
        self._make(others[self._random(1)[0] % len(others)])

    def _make(self, group_id: int) -> None:
        self.group_id = group_id
        self.secret = self._random(16)
        self._signer = Signer(self._random) if self.kind is GroupKind.SIGNED else None
        self._slots: dict[int, _Slot] = {}  # by address, in the order of the slots

    def clock_ms(self, now_ns: int) -> int:
        return (now_ns - self.origin_ns) // NS_PER_MS

    def for_session(self, epoch_ns: int, address: int, long_term_key: bytes) -> Group | None:
        """What this member is given, which is nothing if no slot is left for it."""
        group = Group(self.group_id, self.clock_ms(epoch_ns), self.secret, self.kind)
        if self._signer is not None:
            return replace(group, public_key=self._signer.public_key)
        if self.kind is GroupKind.SHARED:
            return group
        slot = self._slots.get(address)
        if slot is None and len(self._slots) == MAX_SLOTS:
            return None
        if slot is None or slot.long_term_key != long_term_key:
            slot = self._slots[address] = _Slot(long_term_key, self._random(16))
        return replace(group, slot=list(self._slots).index(address), site_key=slot.site_key)

    def prove(self, text: bytes, tag_octets: int) -> bytes:
        """Only for a per-site or a signed group."""
        if self._signer is not None:
            return self._signer.sign(text)
        return per_site_proof([slot.site_key for slot in self._slots.values()], text, tag_octets)


def session_time_ms(timestamp_ms: int, group_epoch_ms: int) -> int:
    """A broadcast's `d`: its timestamp less `group_epoch`, as a signed 32-bit number."""
    return (timestamp_ms - group_epoch_ms + 2**31) % 2**32 - 2**31
