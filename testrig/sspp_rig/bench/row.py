"""One line of a benchmark's table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    cells: dict[str, object]
    met: bool
    """Whether it is within its target."""
