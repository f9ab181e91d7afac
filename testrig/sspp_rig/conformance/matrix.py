"""Runs every suite and role against daemons that the rig starts, many at a time."""

import tempfile
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from ..background import side_by_side
from ..link import make_pair
from ..reference.settings import PROTOCOLS, SUITES
from .cases import CASES, Batch, cases_for
from .config import ROLES, Cell, Config, read_config
from .polls import UNIT
from .runner import CaseRunner
from .units import SpawnedUnit
from .verdicts import Result

_BAUD = 115200
_SLOW_PLAINTEXT_BAUD = 1200
# Short, since cases wait these out; but long enough that a busy host seldom misses them.
_MAX_DELAY_MS = 1500
_HOLD_OFF_MS = 100
# Or `ssppd` would drop a Modbus reply that a case holds up, as too late for the master.
_MASTER_TIMEOUT_MS = 5000
# They mostly wait. A quick run starts all but its shortest batch at once.
_DAEMONS = 64
_QUICK_EXTRAS = (Cell("2", "master", "iec101"), Cell("compact-cut-through", "field", "transparent"))


def cells(*, quick: bool) -> list[Cell]:
    """A quick run gives each suite DNP3 in one role, and Modbus RTU in the other.

    IEC 101 takes its three address lengths in turn.
    """
    return [
        Cell(suite, role, protocol, (suite_index + role_index) % 3)
        for suite_index, suite in enumerate(SUITES)
        for role_index, role in enumerate(ROLES)
        for protocol_index, protocol in enumerate(PROTOCOLS)
        if not quick
        or protocol_index == (suite_index + role_index) % 2
        or Cell(suite, role, protocol) in _QUICK_EXTRAS
    ]


def _share_line(path: Path, config: Config) -> Config:
    """On a point-to-point line `ssppd` drops every group broadcast, and no single character."""
    text = path.read_text().replace("[ciphertext]\n", '[ciphertext]\ntopology = "multi-drop"\n')
    if config.is_master:
        path.write_text(text.replace("[[peer]]\n", f"[[peer]]\nscada_addresses = {UNIT}\n"))
        return replace(config, is_multi_drop_master=True)
    path.write_text(f'broadcast = "group"\n{text}')
    return replace(config, is_group_member=True)


def _run_batch(program: str, cell: Cell, batch: Batch, stop: threading.Event) -> list[Result]:
    cases = [case for case in cases_for(cell) if case.batch is batch]
    if stop.is_set() or not cases:
        return []
    with tempfile.TemporaryDirectory(prefix="sspp-rig-") as folder:
        flags = ["--plaintext-baud", _SLOW_PLAINTEXT_BAUD] if batch is Batch.SLOW_PORT else []
        if cell.protocol == "iec101":
            flags += ["--link-address-bytes", cell.link_address_octets]
        make_pair(Path(folder), cell.protocol, cell.suite, _BAUD, *flags)
        path = Path(folder, cell.role, "ssppd.toml")
        with path.open("a") as file:
            file.write(f"\n[session]\nmax_delay_ms = {_MAX_DELAY_MS}\n")
            if PROTOCOLS[cell.protocol].is_modbus:
                file.write(f"\n[modbus]\nhold_off_ms = {_HOLD_OFF_MS}\n")
                if batch is Batch.LATE:
                    file.write(f"master_timeout_ms = {_MASTER_TIMEOUT_MS}\n")
        config = read_config(path)
        shared_batch = Batch.MULTI_DROP if config.is_master else Batch.GROUP
        if batch is shared_batch and config.protocol.has_addresses:
            config = _share_line(path, config)
        with closing(SpawnedUnit(program, path, stop)) as unit:
            return list(CaseRunner(config, unit, stop).run(cases))


def run_matrix(program: str, chosen: Sequence[Cell], stop: threading.Event) -> list[Result]:
    """In the order of `chosen`, and then of the cases."""
    jobs = [partial(_run_batch, program, cell, batch) for batch in Batch for cell in chosen]
    results = chain(*side_by_side(jobs, _DAEMONS, stop))
    names = [case.name for case in CASES]
    return sorted(results, key=lambda r: (chosen.index(r.cell), names.index(r.case)))
