"""The output folder."""

import tempfile
from pathlib import Path

from ...errors import InputError, RigError
from ..results import Results
from .csv_files import write_csv
from .report import render

REPORT_NAME = "report.html"


def prepare(folder: Path) -> None:
    """Finds out now, and not after the sweep, whether it can be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder}: cannot be the output folder: {error.strerror}") from None


def write_all(folder: Path, results: Results) -> list[Path]:
    """A test with no finished cell leaves its file as it was."""
    written = []
    try:
        for test, all_rows in results.rows.items():
            if rows := [row for row in all_rows if row["suite"] in results.study.suites]:
                written.append(folder / ("results.csv" if test == "polling" else f"{test}.csv"))
                write_csv(written[-1], rows[0], (list(row.values()) for row in rows))
        if results.finished:
            written.append(folder / REPORT_NAME)
            written[-1].write_text(render(results), encoding="utf-8")
    except OSError as error:
        raise RigError(f"cannot write {written[-1]}: {error.strerror}") from None
    return written
