"""CSV that a spreadsheet reads as data."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from .whole_file import replacing

_FORMULA_STARTS = ("=", "+", "-", "@")


def _field(value: object) -> object:
    if isinstance(value, float):
        # NaN is the one value that differs from itself.
        return f"{value:.6f}".rstrip("0").rstrip(".") if value == value else None
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def write_csv(path: Path, columns: Iterable[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(_field, row) for row in rows)
