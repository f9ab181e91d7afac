"""report.html."""

from collections.abc import Iterator

from markupsafe import Markup

from ...cable import UARTS
from ...link import DELTA
from ...pages import render_page
from ..plan import EXTERNAL
from ..published import CITATION, PUBLISHED, percent_of_baseline
from ..results import Results
from . import charts
from .headline import headlines
from .sections import idlest, sections
from .tables import line_label, polling_label
from .verdict import assumed_changes

_HISTOGRAM_BAUD = 2400


def _polling_figures(results: Results, device: str) -> Iterator[tuple[str, str]]:
    suites, published = results.study.suites, PUBLISHED.get(device)
    rows = results.rows_of("polling", device)
    idle = idlest(rows)
    added = {published.label: published.added_s} if published else {}
    conditions = line_label if len({row["baud"] for row in rows}) == 1 else polling_label
    svg = charts.against_baud(suites, idle, "added_s", "ms added to a poll", added)
    yield f"Added latency, {conditions(idle[0])}", svg

    periods_s = {row["period_s"] for row in rows}
    shortest_s = min(filter(None, periods_s), default=None)
    for period_s in sorted(periods_s & {None, shortest_s}, key=bool):
        chosen = [row for row in rows if row["period_s"] == period_s]
        theirs = percent_of_baseline(device, period_s)
        title = "% of the bare cable's cycles"
        svg = charts.against_baud(suites, chosen, "percent_of_baseline", title, theirs)
        yield f"Polling rate, {conditions(chosen[0])}", svg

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
        yield f"Response times, {baud} baud, {polling_label(idle[0])}", svg


def _figures(results: Results, device: str) -> Iterator[tuple[str, Markup]]:
    """Each with its caption."""
    if results.rows_of("polling", device):
        yield from ((caption, Markup(svg)) for caption, svg in _polling_figures(results, device))
    if noisy := results.rows_of("noise", device):
        svg = charts.against_noise(results.study.suites, noisy)
        yield f"Line noise, {noisy[0]['baud']} baud", Markup(svg)


def render(results: Results, table_names: list[str]) -> str:
    study = results.study
    return render_page(
        "sweep/output/report.html.jinja",
        results=results,
        study=study,
        table_names=table_names,
        is_external=EXTERNAL in study.suites,
        headlines=list(headlines(results)),
        uarts=UARTS,
        assumed={d.name: assumed_changes(d) for d in study.devices if DELTA in study.suites},
        figures={device.name: list(_figures(results, device.name)) for device in study.devices},
        sections={device.name: list(sections(results, device.name)) for device in study.devices},
        published={d.name: PUBLISHED[d.name] for d in study.devices if d.name in PUBLISHED},
        citation=CITATION,
    )
