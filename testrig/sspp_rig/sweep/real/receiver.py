"""How a pyserial device hears its port. It knows frames by their exact bytes."""

from collections.abc import Iterator

from ..plan import Wiring

# Read times are not wire times: a USB adapter holds input for 16 ms, and the host can stall.
_READ_JITTER_S = 0.025
_KEPT_BYTES = 2048


class Receiver:
    def __init__(self, wiring: Wiring) -> None:
        self._character_s = wiring.device_port.character_s
        self._minds_gaps = wiring.minds_gaps
        self.count = 0
        """Of all the bytes that it has heard."""
        self._heard = bytearray()
        self._arrivals: list[float] = []

    def hear(self, octets: bytes, read_at: float) -> Iterator[float]:
        """Takes one byte at each step, and yields when its stop bit came."""
        for index, octet in enumerate(octets):
            arrived_at = read_at - (len(octets) - 1 - index) * self._character_s
            if self._arrivals:
                arrived_at = max(arrived_at, self._arrivals[-1])
                gap_s = arrived_at - self._arrivals[-1] - self._character_s
                if self._minds_gaps and gap_s > 1.5 * self._character_s + _READ_JITTER_S:
                    del self._heard[:], self._arrivals[:]
            del self._heard[:-_KEPT_BYTES], self._arrivals[:-_KEPT_BYTES]
            self.count += 1
            self._heard.append(octet)
            self._arrivals.append(arrived_at)
            yield arrived_at

    def has_just_heard(self, frame: bytes) -> float | None:
        """When this frame's first start bit came, if the latest byte ended it."""
        if not self._heard.endswith(frame):
            return None
        return self._arrivals[-len(frame)] - self._character_s
