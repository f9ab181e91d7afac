"""The output folder."""

import tempfile
from pathlib import Path

from ...errors import InputError, RigError
from . import junit, page
from .report import Report

_FILES = {"conformance.html": page.render, "junit.xml": junit.render}


def prepare(out: Path) -> None:
    """An earlier run's files go, so that a run which is cut short cannot seem to have passed."""
    # As a sweep does, whose module would load the plotting library.
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise InputError(f"{out}: cannot be the output folder: {error.strerror}") from None
    for name in _FILES:
        try:
            (out / name).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{out / name}: cannot be replaced: {error.strerror}") from None


def write_all(out: Path, report: Report) -> list[str]:
    for name, render in _FILES.items():
        try:
            (out / name).write_text(render(report), encoding="utf-8")
        except OSError as error:
            raise RigError(f"cannot write {out / name}: {error.strerror}") from None
    return list(_FILES)
