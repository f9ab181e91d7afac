"""One run of a master and its outstations over a line, and its outcome. Both clocks take these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from ..cable import IDEAL
from ..link import BARE

EXTERNAL = "external"
"""The suite of whatever the user has wired between two ports."""

Part = Literal["line", "master-unit", "field-unit"]
"""The field unit is the first site's."""
Seconds = NDArray[np.float64]


@dataclass(frozen=True)
class Port:
    baud: int
    framing: str = "8N1"

    @property
    def parity(self) -> str:
        return self.framing[1]

    @property
    def stop_bits(self) -> int:
        return int(self.framing[2])

    @property
    def character_s(self) -> float:
        return (9 + (self.parity != "N") + self.stop_bits) / self.baud


@dataclass(frozen=True)
class Wiring:
    protocol: str
    suite: str
    line: Port
    plaintext: Port
    key_up_s: float = 0
    bit_error_rate: float = 0
    is_half_duplex: bool = False
    sites: Sequence[int] = ()
    """The SCADA address at each drop of a shared line. With none it is point to point."""
    uart: str = IDEAL
    """At both ports of every unit."""

    @property
    def device_port(self) -> Port:
        return self.line if self.suite == BARE else self.plaintext

    @property
    def minds_gaps(self) -> bool:
        """A frame needs silence before it, and must have none within."""
        return self.protocol in ("modbus-rtu", "iec101")

    @property
    def frame_gap_s(self) -> float:
        """The silence that a master leaves before its next request."""
        return max(4 * self.device_port.character_s, 0.002) if self.minds_gaps else 0


@dataclass(frozen=True)
class Exchange:
    request: bytes | None
    """`None` for an unsolicited response."""
    response: tuple[bytes, ...]
    """With no frames, the exchange ends when its request arrives."""
    turnarounds: int
    """Which of the plan's lists the outstation draws from."""
    timeout_s: float
    """From the request's first byte to the response's last."""
    site: int = 0
    """Which of the wiring's sites answers."""


@dataclass(frozen=True)
class Extra:
    """A poll on a timer of its own, which goes between cycles and is not counted as one."""

    exchanges: Sequence[int]
    """These go round."""
    first_s: float
    every_s: float


@dataclass(frozen=True)
class Fault:
    at_s: float
    part: Part
    works: bool


@dataclass(frozen=True)
class Plan:
    wiring: Wiring
    exchanges: Sequence[Exchange]
    turnarounds_s: Sequence[Sequence[float]]
    """From a request's last byte to its response's first. Each list is used round and round."""
    cycles: Sequence[Sequence[int]]
    """The exchanges of each cycle. These too go round."""
    pause_s: float
    """After every exchange."""
    seed: int
    period_s: float | None = None
    """A cycle starts at the next multiple of this, or at once if the last one overran it."""
    extras: Sequence[Extra] = ()
    warm_up: Sequence[int] = ()
    """Exchanges that come first and are not measured, as to open the sessions of a shared line."""
    duration_s: float = 0
    min_cycles: int = 0
    min_line_bytes: int = 0
    """Virtual clock only. The run ends between cycles, once it has met these and the duration."""
    faults: Sequence[Fault] = ()
    """In order of time."""
    min_rekeys: int = 0
    """The run also waits for these, at the default lifetime. It polls from shortly before each
    until it is over, and its times leave out the idle time between. Virtual clock only."""
    master_timeout_s: float | None = None
    """What the units are told of the master's timeout. Virtual clock only."""

    @property
    def is_for_stack(self) -> bool:
        """It has no frames: a real SCADA stack makes them. Real clock only."""
        return not any(exchange.request or exchange.response for exchange in self.exchanges)

    def in_cycle(self, outcome: "Outcome") -> NDArray[np.bool_]:
        """Which of its polls were not on a timer of their own."""
        return ~np.isin(outcome.exchange, [e for extra in self.extras for e in extra.exchanges])


Sample = tuple[int, float, float | None, float | None, float | None]
"""One poll, as the first five fields of an `Outcome`."""


@dataclass(frozen=True)
class Outcome:
    """An entry in each array for each poll. What never happened is NaN."""

    exchange: NDArray[np.intp]
    began_s: Seconds
    delivered_s: Seconds
    """From the request's first start bit to its last stop bit at the outstation."""
    first_byte_s: Seconds
    """From the same to the response's first start bit at the master: the study's measure. An
    unsolicited response has none."""
    last_byte_s: Seconds
    span_s: float
    """Until the cycle after the last would have begun."""
    line_bytes: int | None
    gapped_frames: int | None = None
    """Requests and responses that a device heard with a silence of over 1.5 characters in them."""
    rekeys: int | None = None
    """Sessions that opened while the master was polling. Only the simulator counts these two."""

    @classmethod
    def of(
        cls, samples: Sequence[Sample] | Seconds, span_s: float, line_bytes: int | None, **more: int
    ) -> "Outcome":
        exchange, began, delivered, first, last = np.asarray(samples, dtype=np.float64).T
        exchange = exchange.astype(np.intp)
        return cls(exchange, began, delivered, first, last, span_s, line_bytes, **more)

    @property
    def answered(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.last_byte_s)

    @property
    def lost(self) -> int:
        return int(np.count_nonzero(~self.answered))

    @property
    def longest_s(self) -> float | None:
        return float(np.nanmax(self.last_byte_s)) if self.answered.any() else None


class Clock(Protocol):
    def run(self, plan: Plan) -> Outcome:
        """Raises `StoppedError` soon after the sweep is told to stop."""
