"""The output folder."""

from pathlib import Path

from ... import files
from ...errors import InputError
from . import junit, page
from .report import Report

_FILES = {"conformance.html": page.render, "junit.xml": junit.render}


def prepare(out: Path) -> None:
    """An earlier run's files go, so that a run which is cut short cannot seem to have passed."""
    files.prepare(out)
    for name in _FILES:
        try:
            (out / name).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{out / name}: cannot be replaced: {error.strerror}") from None


def write_all(out: Path, report: Report) -> list[str]:
    for name, render in _FILES.items():
        with files.replacing(out / name) as file:
            file.write(render(report))
    return list(_FILES)
