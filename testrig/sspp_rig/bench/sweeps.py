"""Runs `sspp-rig sweep` as a user does, and checks that its two clocks agree."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import RigError
from ..link import BARE, COMPACT, CUT_THROUGH
from ..procfs import children, cpu_s, memory_bytes
from .added import MAX_CLOCK_DIFFERENCE
from .row import Row, Table

_CLOCKS_BAUD = 2400
_CLOCKS_DURATION_S = 8
_MEMORY_CHECK_S = 0.2
Cells = list[dict[str, str]]


@dataclass(frozen=True)
class Sweep:
    tables: dict[str, Cells]
    """By the CSV file's name."""
    elapsed_s: float
    rig_cpu_s: float
    simulator_cpu_s: float
    peak_mb: float


def _resident_mb(pid: int) -> float:
    """Of a process and all below it."""
    return memory_bytes(pid, "VmRSS") / 1e6 + sum(map(_resident_mb, children(pid)))


def _read(path: Path) -> Cells:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def run_sweep(*flags: object, out: Path | None = None) -> Sweep:
    with tempfile.TemporaryDirectory(prefix="sspp-rig-") as scratch:
        out = out or Path(scratch)
        command = [sys.executable, "-m", "sspp_rig", "sweep", *map(str, flags), f"--out={out}"]
        started_at, peak_mb = time.monotonic(), 0.0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as sweep:
            try:
                # It is left a zombie, which still has its processor times.
                while not os.waitid(os.P_PID, sweep.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    peak_mb = max(peak_mb, _resident_mb(sweep.pid))
                    time.sleep(_MEMORY_CHECK_S)
                used_s = cpu_s(sweep.pid)
            finally:
                sweep.terminate()
        if sweep.returncode != 0:
            raise RigError("the sweep failed")
        tables = {path.stem: _read(path) for path in out.glob("*.csv")}
        return Sweep(tables, time.monotonic() - started_at, *used_s, peak_mb)


def _clock_row(simulated: dict[str, str], measured: dict[str, str]) -> Row:
    first, last = (
        (float(measured[column] or "inf") - float(simulated[column])) * _CLOCKS_BAUD / 10
        for column in ("mean_s", "last_byte_mean_s")
    )
    cells: dict[str, object] = {
        "device": simulated["device"],
        "suite": simulated["suite"],
        "virtual, ms": float(simulated["mean_s"]) * 1000,
        "real, ms": float(measured["mean_s"] or "inf") * 1000,
        "difference, characters": first,
        "to the last byte": last,
    }
    return Row(cells, max(abs(first), abs(last)) <= MAX_CLOCK_DIFFERENCE)


def clocks(uart: str) -> Iterator[Table]:
    flags = (
        *("--device", "fd2,fd3", "--suite", f"{BARE},1,2,{COMPACT},{CUT_THROUGH}", "--uart", uart),
        *("--baud", _CLOCKS_BAUD, "--period", 1, "--duration", _CLOCKS_DURATION_S),
        *("--test", "polling", "--jobs", 5),
    )
    virtual, real = (run_sweep(*flags, "--clock", clock) for clock in ("virtual", "real"))
    pairs = zip(virtual.tables["results"], real.tables["results"], strict=True)
    yield Table(
        f"Mean response time on both clocks, at {_CLOCKS_BAUD} baud, {uart} "
        f"(target: within {MAX_CLOCK_DIFFERENCE} character times)",
        [_clock_row(*pair) for pair in pairs],
    )
