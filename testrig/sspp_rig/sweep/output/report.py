"""report.html."""

from collections.abc import Iterator
from dataclasses import dataclass

from markupsafe import Markup

from ...pages import render_page
from ..plan import EXTERNAL
from ..published import CITATION, PUBLISHED, percent_of_baseline
from ..results import Results
from . import charts
from .headline import headlines
from .sections import idlest, sections
from .tables import Table, by_suite, cycles, hardest, polling_label

_HISTOGRAM_BAUD = 2400


@dataclass(frozen=True)
class Figure:
    caption: str
    svg: Markup


def _polling_figures(results: Results, device: str) -> Iterator[tuple[str, str, str]]:
    suites, published = results.study.suites, PUBLISHED.get(device)
    rows = results.rows_of("polling", device)
    idle = idlest(rows)
    added = {published.label: published.added_s} if published else {}
    svg = charts.against_baud(suites, idle, "added_s", "ms added to a poll", added)
    yield "Added latency", polling_label(idle[0]), svg

    periods_s = {row["period_s"] for row in rows}
    shortest_s = min(filter(None, periods_s), default=None)
    for period_s in sorted(periods_s & {None, shortest_s}, key=bool):
        chosen = [row for row in rows if row["period_s"] == period_s]
        theirs = percent_of_baseline(device, period_s)
        title = "% of the bare cable's cycles"
        svg = charts.against_baud(suites, chosen, "percent_of_baseline", title, theirs)
        yield f"Percent of baseline, {chosen[0]['scheme']}", polling_label(chosen[0]), svg

    baud = min((row["baud"] for row in idle), key=lambda baud: abs(baud - _HISTOGRAM_BAUD))
    wanted = ("polling", device, baud, idle[0]["period_s"])
    cells = [
        c
        for c in results.cells
        if (c.test, c.case.device.name, c.case.baud, c.columns.get("period_s")) == wanted
    ]
    if any(c.first_byte_s is not None for c in cells):
        mean_s = published.mean_s.get(baud) if published else None
        means_s = {f"{published.label}, mean": mean_s} if published and mean_s else {}
        svg = charts.histogram(suites, cells, means_s)
        yield "Response times", f"{baud} baud, {polling_label(idle[0])}", svg


def _figures(results: Results) -> dict[str, list[Figure]]:
    groups: dict[str, list[Figure]] = {}
    for device in results.study.devices:
        drawn: list[tuple[str, str, str]] = []
        if results.rows_of("polling", device.name):
            drawn += _polling_figures(results, device.name)
        if noisy := results.rows_of("noise", device.name):
            svg = charts.against_noise(results.study.suites, noisy)
            drawn.append(("Line noise", f"{noisy[0]['baud']} baud", svg))
        for group, conditions, svg in drawn:
            figure = Figure(f"{device.name}, {conditions}", Markup(svg))
            groups.setdefault(group, []).append(figure)
    return groups


def _overview(results: Results) -> Table:
    """Every suite on each device's slowest line, polled hardest."""
    devices = results.study.devices
    chosen = [row for each in devices for row in hardest(results.rows_of("polling", each.name))]
    keys = {"device": lambda row: row["device"], "baud": lambda row: row["baud"]}
    return by_suite(chosen, {**keys, "polling": polling_label}, cycles)


def render(results: Results, table_names: list[str]) -> str:
    study = results.study
    return render_page(
        "sweep/output/report.html.jinja",
        results=results,
        study=study,
        table_names=table_names,
        is_external=EXTERNAL in study.suites,
        headlines=list(headlines(results)),
        overview=_overview(results),
        figures=_figures(results),
        sections={device.name: list(sections(results, device.name)) for device in study.devices},
        published={d.name: PUBLISHED[d.name] for d in study.devices if d.name in PUBLISHED},
        citation=CITATION,
    )
