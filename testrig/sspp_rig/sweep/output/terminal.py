"""The summary in the terminal. The report has the rest."""

import textwrap

from tabulate import tabulate

from ..results import Results
from .headline import headlines
from .sections import sections
from .tables import Table

_WIDTH = 100


def _print_text(text: str, indent: str = "") -> None:
    if text:
        lines = textwrap.fill(text, _WIDTH - len(indent), break_on_hyphens=False)
        print(textwrap.indent(lines, indent))


def _print_table(title: str, table: Table) -> None:
    print(f"\n{', '.join(filter(None, (title, table.caption)))}")
    print(tabulate(table.rows, table.headers, disable_numparse=True, stralign="right"))
    _print_text(table.warning)


def print_summary(results: Results) -> None:
    for device in results.study.devices:
        found = list(sections(results, device.name))
        # A short sweep shows all; a long one, each device's first section.
        for section in found if len(device.bauds) * len(device.schedules) < 5 else found[:1]:
            for table in section.tables:
                _print_table(f"{device.name}: {section.title}", table)
    for headline in headlines(results):
        for table in headline.tables:
            _print_table("", table)
        print(f"\n{headline.title}")
        for finding in headline.findings:
            _print_text(f"{finding.subject}: {finding.answer}", "  ")
            _print_text(finding.reason, "    ")
            _print_text(finding.warning and f"Warning: {finding.warning}", "    ")
