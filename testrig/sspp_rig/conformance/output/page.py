"""conformance.html."""

from ...pages import render_page
from ..cases import CASES
from ..config import Cell
from ..verdicts import Result, Verdict, printable
from .report import DISCLAIMER, Report


def render(report: Report) -> str:
    # A table for each role and protocol, with a column for each suite.
    tables: dict[tuple[str, str], dict[Cell, dict[str, Result]]] = {}
    for cell, results in report.by_cell.items():
        columns = tables.setdefault((cell.role, cell.protocol), {})
        columns[cell] = {result.case: result for result in results}
    names = {result.case for result in report.results}
    return render_page(
        "conformance/output/page.html.jinja",
        report=report,
        module=printable(report.module),
        cases=[case for case in CASES if case.name in names],
        tables=tables,
        failures=report.having(Verdict.FAILED),
        disclaimer=DISCLAIMER,
    )
