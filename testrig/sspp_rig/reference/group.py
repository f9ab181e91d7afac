"""The group that a sender of broadcasts makes when it starts. See "Broadcast"."""

from .bodies import Group
from .settings import NS_PER_MS, RandomSource


class OwnGroup:
    def __init__(self, random: RandomSource, origin_ns: int) -> None:
        self.group_id = random(1)[0] or 1
        self.secret = random(16)
        self.origin_ns = origin_ns
        self.last_broadcast_ms = 0
        self.last_broadcast_start_ns: int | None = None

    def clock_ms(self, now_ns: int) -> int:
        return (now_ns - self.origin_ns) // NS_PER_MS

    def for_session(self, epoch_ns: int) -> Group:
        return Group(self.group_id, self.clock_ms(epoch_ns), self.secret)


def session_time_ms(stamp_ms: int, group_epoch_ms: int) -> int:
    """A broadcast's `d`: its stamp less `group_epoch`, as a signed 32-bit number."""
    return (stamp_ms - group_epoch_ms + 2**31) % 2**32 - 2**31
