"""A receiver's estimate of its peer's clock. See "The session clock"."""

from dataclasses import dataclass

from .settings import NS_PER_MS

NUMBERED_LAG_MS = 255

_DRIFT_DIVISOR = 5000


@dataclass(frozen=True)
class Arrival:
    """When a message's last octet came, and its line time."""

    now_ns: int
    line_time_ns: int
    age_ms: int | None = None  # only if it came in fragments

    @property
    def in_fragments(self) -> bool:
        return self.age_ms is not None


@dataclass
class PeerClock:
    epoch_ns: int
    corrected_ns: int

    @classmethod
    def after_sending(cls, started_ns: int, line_time_ns: int) -> "PeerClock":
        """The earliest that our OPN or ACK can have reached the peer."""
        epoch_ns = started_ns + line_time_ns
        return cls(epoch_ns=epoch_ns, corrected_ns=epoch_ns)

    def reading_ms(self, now_ns: int) -> int:
        return (now_ns - self.epoch_ns) // NS_PER_MS

    def drift_ns(self, now_ns: int) -> int:
        # On a line faster than configured, an answer can come before `peer_epoch`.
        return max(0, now_ns - self.corrected_ns) // _DRIFT_DIVISOR

    def lead_ns(self, timestamp_ms: int, now_ns: int) -> int:
        """How far `peer_epoch + timestamp` is after `now`."""
        return self.epoch_ns + timestamp_ms * NS_PER_MS - now_ns

    def delay_ns(self, timestamp_ms: int, arrival: Arrival) -> int:
        return arrival.now_ns - (self.epoch_ns + timestamp_ms * NS_PER_MS + arrival.line_time_ns)

    def correct(self, timestamp_ms: int, arrival: Arrival) -> None:
        drift_ns = self.drift_ns(arrival.now_ns)
        step_ns = max(-drift_ns, min(self.delay_ns(timestamp_ms, arrival), drift_ns))
        self.epoch_ns = min(self.epoch_ns + step_ns, arrival.now_ns - timestamp_ms * NS_PER_MS)
        self.corrected_ns = arrival.now_ns

    def correct_for_lagging_timestamp(self, timestamp_ms: int, arrival: Arrival) -> None:
        """Correct with `delay - 255 ms`, as after any DTA on a numbered compact session."""
        line_time_ns = arrival.line_time_ns + NUMBERED_LAG_MS * NS_PER_MS
        self.correct(timestamp_ms, Arrival(arrival.now_ns, line_time_ns))
