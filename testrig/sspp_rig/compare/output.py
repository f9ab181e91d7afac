"""The comparison, in the terminal and as CSV."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from ..files import write_rows
from . import computed
from .figure import MEASURED, Figure
from .ser2net import QUIET_CHARACTERS

_WIDTH = 100
_PROTOCOL_NAMES = {"dnp3": "DNP3", "modbus-rtu": "Modbus"}


def _heading(figure: Figure) -> str:
    return "{}\n{} + {}".format(_PROTOCOL_NAMES[figure.protocol], *map(len, figure.exchange))


def _notes(figures: Sequence[Figure], ser2net_version: str) -> Iterator[str]:
    yield (
        "Measured rows are medians, from paced pseudo-terminals. No serial hardware was involved. "
        "Every row is for an ideal wire, which the computed ones assume."
    )
    yield (
        f"ser2net {ser2net_version} sends each frame as one TLS record, after a silence of "
        f"{QUIET_CHARACTERS} characters or at least 1 ms. The records cross a line of the same "
        "speed. It is not charged for TCP, IP or PPP headers, which a real link would add."
    )
    for design in computed.DESIGNS:
        yield f"{design.name} was not run. Its row is computed: {design.rests_on}."
    for figure in figures:
        if figure.left_out:
            yield (
                f"{figure.design}, {' '.join(_heading(figure).split())}: {figure.left_out} more "
                "were lost or did not cross whole, and are left out."
            )


def print_table(figures: Sequence[Figure], ser2net_version: str) -> None:
    rows: dict[str, dict[str, str]] = {}
    for figure in figures:
        row = rows.setdefault(figure.design, {"design": figure.design, "basis": figure.basis})
        row[_heading(figure)] = f"{figure.added_characters:.{int(figure.basis == MEASURED)}f}"
    print("\nCharacter times added to a request and its response, by their bytes:\n")
    align = ["left", "left", *["right"] * len(set(map(_heading, figures)))]
    print(tabulate(rows.values(), "keys", disable_numparse=True, colalign=align), end="\n\n")
    for note in _notes(figures, ser2net_version):
        print(textwrap.fill(note, _WIDTH, subsequent_indent="  ", break_on_hyphens=False))


def write_table(figures: Sequence[Figure], baud: int, folder: Path) -> Path:
    rows = [
        {
            "design": figure.design,
            "basis": figure.basis,
            "protocol": figure.protocol,
            "request_bytes": len(figure.exchange[0]),
            "response_bytes": len(figure.exchange[1]),
            "baud": baud,
            "added_characters": figure.added_characters,
            "total_characters": figure.total_characters,
            "samples": figure.samples,
            "left_out": figure.left_out,
        }
        for figure in figures
    ]
    path = folder / "compare.csv"
    write_rows(path, rows)
    return path
