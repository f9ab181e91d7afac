"""The chart in docs/performance.md."""

import statistics

from .. import frames
from ..link import COMPACT, CUT_THROUGH
from ..sweep.device import BAUDS
from ..sweep.output import charts
from ..sweep.published import BEST_ROUND_ROBIN
from .latency import Line, virtual_added

_SUITES = ("1", "2", COMPACT, CUT_THROUGH)
_EXCHANGES = 1000
_DATA_LENS = (0, 2, 6, 11, 16, 24, 32, 48, 64)


def _added_characters(suite: str) -> dict[float, float]:
    """By the size of a DNP3 frame that goes out and comes back."""
    echoed = (frames.dnp3(0xC4, 10, 1, b"\xc0" * length) for length in _DATA_LENS)
    added = {len(f): virtual_added(Line("dnp3", suite), [(f, f)] * _EXCHANGES) for f in echoed}
    return {length: statistics.mean(samples) / 2 for length, samples in added.items()}


def draw_chart(rows: list[dict[str, str]]) -> str:
    def kept_percent(suite: str) -> dict[float, float]:
        return {
            int(row["baud"]): float(row["percent_of_baseline"])
            for row in rows
            if (row["device"], row["scheme"], row["suite"]) == ("fd2", "round-robin", suite)
        }

    with charts.chart(_SUITES, plots=2) as drawing:
        by_baud, by_size = drawing.axes
        drawing.lines(by_baud, {suite: kept_percent(suite) for suite in _SUITES})
        charts.mark_published(by_baud, *BEST_ROUND_ROBIN)
        charts.log_axis(by_baud, "baud", BAUDS, "d")
        by_baud.set(title="fd2, round-robin", ylabel="% of the bare cable's cycles", ylim=(0, 100))
        drawing.lines(by_size, {suite: _added_characters(suite) for suite in _SUITES})
        by_size.set(title="One DNP3 frame", xlabel="bytes", ylabel="character times added")
        by_size.set(xlim=(0, None), ylim=(0, None))
        return drawing.svg()
