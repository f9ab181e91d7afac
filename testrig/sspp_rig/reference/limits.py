"""The rate limit on answers that anyone can provoke. See "Renewing, closing and recovering"."""

from .settings import NS_PER_S

_LINE_SHARE_DIVISOR = 20  # 5 %


class RateLimit:
    """A burst, and after that 5 % of the line's time and at most one message a second."""

    def __init__(self, burst: int, line_time_ns: int) -> None:
        self._burst = burst
        self._interval_ns = max(NS_PER_S, _LINE_SHARE_DIVISOR * line_time_ns)
        self._full_at_ns: int | None = None

    def take(self, now_ns: int) -> bool:
        full_at_ns = now_ns if self._full_at_ns is None else max(self._full_at_ns, now_ns)
        if full_at_ns - now_ns > (self._burst - 1) * self._interval_ns:
            return False
        self._full_at_ns = full_at_ns + self._interval_ns
        return True

    def refill(self) -> None:
        self._full_at_ns = None
