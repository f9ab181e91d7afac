"""Designs that the rig cannot run. Their figures come from a formula."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .figure import COMPUTED, EXCHANGES, Figure


@dataclass(frozen=True)
class Design:
    name: str
    added_to_frame: Callable[[int], int]
    """Character times, by the frame's length."""
    rests_on: str


DESIGNS = (
    Design(
        "SSP21",
        lambda length: length + 41,
        "n + 41 for a frame of n bytes, worked out from its specification for a sender that "
        "streams and a receiver that holds the frame back until its tag",
    ),
    Design(
        "YASIR",
        lambda _length: 18,
        "18 for each frame, which is its published upper bound, taken at second hand",
    ),
)


def figures() -> Iterator[Figure]:
    for design in DESIGNS:
        for protocol, exchanges in EXCHANGES.items():
            for exchange in exchanges:
                added = sum(design.added_to_frame(len(frame)) for frame in exchange)
                yield Figure(design.name, COMPUTED, protocol, exchange, added)
