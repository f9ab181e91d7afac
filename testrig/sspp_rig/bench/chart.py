"""The charts in README.md and docs/performance.md. Each has its own white background."""

import statistics

from .. import frames
from ..link import COMPACT, CUT_THROUGH
from ..sweep.device import BAUDS
from ..sweep.output import charts
from ..sweep.published import BEST_ROUND_ROBIN
from .latency import Line, virtual_added
from .sweeps import run_sweep

# The fastest first, so that the legend is in the order of the lines. Suite 3 would hide suite 1.
_SUITES = (CUT_THROUGH, COMPACT, "2", "1")
_WIDTH_IN = 6.4
_EXCHANGES = 1000
_DATA_LENS = (0, 2, 6, 11, 16, 24, 32, 48, 64)


def polling() -> str:
    cells = ("--device", "fd2", "--period", "round-robin", "--suite", ",".join(_SUITES))
    rows = run_sweep(*cells, "--test", "polling").rows

    def kept_percent(suite: str) -> dict[float, float]:
        own = (row for row in rows if row["suite"] == suite)
        return {int(row["baud"]): float(row["percent_of_baseline"]) for row in own}

    with charts.chart(_SUITES, width_in=_WIDTH_IN) as drawing:
        (axes,) = drawing.axes
        drawing.lines(axes, {suite: kept_percent(suite) for suite in _SUITES})
        _, published = BEST_ROUND_ROBIN
        label = (
            "the better 2007 module, measured by PNNL\n(the study does not say on which devices)"
        )
        charts.mark_published(axes, label, published)
        charts.log_axis(axes, "baud", BAUDS, "d")
        axes.set(ylabel="% of the bare cable's polls", ylim=(0, 100))
        axes.set_title("Simulated round-robin polling of a fast DNP3 device (the study's fd2)")
        return drawing.svg()


def _added_characters(suite: str) -> dict[float, float]:
    """By the size of a DNP3 frame that goes out and comes back."""
    echoed = (frames.dnp3(0xC4, 10, 1, b"\xc0" * length) for length in _DATA_LENS)
    added = {len(f): virtual_added(Line("dnp3", suite), [(f, f)] * _EXCHANGES) for f in echoed}
    return {length: statistics.mean(samples) / 2 for length, samples in added.items()}


def latency() -> str:
    with charts.chart(_SUITES, width_in=_WIDTH_IN) as drawing:
        (axes,) = drawing.axes
        drawing.lines(axes, {suite: _added_characters(suite) for suite in _SUITES})
        axes.set_title("Simulated delay of one DNP3 frame through two units")
        axes.set(xlabel="bytes in the frame", ylabel="character times added")
        axes.set(xlim=(0, None), ylim=(0, None))
        return drawing.svg()
