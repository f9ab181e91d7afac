"""The matrix in the terminal, and the first failures. The files have them all."""

import textwrap

from tabulate import tabulate

from ..verdicts import Verdict, printable
from .report import DISCLAIMER, Report

_WIDTH = 100
_FAILURES_SHOWN = 5


def print_report(report: Report) -> None:
    failures = report.having(Verdict.FAILED)
    for result in failures[:_FAILURES_SHOWN]:
        print(f"FAILED {result.case} ({result.cell}): {result.note}")
        print(textwrap.indent(str(result.evidence), "  "), end="\n\n")
    if len(failures) > _FAILURES_SHOWN:
        print(f"The files hold {len(failures) - _FAILURES_SHOWN} more failures.\n")
    print(f"Interoperation with the reference: {printable(report.module)}\n")
    headers, *rows = report.matrix
    print(tabulate(rows, headers, disable_numparse=True), end="\n\n")
    for result in report.remarks:
        print(f"{result.case} ({result.cell}) {result.verdict}: {result.note}")
    print(report.headline)
    print(textwrap.fill(DISCLAIMER, _WIDTH))
