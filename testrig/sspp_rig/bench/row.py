"""What a benchmark prints."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    cells: dict[str, object]
    met: bool = True
    """Whether it is within its target, if it has one."""


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Row]
