"""The output folder."""

from pathlib import Path

from ...files import replacing, write_rows
from ..device import TESTS
from ..results import Results
from .report import render

REPORT_NAME = "report.html"


def _table_path(folder: Path, test: str) -> Path:
    return folder / ("results.csv" if test == "polling" else f"{test}.csv")


def from_other_sweeps(folder: Path, written: list[Path]) -> list[Path]:
    tables = (_table_path(folder, test) for test in TESTS)
    return [path for path in tables if path.exists() and path not in written]


def write_all(folder: Path, results: Results) -> list[Path]:
    """A test with no finished cell leaves its file as it was."""
    written = []
    for test, all_rows in results.rows.items():
        if rows := [row for row in all_rows if row["suite"] in results.study.suites]:
            written.append(_table_path(folder, test))
            write_rows(written[-1], rows)
    if results.cells:
        with replacing(folder / REPORT_NAME) as file:
            file.write(render(results, [path.name for path in written]))
        written.append(folder / REPORT_NAME)
    return written
