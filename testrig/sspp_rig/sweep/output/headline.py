"""What opens the report and ends the terminal's summary, for each device's hardest line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...cable import UARTS
from ...link import BARE, DELTA
from ..published import PUBLISHED
from ..results import Results
from . import verdict
from .tables import Table, line_label
from .verdict import Finding, Option


@dataclass(frozen=True)
class Headline:
    title: str
    findings: Sequence[Finding]
    tables: Sequence[Table] = ()


def _lines(results: Results, device: str) -> dict[str, list[Option]]:
    """The slowest line, polled most often, comes first. Each begins with its bare cable."""
    lines: dict[str, list[Option]] = {}
    rows = results.rows_of("polling", device)
    for row in sorted(rows, key=lambda row: (row["baud"], row["period_s"] or 0)):
        cell = results.cell_of(row)
        if cell.scan:
            lines.setdefault(line_label(row), []).append(Option(cell.case, row, cell.scan))
    return {name: options for name, options in lines.items() if options[0].case.suite == BARE}


def _rates(options: Sequence[Option]) -> list[Finding]:
    """The study's devices are nobody's line, so they get its measure in place of advice."""
    bare, *others = options
    shares = [
        f"{each.row['percent_of_baseline']:.0f} % in {each.label}"
        for each in sorted(others, key=lambda each: -each.row["pcph"])
        if each.row["percent_of_baseline"] is not None
    ]
    reason = f"A protected line keeps {', '.join(shares)}." if shares else ""
    return [Finding("Polling cycles per hour", f"{bare.row['pcph']:.0f} on the bare cable", reason)]


def headlines(results: Results) -> Iterator[Headline]:
    """The user's own devices come first."""
    for device in sorted(results.study.devices, key=lambda device: device.name in PUBLISHED):
        if lines := _lines(results, device.name):
            name, options = next(iter(lines.items()))
            uart = options[0].row["uart"]
            title = f"{device.name} at {name}" + (f", with {UARTS[uart]}" if uart else "")
            assumed = [verdict.assumed_changes(device)] * (DELTA in results.study.suites)
            if device.name in PUBLISHED:
                yield Headline(title, _rates(options) + assumed)
            else:
                others = [verdict.every_line(lines)] if len(lines) > 1 else []
                tables = [verdict.every_suite(options), *others]
                yield Headline(title, verdict.findings(options) + assumed, tables)
