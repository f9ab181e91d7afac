"""Charts as SVG. They hold none of the user's text: names go in the page around them."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ...link import BARE
from ..experiments.measurement import Measurement, Row
from .tables import suite_label

# Okabe and Ito's colours and one of Tol's, which stay apart under colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255")
_MARKERS = "os^xDvP"
_PUBLISHED_MARKERS = "*+"
_BARE_COLOUR = "#777777"
# Narrow, so that the text is still 11 pixels high across a phone.
_WIDTH_IN, _HEIGHT_IN = 4.0, 3.3
_LEGEND_ROW_IN = 0.2
_MAX_TICKS = 6
_HISTOGRAM_BINS = 70
# With a label of this many characters, three columns do not fit across a plot.
_LONG_LABEL = 19
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sspp-rig",
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
}
Series = Mapping[float, float]


class Chart:
    """One or more plots side by side. `suites` fixes each suite's colour across charts."""

    def __init__(self, suites: Sequence[str], plots: int, width_in: float) -> None:
        self._suites = [suite for suite in suites if suite != BARE]
        self._figure = Figure((width_in * plots, _HEIGHT_IN), layout="constrained")
        self.axes: list[Axes] = list(self._figure.subplots(1, plots, squeeze=False)[0])

    def look(self, suite: str) -> tuple[str, str]:
        if suite == BARE:
            return _BARE_COLOUR, "."
        index = self._suites.index(suite) % len(_COLOURS)
        return _COLOURS[index], _MARKERS[index]

    def lines(self, axes: Axes, by_suite: Mapping[str, Series]) -> None:
        for suite, series in by_suite.items():
            colour, marker = self.look(suite)
            label = suite_label(suite)
            points = list(series), list(series.values())
            axes.plot(*points, color=colour, marker=marker, fillstyle="none", label=label)

    def bars(self, axes: Axes, by_suite: Mapping[str, float], others: Mapping[str, float]) -> None:
        colours = [self.look(suite)[0] for suite in by_suite] + ["black"] * len(others)
        names = [*map(suite_label, by_suite), *(name.replace(" (", "\n(") for name in others)]
        bars = axes.barh(names, [*by_suite.values(), *others.values()], 0.6, color=colours)
        axes.bar_label(bars, fmt=lambda value: f"{value:.{int(abs(value) < 10)}f}", padding=3)
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.margins(x=0.18)
        axes.grid(visible=False, axis="y")
        self.fit_rows(len(names))

    def set_title(self, title: str) -> None:
        self._figure.suptitle(title)

    def fit_rows(self, count: int) -> None:
        self._figure.set_figheight(0.8 + 0.3 * count)

    def svg(self) -> str:
        legend: dict[str, Artist] = {}
        for axes in self.axes:
            handles, labels = axes.get_legend_handles_labels()
            legend.update(zip(labels, handles, strict=True))
        columns = (2 if any(len(label) >= _LONG_LABEL for label in legend) else 3) * len(self.axes)
        if legend:
            self._figure.set_figheight(_HEIGHT_IN + _LEGEND_ROW_IN * (len(legend) // columns - 1))
            self._figure.legend(
                legend.values(), legend, loc="outside lower center", ncols=columns, frameon=False
            )
        text = io.StringIO()
        unsaid = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        self._figure.savefig(text, format="svg", metadata=unsaid)
        return text.getvalue()[text.getvalue().index("<svg") :]


@contextmanager
def chart(suites: Sequence[str], plots: int = 1, width_in: float = _WIDTH_IN) -> Iterator[Chart]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        yield Chart(suites, plots, width_in)


def series_by_suite(rows: Sequence[Row], x: str, y: str, scale: float = 1) -> dict[str, Series]:
    by_suite: dict[str, dict[float, float]] = {}
    for row in rows:
        if row[y] is not None:
            by_suite.setdefault(row["suite"], {})[row[x]] = row[y] * scale
    return dict(by_suite)


def mark_published(axes: Axes, label: str, series: Mapping[int, float], marker: str = "*") -> None:
    if series:
        points = list(series), list(series.values())
        # Two far-apart points say nothing about what lies between them.
        style = "--" if len(series) > 2 else "none"
        axes.plot(*points, color="black", linestyle=style, marker=marker, markersize=8, label=label)


def log_axis(axes: Axes, title: str, ticks: Sequence[float], tick_format: str = "g") -> None:
    axes.set_xscale("log")
    axes.set_xlabel(title)
    ticks = ticks[:: math.ceil(len(ticks) / _MAX_TICKS)]
    axes.set_xticks(ticks, [format(tick, tick_format) for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def against_baud(
    suites: Sequence[str],
    rows: Sequence[Row],
    column: str,
    title: str,
    published: Mapping[str, Mapping[int, float]],
) -> str:
    """A column in seconds is drawn in milliseconds; any other is a percentage."""
    bauds, in_seconds = sorted({row["baud"] for row in rows}), column.endswith("_s")
    scale = 1000 if in_seconds else 1
    with chart(suites) as drawing:
        (axes,) = drawing.axes
        protected = [row for row in rows if row["suite"] != BARE] or rows
        by_suite = series_by_suite(protected, "baud", column, scale)
        if len(bauds) == 1:
            (baud,) = bauds
            theirs = {name: at[baud] * scale for name, at in published.items() if baud in at}
            drawing.bars(axes, {suite: at[baud] for suite, at in by_suite.items()}, theirs)
            axes.set_xlabel(title)
            return drawing.svg()
        drawing.lines(axes, by_suite)
        for index, (label, by_baud) in enumerate(published.items()):
            series = {baud: value * scale for baud, value in by_baud.items() if baud in bauds}
            mark_published(axes, label, series, _PUBLISHED_MARKERS[index])
        log_axis(axes, "baud", bauds, "d")
        axes.set_ylabel(title)
        low, high = axes.get_ylim()
        axes.set_ylim(
            min(low, 0) if axes.dataLim.y0 < 0 else 0, high if in_seconds else max(high, 105)
        )
        return drawing.svg()


def histogram(
    suites: Sequence[str], cells: Sequence[Measurement], published: Mapping[str, float]
) -> str:
    """A row for each suite, scaled to its own peak. `published` holds mean times."""
    times_ms = {c.case.suite: c.first_byte_s * 1000 for c in cells if c.first_byte_s is not None}
    ours_ms = [float(times.max()) for times in times_ms.values()]
    longest_ms = max(ours_ms + [1000 * mean_s for mean_s in published.values()])
    edges = np.linspace(0, longest_ms * 1.05, _HISTOGRAM_BINS + 1)
    with chart(suites) as drawing:
        (axes,) = drawing.axes
        for row, (suite, times) in enumerate(times_ms.items()):
            counts, colour = np.histogram(times, edges)[0], drawing.look(suite)[0]
            heights = 0.8 * counts / counts.max()
            axes.stairs(heights - row, edges, baseline=-row, color=colour, fill=True)
        for row, mean_s in enumerate(published.values(), len(times_ms)):
            axes.plot(mean_s * 1000, 0.3 - row, color="black", marker="*", markersize=8)
        names = [*map(suite_label, times_ms), *(name.replace(" (", "\n(") for name in published)]
        axes.set_yticks([-row for row in range(len(names))], names, verticalalignment="bottom")
        axes.set(xlabel="ms to the first byte back", xlim=(0, None), ylim=(1 - len(names), 1))
        drawing.fit_rows(len(names))
        return drawing.svg()


def against_noise(suites: Sequence[str], rows: Sequence[Row]) -> str:
    with chart(suites) as drawing:
        (axes,) = drawing.axes
        drawing.lines(axes, series_by_suite(rows, "bit_error_rate", "lost_percent"))
        log_axis(axes, "bit error rate", sorted({row["bit_error_rate"] for row in rows}), ".0e")
        # Each rate loses ten times the last, and a short run may lose none.
        axes.set_yscale("symlog", linthresh=0.01, linscale=0.5)
        axes.set_yticks([0, 0.01, 0.1, 1, 10, 100], ["0", "0.01", "0.1", "1", "10", "100"])
        axes.set(ylabel="% of polls lost", ylim=(0, 100))
        return drawing.svg()
