"""The exchanges that are compared, and one design's figure for one of them."""

from dataclasses import dataclass

from .. import frames
from ..frames import Exchange
from ..link import PROTOCOLS

EXCHANGES = {
    protocol: (frames.small_exchange(protocol), frames.long_exchange(protocol))
    for protocol in PROTOCOLS
}
MEASURED, COMPUTED = "measured", "computed"


@dataclass(frozen=True)
class Figure:
    design: str
    basis: str
    protocol: str
    exchange: Exchange
    added_characters: float
    total_characters: float | None = None
    samples: int | None = None
    left_out: int | None = None
    """Exchanges that were lost, or whose frames did not cross whole."""
