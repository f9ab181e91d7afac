"""The output folder."""

import tempfile
from pathlib import Path

from ...errors import InputError, RigError
from ..device import TESTS
from ..results import Results
from .csv_files import write_csv
from .report import render
from .whole_file import replacing

REPORT_NAME = "report.html"


def prepare(folder: Path) -> None:
    """Finds out now, and not after the sweep, whether it can be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder}: cannot be the output folder: {error.strerror}") from None


def _table_path(folder: Path, test: str) -> Path:
    return folder / ("results.csv" if test == "polling" else f"{test}.csv")


def from_other_sweeps(folder: Path, written: list[Path]) -> list[Path]:
    tables = (_table_path(folder, test) for test in TESTS)
    return [path for path in tables if path.exists() and path not in written]


def write_all(folder: Path, results: Results) -> list[Path]:
    """A test with no finished cell leaves its file as it was."""
    written = []
    try:
        for test, all_rows in results.rows.items():
            if rows := [row for row in all_rows if row["suite"] in results.study.suites]:
                written.append(_table_path(folder, test))
                write_csv(written[-1], rows[0], (list(row.values()) for row in rows))
        if results.finished:
            table_names = [path.name for path in written]
            written.append(folder / REPORT_NAME)
            with replacing(written[-1]) as file:
                file.write(render(results, table_names))
    except OSError as error:
        raise RigError(f"cannot write {written[-1]}: {error.strerror}") from None
    return written
