"""What the two clocks have in common: a four-wire Modbus RTU line with a drop for each RTU."""

import sched
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ..cable import BITS_PER_CHARACTER
from .registers import POINT_LEN, WRITE_REQUEST_LEN, Command

PROTOCOL = "modbus-rtu"
MASTER = 0
"""Its station. The RTUs' follow, in order of address."""
TURNAROUND_S = 0.02


@dataclass(frozen=True)
class Line:
    suite: str
    baud: int
    uart: str
    rtus: Sequence[int]
    points: int
    seed: int

    @property
    def character_s(self) -> float:
        return BITS_PER_CHARACTER / self.baud

    @property
    def frame_end_s(self) -> float:
        """From the last stop bit. Modbus allows a silence of 1.5 characters before the next."""
        return 2.5 * self.character_s

    @property
    def pause_s(self) -> float:
        """The master's, after each exchange. It has room for a forger's exchange.

        With less, the master takes the forger's reply for its own, and stays one reply behind.
        """
        return max(0.1, 24 * self.character_s)

    @property
    def timeout_s(self) -> float:
        """The master's, by the manual's rule. It is the same with and without units."""
        exchange_len = WRITE_REQUEST_LEN + 8 + POINT_LEN * self.points
        return 0.2 + (3 * exchange_len + 125) * self.character_s


class Bench(Protocol):
    """Times are the grid's, in seconds. `events` run whenever the master waits."""

    events: sched.scheduler

    def now_s(self) -> float: ...

    def wait(self, duration_s: float) -> None: ...

    def read(self, rtu: int, points: int) -> bytes | None:
        """`None` if the poll was lost."""

    def write(self, rtu: int, command: Command) -> bool:
        """Whether it was acknowledged."""

    def overhear(self) -> bytes:
        """What has gone on the line toward the RTUs since the last call."""

    def inject(self, octets: bytes) -> None:
        """Sends toward the RTUs."""

    def set_cut(self, station: int, is_cut: bool) -> None:
        """While it is cut, nothing that this station sends arrives."""
