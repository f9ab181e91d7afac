"""One condition under one scheduling: daemons, relays, and the probe that times them."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .. import binaries, frames
from ..daemon import Daemon
from ..errors import RigError
from ..link import open_link
from .flags import FIFO, FLOOD, LOADED, REKEYING

_BAUD = 115200
# Enough that each pair's ports have rested by its next turn.
_PAIRS = 4
# As in the service. The probe is above them, so that its own waits do not count.
_DAEMON_PRIORITY = 20
_PROBE_PRIORITY = 30
_SHORTEST_SESSIONS = "[session]\nlifetime_s = 10\n"


@dataclass(frozen=True)
class Trial:
    condition: str
    scheduling: str
    daemon_us: NDArray[np.float64]
    relay_us: NDArray[np.float64]
    behind_control: list[int]
    """Places in `daemon_us`, of frames that left behind a handshake message."""
    sessions_opened: int


def _real_time(priority: int) -> list[str]:
    return ["chrt", "--fifo", str(priority)]


def may_use_fifo() -> bool:
    with suppress(OSError):
        command = [*_real_time(_PROBE_PRIORITY), "true"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0
    return False


def _start(stack: ExitStack, command: Sequence[str]) -> "subprocess.Popen[str]":
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return stack.enter_context(binaries.running(command, text=True, **streams))


def _ask(probe: "subprocess.Popen[str]", question: str, line_count: int) -> list[str]:
    assert probe.stdout
    assert probe.stderr
    print(question, file=probe.stdin, flush=True)
    lines = [probe.stdout.readline() for _ in range(line_count)]
    if not all(lines):
        raise RigError(f"the measurement failed: {probe.stderr.read().strip()}")
    return lines


def _sessions_opened(daemon: Daemon) -> int:
    status = binaries.output_of("ssppctl", "status", "--json", "--config", daemon.config)
    count: int = json.loads(status)["sites"][0]["sessions_opened"]
    return count


def run(suite: str, condition: str, scheduling: str, frame_count: int) -> Trial:
    simulator = binaries.find("sspp-sim")
    launcher = _real_time(_DAEMON_PRIORITY) if scheduling == FIFO else []
    session = _SHORTEST_SESSIONS if condition == REKEYING else ""
    request, response = frames.small_exchange("dnp3")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sspp-rig-")))
        delay_files = [folder / "daemons", folder / "relays"]
        plan = {
            "frames": frame_count,
            "pairs": _PAIRS,
            "baud": _BAUD,
            "request": request.hex(),
            "response": response.hex(),
            "unit_addresses": [1, 2],
            "is_flooded": condition == FLOOD,
            "delay_files": list(map(str, delay_files)),
        }
        above = _real_time(_PROBE_PRIORITY) if may_use_fifo() else []
        probe = _start(stack, [*above, simulator, "time"])
        ports = [line.split() for line in _ask(probe, json.dumps(plan), 2 * _PAIRS)]
        master_units = []
        for paths in ports[:_PAIRS]:
            pair = open_link("dnp3", suite, _BAUD, extra_config=session, start=False)
            units = stack.enter_context(pair).units
            # The probe's own pseudo-terminals take the place of the cables.
            for unit, plaintext, ciphertext in zip(units, paths[::2], paths[1::2], strict=True):
                unit.ports = plaintext, ciphertext
                unit.start(launcher)
            master_units.append(units[0])
        for paths in ports[_PAIRS:]:
            for ends in (paths[:2], paths[2:]):
                _start(stack, [*launcher, simulator, "relay", *ends])
        for _ in os.sched_getaffinity(0) if condition == LOADED else ():
            # It ends by itself if the rig is killed.
            _start(stack, ["sh", "-c", "while kill -0 $PPID; do :; done"])
        outcome = json.loads(_ask(probe, "", 1)[0])
        daemon_us, relay_us = (np.fromfile(path, "<u8") / 1000 for path in delay_files)
        opened = sum(map(_sessions_opened, master_units))
        return Trial(condition, scheduling, daemon_us, relay_us, outcome["behind_control"], opened)
