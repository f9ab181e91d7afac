"""The payloads of a stream that has no frames. See "Transparent mode"."""

from .settings import NS_PER_MS

MAX_OCTETS = 1024
PAUSE_UNIT_NS = 4 * NS_PER_MS
MAX_PAUSE_NS = 255 * PAUSE_UNIT_NS


def payload_of(octets: bytes, pause_ns: int = 0) -> bytes:
    return bytes([min(pause_ns, MAX_PAUSE_NS) // PAUSE_UNIT_NS]) + octets


def pause_ns_of(payload: bytes) -> int:
    return payload[0] * PAUSE_UNIT_NS


def next_number(last: int) -> int:
    return last % 255 + 1


class Cutter:
    """Ends a payload at a silence, or when it is full."""

    def __init__(self, char_ns: int, silence_ns: int) -> None:
        self._char_ns, self._silence_ns = char_ns, silence_ns
        self._buffer = b""
        self._pause_ns = self._last_octet_ns = 0

    def feed(self, octets: bytes, now_ns: int) -> list[bytes]:
        """The payloads that have ended. Call it with no octets too, so that it notices silence."""
        quiet_ns = now_ns - self._last_octet_ns - len(octets) * self._char_ns
        payloads = []
        if quiet_ns >= self._silence_ns:
            payloads = self._cut(least_octets=1)
            self._pause_ns = quiet_ns
        if octets:
            self._buffer, self._last_octet_ns = self._buffer + octets, now_ns
        return payloads + self._cut(MAX_OCTETS)

    def _cut(self, least_octets: int) -> list[bytes]:
        payloads = []
        while len(self._buffer) >= least_octets:
            payloads.append(payload_of(self._buffer[:MAX_OCTETS], self._pause_ns))
            self._buffer, self._pause_ns = self._buffer[MAX_OCTETS:], 0
        return payloads
