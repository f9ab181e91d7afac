"""Rows turned into tables with a row for each suite. The terminal and the report share them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...link import BARE
from ..experiments.measurement import Row

UNKNOWN = "-"
# As many as fit across a phone.
_MAX_COLUMNS = 5
Show = Callable[[Row], str]


@dataclass(frozen=True)
class Table:
    caption: str
    headers: list[str]
    rows: list[list[str]]
    """Each begins with its name."""
    warning: str = ""


def suite_label(suite: str) -> str:
    """A name needs no "suite" before it, as a number does."""
    if suite == BARE:
        return "bare cable"
    return f"suite {suite}" if suite[0].isdigit() else suite


def polling_label(row: Row) -> str:
    return f"every {row['period_s']:g} s" if row["period_s"] else "round-robin"


def baud_label(row: Row) -> str:
    return f"{row['baud']} baud"


def line_label(row: Row) -> str:
    return f"{baud_label(row)}, {polling_label(row)}"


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
    rows: Sequence[Row], keys: Sequence[Show], show: Show, below: Mapping[str, Show] | None = None
) -> Iterator[Table]:
    """The key with the most values goes across, and the others part the rows into tables.

    The rows `below` the suites' appear if they are not empty.
    """
    across = max(keys, key=lambda key: len(set(map(key, rows))))
    groups: dict[str, dict[str, dict[str, str]]] = {}
    for row in rows:
        caption = ", ".join(key(row) for key in keys if key is not across)
        column = groups.setdefault(caption, {}).setdefault(across(row), {})
        column[suite_label(row["suite"])] = show(row)
        column |= {name: other(row) for name, other in (below or {}).items()}
    names = [*dict.fromkeys(suite_label(row["suite"]) for row in rows), *(below or {})]
    for caption, columns in groups.items():
        for start in range(0, len(columns), _MAX_COLUMNS):
            headers = list(columns)[start : start + _MAX_COLUMNS]
            lines = ([name, *(columns[h].get(name, UNKNOWN) for h in headers)] for name in names)
            kept = [
                line for line in lines if line[0] not in (below or {}) or set(line[1:]) != {UNKNOWN}
            ]
            yield Table(caption, ["", *headers], kept)
