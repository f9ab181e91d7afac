"""conformance.html: one file, with no script and nothing to fetch."""

from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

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
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        report=report,
        module=printable(report.module),
        cases=[case for case in CASES if case.name in names],
        tables=tables,
        failures=report.having(Verdict.FAILED),
        disclaimer=DISCLAIMER,
        version=version("sspp-rig"),
    )
