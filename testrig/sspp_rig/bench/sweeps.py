"""`sspp-rig sweep` itself: whether its clocks agree, and what the whole study takes."""

import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import RigError
from ..procfs import children, memory_bytes
from ..sweep.published import PUBLISHED
from .row import Row

_CLOCKS_BAUD = 2400
_CLOCKS_DURATION_S = 20
_MAX_CLOCK_DIFFERENCE_CHARACTERS = 3
_MAX_BASELINE_ERROR_PERCENT = 2
_MAX_STUDY_S, _MAX_SHORT_SWEEP_S = 300, 30
_MAX_STUDY_MB = 1000
_MEMORY_CHECK_S = 0.05


@dataclass(frozen=True)
class _Sweep:
    rows: list[dict[str, str]]
    elapsed_s: float
    peak_mb: float


def _resident_mb(pid: int) -> float:
    """Of a process and all below it."""
    return memory_bytes(pid, "VmRSS") / 1e6 + sum(map(_resident_mb, children(pid)))


def run_sweep(*flags: object) -> _Sweep:
    with tempfile.TemporaryDirectory(prefix="sspp-rig-") as folder:
        command = [sys.executable, "-m", "sspp_rig", "sweep", *map(str, flags), "--out", folder]
        started_at, peak_mb = time.monotonic(), 0.0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as sweep:
            try:
                while sweep.poll() is None:
                    peak_mb = max(peak_mb, _resident_mb(sweep.pid))
                    time.sleep(_MEMORY_CHECK_S)
            finally:
                sweep.terminate()
        if sweep.returncode != 0:
            raise RigError("the sweep failed")
        with Path(folder, "results.csv").open(newline="") as file:
            return _Sweep(list(csv.DictReader(file)), time.monotonic() - started_at, peak_mb)


def clocks() -> Iterator[Row]:
    """Mean response time on both clocks, at 2400 baud (target: within 3 character times)"""
    flags = ("--device", "fd2,fd3", "--baud", _CLOCKS_BAUD, "--period", 1, "--test", "polling")
    virtual = run_sweep(*flags)
    real = run_sweep(*flags, "--clock", "real", "--duration", _CLOCKS_DURATION_S)
    for simulated, measured in zip(virtual.rows, real.rows, strict=True):
        first, last = (
            (float(measured[column]) - float(simulated[column])) * _CLOCKS_BAUD / 10
            for column in ("mean_s", "last_byte_mean_s")
        )
        cells: dict[str, object] = {
            "device": simulated["device"],
            "suite": simulated["suite"],
            "virtual, ms": float(simulated["mean_s"]) * 1000,
            "real, ms": float(measured["mean_s"]) * 1000,
            "difference, characters": first,
            "to the last byte": last,
        }
        yield Row(cells, max(abs(first), abs(last)) <= _MAX_CLOCK_DIFFERENCE_CHARACTERS)


def _baseline_error_percent(rows: list[dict[str, str]], device: str) -> float:
    means_s = PUBLISHED[device].bare_mean_s
    bare = [row for row in rows if (row["device"], row["suite"]) == (device, "none")]
    return max(100 * abs(float(row["mean_s"]) / means_s[int(row["baud"])] - 1) for row in bare)


def study() -> Iterator[Row]:
    """The whole virtual sweep, with a simulated hour in each cell"""
    short, whole = run_sweep("--device", "fd2", "--suite", "none,1"), run_sweep()
    figures = {
        "whole sweep, s": (whole.elapsed_s, _MAX_STUDY_S),
        "whole sweep, peak MB": (whole.peak_mb, _MAX_STUDY_MB),
        "fd2 in suites none and 1, s": (short.elapsed_s, _MAX_SHORT_SWEEP_S),
        "polls lost on a clean line": (sum(int(row["lost_polls"]) for row in whole.rows), 0),
    }
    for device in ("fd2", "fd3"):
        error = _baseline_error_percent(whole.rows, device)
        figures[f"{device} baseline from the study's, %"] = (error, _MAX_BASELINE_ERROR_PERCENT)
    for name, (value, limit) in figures.items():
        yield Row({"figure": name, "measured": value, "at most": limit}, value <= limit)
