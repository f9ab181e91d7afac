"""A bounded record of what crossed the module's two ports in one case."""

import time
from collections import deque
from dataclasses import dataclass

from .verdicts import Evidence, hex_of

LINE = "line"
PLAINTEXT = "plaintext"
_ENTRIES_KEPT = 40


@dataclass
class _Entry:
    at_s: float
    label: str
    octets: bytes | None


class Transcript:
    def __init__(self) -> None:
        self._started_s = time.monotonic()
        self._entries: deque[_Entry] = deque(maxlen=_ENTRIES_KEPT)
        self._sent: deque[str] = deque(maxlen=4)
        self._seen = {LINE: bytearray(), PLAINTEXT: bytearray()}

    def start_step(self) -> None:
        """A failure shows what was sent and seen from here on."""
        self._sent.clear()
        for octets in self._seen.values():
            octets.clear()

    def sent(self, port: str, what: str, octets: bytes) -> None:
        # A step's first message is what it tests, so repeats must not push that one out.
        if len(self._sent) == self._sent.maxlen:
            del self._sent[1]
        self._sent.append(f"{port}, {what}: {hex_of(octets)}")
        self._add(f"sent on {port}, {what}", octets)

    def seen(self, port: str, octets: bytes) -> None:
        self._seen[port] += octets
        label = f"seen on {port}"
        last = self._entries[-1] if self._entries else None
        if last and last.label == label and last.octets:
            last.octets += octets
        else:
            self._add(label, octets)

    def note(self, text: str) -> None:
        self._add(text, None)

    def _add(self, label: str, octets: bytes | None) -> None:
        self._entries.append(_Entry(time.monotonic() - self._started_s, label, octets))

    def evidence(self, expected: str) -> Evidence:
        seen = (f"{port}: {hex_of(bytes(octets))}" for port, octets in self._seen.items())
        lines = (
            f"{entry.at_s:7.3f} s  {entry.label}"
            + ("" if entry.octets is None else f": {hex_of(entry.octets)}")
            for entry in self._entries
        )
        sent = "\n".join(self._sent) or "nothing"
        return Evidence(sent, expected, "\n".join(seen), "\n".join(lines))
