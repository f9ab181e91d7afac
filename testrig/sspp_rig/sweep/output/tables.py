"""Rows turned into tables with a column for each suite. The terminal and the report share them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...link import BARE
from ..experiments.measurement import Row

UNKNOWN = "-"
Columns = Mapping[str, Callable[[Row], object]]
"""Headers, and how to get what goes under each."""


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[str]]


def suite_label(suite: str) -> str:
    """A name needs no "suite" before it, as a number does."""
    if suite == BARE:
        return "bare cable"
    return f"suite {suite}" if suite[0].isdigit() else suite


def polling_label(row: Row) -> str:
    return f"every {row['period_s']:g} s" if row["period_s"] else "round-robin"


def hardest(rows: Sequence[Row]) -> list[Row]:
    """Those of the slowest line, polled most often."""
    least = min(((row["baud"], row["period_s"] or 0) for row in rows), default=None)
    return [row for row in rows if (row["baud"], row["period_s"] or 0) == least]


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    return f"{seconds * 1000:.{0 if abs(seconds) >= 0.1 else 1}f}"


def cycles(row: Row) -> str:
    """PCPH, with its share of the baseline and any lost polls."""
    text = f"{row['pcph']:.0f}"
    if row["suite"] != BARE and row["percent_of_baseline"] is not None:
        text += f" ({row['percent_of_baseline']:.0f} %)"
    return text + (f", {row['lost_polls']} lost" if row["lost_polls"] else "")


def by_suite(
    rows: Sequence[Row],
    keys: Columns,
    show: Callable[[Row], str],
    beside: Columns | None = None,
) -> Table:
    """A line for each different set of `keys`. Columns `beside` the suites' appear if not empty."""
    suites = list(dict.fromkeys(row["suite"] for row in rows))
    lines: dict[tuple[str, ...], dict[str, Row]] = {}
    for row in rows:
        lines.setdefault(tuple(str(key(row)) for key in keys.values()), {})[row["suite"]] = row
    others = {
        header: column
        for header, column in (beside or {}).items()
        if any(column(row) != UNKNOWN for row in rows)
    }

    def cells(line: dict[str, Row]) -> Iterable[str]:
        yield from (show(line[suite]) if suite in line else UNKNOWN for suite in suites)
        yield from (str(column(next(iter(line.values())))) for column in others.values())

    headers = [*keys, *map(suite_label, suites), *others]
    return Table(headers, [[*key, *cells(line)] for key, line in lines.items()])
