"""Runs every suite and role against daemons that the rig starts, many at a time."""

import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path

from ..link import make_pair
from .cases import CASES, Case
from .config import PROTOCOLS, ROLES, SUITES, Cell, read_config
from .trial import Trial
from .units import Spawned
from .verdicts import Result

_BAUD = 115200
_SLOW_PLAINTEXT_BAUD = 1200
# Short, since cases wait these out; but long enough that a busy host seldom misses them.
_MAX_DELAY_MS = 1500
_HOLD_OFF_MS = 100
# They mostly wait. This is all of a quick run at once.
_DAEMONS = 36


def cells(*, quick: bool) -> list[Cell]:
    """A quick run gives each suite DNP3 in one role, and Modbus RTU in the other."""
    return [
        Cell(suite, role, protocol)
        for suite_index, suite in enumerate(SUITES)
        for role_index, role in enumerate(ROLES)
        for protocol_index, protocol in enumerate(PROTOCOLS)
        if not quick or protocol_index == (suite_index + role_index) % 2
    ]


def run_cell(
    program: str, cell: Cell, cases: Sequence[Case], stop: threading.Event
) -> list[Result]:
    if stop.is_set():
        return []
    with tempfile.TemporaryDirectory(prefix="sspp-rig-") as folder:
        is_slow = any(case.needs_slow_port for case in cases)
        flags = ["--plaintext-baud", _SLOW_PLAINTEXT_BAUD] if is_slow else []
        make_pair(Path(folder), cell.protocol, cell.suite, _BAUD, *flags)
        path = Path(folder, cell.role, "ssppd.toml")
        with path.open("a") as file:
            file.write(f"\n[session]\nmax_delay_ms = {_MAX_DELAY_MS}\n")
            if cell.protocol != "dnp3":
                file.write(f"\n[modbus]\nhold_off_ms = {_HOLD_OFF_MS}\n")
        with closing(Spawned(program, path, stop)) as unit:
            return list(Trial(read_config(path), unit, stop).run(cases))


def run_matrix(program: str, chosen: Sequence[Cell], stop: threading.Event) -> list[Result]:
    """In the order of `chosen`, and then of the cases."""
    lanes: dict[tuple[bool, bool], list[Case]] = {}
    for case in CASES:
        lanes.setdefault((case.is_slow, case.needs_slow_port), []).append(case)
    with ThreadPoolExecutor(_DAEMONS) as pool:
        jobs = [
            pool.submit(run_cell, program, c, lane, stop) for lane in lanes.values() for c in chosen
        ]
        try:
            results = [result for job in as_completed(jobs) for result in job.result()]
        except BaseException:
            stop.set()
            raise
    names = [case.name for case in CASES]
    return sorted(results, key=lambda r: (chosen.index(r.cell), names.index(r.case)))
