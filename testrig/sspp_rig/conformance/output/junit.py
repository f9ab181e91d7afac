"""junit.xml: a test suite for each cell of the matrix."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..verdicts import Result, Verdict, printable
from .report import DISCLAIMER, Report


def _totals(results: Sequence[Result]) -> dict[str, str]:
    verdicts = [result.verdict for result in results]
    return {
        "tests": str(len(results)),
        "failures": str(verdicts.count(Verdict.FAILED)),
        "errors": "0",
        "skipped": str(verdicts.count(Verdict.SKIPPED)),
        "time": f"{sum(result.duration_s for result in results):.3f}",
    }


def _add_case(suite: Element, result: Result) -> None:
    cell = result.cell
    classname = f"suite-{cell.suite}.{cell.role}.{cell.protocol}"
    time_s = f"{result.duration_s:.3f}"
    case = SubElement(suite, "testcase", classname=classname, name=result.case, time=time_s)
    if result.evidence:
        failure = SubElement(case, "failure", message=result.note)
        failure.text = f"{result.evidence}\n\n{result.evidence.transcript}"
    elif result.verdict is Verdict.SKIPPED:
        SubElement(case, "skipped", message=result.note)
    elif result.note:
        SubElement(case, "system-out").text = f"Passed {result.note}"


def render(report: Report) -> str:
    root = Element("testsuites", _totals(report.results), name="sspp-rig conformance")
    for cell, results in report.by_cell.items():
        suite = SubElement(root, "testsuite", _totals(results), name=str(cell))
        properties = SubElement(suite, "properties")
        SubElement(properties, "property", name="module", value=printable(report.module))
        SubElement(properties, "property", name="reference", value=DISCLAIMER)
        for result in results:
            _add_case(suite, result)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
