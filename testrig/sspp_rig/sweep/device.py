"""A field device with its line and poll list: a profile, a user's scenario or a recording."""

import functools
import random
from collections.abc import Callable
from dataclasses import dataclass

from ..cable import DEFAULT_UART

BAUD_RANGE = range(300, 115_201)
PERIOD_RANGE_S = (0.01, 3600)
BAUDS = (1200, 2400, 4800, 9600, 19200)
PERIODS_S = (1.0, 2.0, 3.0, 5.0)
ROUND_ROBIN_PAUSE_S = 0.1
TESTS = ("polling", "control", "window", "failover", "noise", "multi-drop")
DEFAULT_ADDRESS = 10
DEFAULT_DROPS = 3
# On the real clock each takes seven files, and a process may usually have 1024 open.
MAX_DROPS = 100
# Room for every number of sites that `sspp-rig broadcast` takes.
MAX_LIST_LEN = 128
# A prime, so that the list does not fall into step with a poll list.
_DRAWS = 10_007


@dataclass(frozen=True)
class Turnaround:
    """From a request's last byte to its response's first."""

    mean_s: float = 0
    characters: float = 0
    """Added, at the speed of the device's port."""
    deviation_s: float = 0
    min_s: float = 0

    def draws_s(self, character_s: float, seed: int) -> list[float]:
        return [draw + self.characters * character_s for draw in _draws_s(self, seed)]


@functools.lru_cache(maxsize=64)
def _draws_s(turnaround: Turnaround, seed: int) -> list[float]:
    """A gamma distribution above the minimum: a floor and a long tail, as devices show."""
    above_s, deviation_s = turnaround.mean_s - turnaround.min_s, turnaround.deviation_s
    if not deviation_s:
        return [turnaround.mean_s]
    shape, scale_s = (above_s / deviation_s) ** 2, deviation_s**2 / above_s
    draw = random.Random(seed).gammavariate
    return [turnaround.min_s + draw(shape, scale_s) for _ in range(_DRAWS)]


@dataclass(frozen=True)
class Frames:
    request: bytes | None
    response: tuple[bytes, ...]

    @property
    def size(self) -> int:
        return len(self.request or b"") + sum(map(len, self.response))


@dataclass(frozen=True)
class Poll:
    name: str
    variants: tuple[Frames, ...]
    """Used in turn, so that a late response is not taken for the next one."""
    turnaround: Turnaround
    every_s: float | None = None
    """If set, it is outside the cycle, on a timer of its own."""
    address: int = DEFAULT_ADDRESS
    changing_percent: float | None = None
    """Of its response's points, from one turn to the next. If it is not known, all of them."""
    has_turns: bool = False
    """Its variants follow from one another, so it must take them in their order."""


@dataclass(frozen=True)
class Schedule:
    period_s: float | None
    """Time-slice polling, or round-robin if `None`."""
    pause_s: float = 0

    @classmethod
    def of(cls, period_s: float | None, own_pause_s: float | None) -> "Schedule":
        usual_s = ROUND_ROBIN_PAUSE_S if period_s is None else 0
        return cls(period_s, usual_s if own_pause_s is None else own_pause_s)

    @property
    def scheme(self) -> str:
        return "round-robin" if self.period_s is None else "time-slice"


ROUND_ROBIN = Schedule(None, ROUND_ROBIN_PAUSE_S)
STUDY_SCHEDULES = (*map(Schedule, PERIODS_S), ROUND_ROBIN)


@dataclass(frozen=True)
class Device:
    name: str
    protocol: str
    polls: tuple[Poll, ...]
    description: str
    round_robin_polls: tuple[Poll, ...] | None = None
    """If round-robin polling has a list of its own."""
    polls_at: Callable[[int], tuple[Poll, ...]] | None = None
    """A profile's cycle for a device at any address."""
    is_multi_drop: bool = False
    """Each address in its polls is a site of its own."""
    duplex: str = "full"
    schedules: tuple[Schedule, ...] = STUDY_SCHEDULES
    pause_s: float | None = None
    """The master's own, which it keeps at any period."""
    bauds: tuple[int, ...] = BAUDS
    framing: str = "8N1"
    plaintext_baud: int | None = None
    plaintext_framing: str | None = None
    uart: str = DEFAULT_UART
    key_up_s: float = 0
    timeout_s: float | None = None
    """The master's. With none it waits for as long as an answer could take."""
    tests: tuple[str, ...] = TESTS
    """Those that make sense for it."""
    changing_percent: float | None = None
    """In place of each poll's own."""
    is_recorded: bool = False
    first_command: str | None = None
    """The file and line of a recorded request that could change an outstation."""

    @property
    def sites(self) -> tuple[int, ...]:
        """The first is that of the cycle's first poll."""
        polls = sorted(self.polls, key=lambda poll: poll.every_s is not None)
        return tuple(dict.fromkeys(poll.address for poll in polls)) if self.is_multi_drop else ()

    @property
    def is_stack(self) -> bool:
        """A real SCADA stack makes the frames, and the polls only name its requests."""
        return not any(variant.size for poll in self.polls for variant in poll.variants)
