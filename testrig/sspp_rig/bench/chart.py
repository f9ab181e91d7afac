"""The charts in README.md and docs/performance.md. Each has its own white background."""

from collections.abc import Callable
from pathlib import Path

from .. import frames
from ..cable import IDEAL, UARTS
from ..files import replacing
from ..link import COMPACT, CUT_THROUGH
from ..sweep.device import BAUDS
from ..sweep.output import charts
from ..sweep.published import BEST_ROUND_ROBIN
from .added import Line, virtual_mean
from .latency import BAUD
from .row import Table
from .sweeps import run_sweep

# The fastest first, so that the legend is in the order of the lines. Suite 3 would hide suite 1.
_SUITES = (CUT_THROUGH, COMPACT, "2", "1")
_EXCHANGES = 200
_DATA_LENS = (0, 2, 6, 11, 16, 24, 32, 48, 64)


def _polling(drawing: charts.Chart, uarts: tuple[str, str]) -> None:
    cells = ("--device", "fd2", "--period", "round-robin", "--suite", ",".join(_SUITES))
    drawing.set_title("Simulated round-robin polling of a fast DNP3 device (the study's fd2)")
    for axes, uart in zip(drawing.axes, uarts, strict=True):
        kept_percent: dict[str, dict[float, float]] = {}
        for row in run_sweep(*cells, "--test", "polling", "--uart", uart).tables["results"]:
            series = kept_percent.setdefault(row["suite"], {})
            series[int(row["baud"])] = float(row["percent_of_baseline"])
        drawing.lines(axes, kept_percent)
        label = "the better 2007 module, measured by\nPNNL on devices that it does not name"
        charts.mark_published(axes, label, BEST_ROUND_ROBIN[1])
        charts.log_axis(axes, "baud", BAUDS, "d")
        axes.set(ylabel="% of the bare cable's polls", ylim=(0, 100))


def _added_characters(suite: str, uart: str) -> dict[float, float]:
    """By the size of a DNP3 frame that goes out and comes back."""
    echoed = (frames.dnp3(0xC4, 10, 1, b"\xc0" * length) for length in _DATA_LENS)
    line = Line("dnp3", suite, BAUD, uart)
    return {len(frame): virtual_mean(line, (frame, frame), _EXCHANGES) / 2 for frame in echoed}


def _latency(drawing: charts.Chart, uarts: tuple[str, str]) -> None:
    drawing.set_title("Simulated delay of one DNP3 frame through two units")
    for axes, uart in zip(drawing.axes, uarts, strict=True):
        drawing.lines(axes, {suite: _added_characters(suite, uart) for suite in _SUITES})
        axes.set(xlabel="bytes in the frame", ylabel="character times added", xlim=(0, None))
    highest = max(axes.get_ylim()[1] for axes in drawing.axes)
    for axes in drawing.axes:
        axes.set_ylim(0, highest)


def _write(path: Path, plot: Callable[[charts.Chart, tuple[str, str]], None], uart: str) -> None:
    with replacing(path) as file, charts.chart(_SUITES, plots=2) as drawing:
        plot(drawing, (uart, IDEAL))
        for axes, kind in zip(drawing.axes, (uart, IDEAL), strict=True):
            axes.set_title(f"With {UARTS[kind]}", fontsize="medium")
        file.write(drawing.svg())
    print(f"Wrote {path}")


def draw(uart: str, polling: Path | None, latency: Path | None) -> list[Table]:
    """Each has this UART on the left, and the ideal wire on the right."""
    for path, plot in ((polling, _polling), (latency, _latency)):
        if path:
            _write(path, plot, uart)
    return []
