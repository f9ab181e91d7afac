"""The trials as a table, and as a plot of their tails."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tabulate import tabulate

from ..files import replacing, write_rows
from ..sweep.output import charts
from .flags import FIFO, NORMAL
from .trial import Trial

# A quarter of a 60 Hz cycle, in which protection must act.
_QUARTER_CYCLE_US = 4167
_MAX_MEDIAN_RATIO = 1.5
_MAX_FIFO_TAIL_US = 1000
_PLOT_POINTS = 80
_COLOURS = {NORMAL: "#D55E00", FIFO: "#0072B2"}
_HEADINGS = ["", "", "", "frames", "min", "median", "mean", "99.9 %", "max", "over 4.167 ms"]

Row = dict[str, Any]


def _row(trial: Trial, through: str, delays_us: NDArray[np.float64]) -> Row:
    is_daemon = through == "ssppd"
    behind_us = delays_us[trial.behind_control if is_daemon else []]
    return {
        "condition": trial.condition,
        "scheduling": trial.scheduling,
        "through": through,
        "frames": delays_us.size,
        "min_us": float(delays_us.min()),
        "median_us": float(np.median(delays_us)),
        "mean_us": float(delays_us.mean()),
        "p99_9_us": float(np.percentile(delays_us, 99.9, method="higher")),
        "max_us": float(delays_us.max()),
        "over_4167_us": int((delays_us > _QUARTER_CYCLE_US).sum()),
        "over_and_behind_handshake": int((behind_us > _QUARTER_CYCLE_US).sum()),
        "sessions_opened": trial.sessions_opened if is_daemon else 0,
    }


def rows_of(trial: Trial) -> tuple[Row, Row]:
    return _row(trial, "ssppd", trial.daemon_us), _row(trial, "relay", trial.relay_us)


def _findings(daemon: Row, relay: Row) -> Iterator[str]:
    ratio = daemon["median_us"] / relay["median_us"]
    excess_us = daemon["median_us"] - relay["median_us"]
    verdict = " (MISSED)" * (ratio > _MAX_MEDIAN_RATIO)
    yield f"the median is {ratio:.2f} times the relay's{verdict}, or {excess_us:.0f} us more"
    if daemon["scheduling"] == FIFO:
        is_met = daemon["p99_9_us"] < _MAX_FIFO_TAIL_US
        yield "99.9 % are under 1 ms" if is_met else "99.9 % are not under 1 ms (MISSED)"
    if count := daemon["over_and_behind_handshake"]:
        yield f"{count} of those over 4.167 ms left behind a handshake message"


def print_table(trials: Sequence[Trial]) -> None:
    pairs = list(map(rows_of, trials))
    cells = [list(row.values())[: len(_HEADINGS)] for pair in pairs for row in pair]
    print("\nMicroseconds from a frame's last byte in to its first byte out:\n")
    print(tabulate(cells, _HEADINGS, floatfmt=".0f"), end="\n\n")
    for daemon, relay in pairs:
        findings = "; ".join(_findings(daemon, relay))
        print(f"{daemon['condition']}, {daemon['scheduling']}: {findings}.")


def _tail(delays_us: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Some delays in milliseconds, and the share of frames that took at least so long."""
    count = delays_us.size
    ranks = np.concatenate([np.geomspace(1, count, _PLOT_POINTS), np.linspace(1, count, 20)])
    slowest = np.unique(ranks.round().astype(int))
    return np.sort(delays_us)[count - slowest] / 1000, slowest / count


def _plot(trials: Sequence[Trial]) -> str:
    conditions = list(dict.fromkeys(trial.condition for trial in trials))
    with charts.chart([], plots=len(conditions), width_in=2.6) as drawing:
        for trial in trials:
            axes = drawing.axes[conditions.index(trial.condition)]
            lines = (("ssppd", trial.daemon_us, "-"), ("relay", trial.relay_us, ":"))
            for name, delays_us, style in lines:
                label, colour = f"{name}, {trial.scheduling}", _COLOURS[trial.scheduling]
                axes.loglog(*_tail(delays_us), style, color=colour, label=label)
        for axes, condition in zip(drawing.axes, conditions, strict=True):
            axes.axvline(_QUARTER_CYCLE_US / 1000, color="black", linewidth=0.8, label="4.167 ms")
            charts.log_axis(axes, "delay, ms", (0.01, 0.1, 1, 10, 100))
            axes.set_title(condition)
        drawing.axes[0].set_ylabel("share of frames at least so slow")
        return drawing.svg()


def write_files(trials: Sequence[Trial], folder: Path) -> list[Path]:
    rows = [row for trial in trials for row in rows_of(trial)]
    table, plot = folder / "timing.csv", folder / "timing.svg"
    write_rows(table, rows)
    with replacing(plot) as file:
        file.write(_plot(trials))
    return [table, plot]
