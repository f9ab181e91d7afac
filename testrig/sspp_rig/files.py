"""Output files that are never seen half written, and CSV that a spreadsheet reads as data."""

import csv
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .errors import InputError, RigError

_FORMULA_STARTS = ("=", "+", "-", "@")


def prepare(folder: Path) -> None:
    """Finds out now, and not after the measurement, whether it can be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder}: cannot be the output folder: {error.strerror}") from None


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A full disk or a kill leaves the earlier file, not a short one that passes for whole."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        raise RigError(f"cannot write {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def _field(value: object) -> object:
    if isinstance(value, float):
        # NaN is the one value that differs from itself.
        return f"{value:.6f}".rstrip("0").rstrip(".") if value == value else None
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def write_csv(path: Path, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with replacing(path) as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(_field, row) for row in rows)


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    write_csv(path, rows[0], (row.values() for row in rows))
