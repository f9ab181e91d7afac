"""One pair's load and recovery."""

import itertools
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from .. import frames
from ..cable import Cable
from ..daemon import Daemon
from ..devices import Devices, open_devices
from ..link import COMPACT, CUT_THROUGH, PROTOCOLS, protected_link
from ..stopwatch import Exchange, Stopwatch
from .row import Row

_LOAD_SUITES = ("1", "2", COMPACT, CUT_THROUGH)
_SUITES_WITH_CPU_TARGET = ("1", "2")
_LOAD_BAUD = 19200
_BUSY_S = 8
_SETTLE_S = 2
_IDLE_S = 3
_MAX_RESIDENT_MB = 12
_MAX_CPU_PERCENT = 1
_RECOVERY_POLLS = 7
_MAX_POLLS_LOST_AT_9600 = 2
_MAX_RECOVERY_S_AT_1200 = 6


def scheduling(pid: int) -> tuple[float, int]:
    """Seconds on a processor, and how many times it was put on one."""
    on_cpu_ns, _, slices = Path(f"/proc/{pid}/schedstat").read_text().split()
    return int(on_cpu_ns) / 1e9, int(slices)


def _cpu_percent(pids: list[int], devices: Devices, exchange: Exchange) -> tuple[list[float], int]:
    """Each process's share of a core while the master polls without a pause, and the polls lost.

    A stall of this machine can cut short a Modbus frame that is released early.
    """
    stopwatch, lost = Stopwatch(devices, _LOAD_BAUD), 0
    before, start = [scheduling(pid)[0] for pid in pids], time.monotonic()
    while (busy_s := time.monotonic() - start) < _BUSY_S:
        lost += stopwatch.time(exchange) is None
    used_s = [scheduling(pid)[0] - was for pid, was in zip(pids, before, strict=True)]
    return [100 * each_s / busy_s for each_s in used_s], lost


def _relay_cpu_percent(exchange: Exchange) -> float:
    """The control: what copying the same bytes costs on this machine, with a `cat` each way."""
    with ExitStack() as stack:
        near, far = (stack.enter_context(closing(Cable(_LOAD_BAUD))) for _ in range(2))
        ports = [os.open(path, os.O_RDWR | os.O_NOCTTY) for path in (near.b, far.a)]
        pids = []
        for source, sink in (ports, ports[::-1]):
            stack.callback(os.close, source)
            relay = stack.enter_context(subprocess.Popen(["cat"], stdin=source, stdout=sink))
            stack.callback(relay.kill)
            pids.append(relay.pid)
        devices = stack.enter_context(open_devices(near.a, far.b))
        return sum(_cpu_percent(pids, devices, exchange)[0])


def _peak_resident_mb(daemon: Daemon) -> float:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _load_row(protocol: str, suite: str, exchange: Exchange, relay_percent: float) -> Row:
    with (
        protected_link(protocol, suite, _LOAD_BAUD) as link,
        open_devices(link.master_port, link.rtu_port) as devices,
    ):
        pids = [unit.process.pid for unit in link.units]
        percents, lost = _cpu_percent(pids, devices, exchange)
        cpu_percent = max(percents)
        time.sleep(_SETTLE_S)
        slices = sum(scheduling(pid)[1] for pid in pids)
        time.sleep(_IDLE_S)
        idle_wakeups = sum(scheduling(pid)[1] for pid in pids) - slices
        resident_mb = max(map(_peak_resident_mb, link.units))
    cells = {
        "exchange": f"{protocol} {len(exchange[0])} + {len(exchange[1])}",
        "suite": suite,
        "% of a core": cpu_percent,
        "ratio to cat": cpu_percent / relay_percent,
        "resident MB": resident_mb,
        "idle wake-ups": idle_wakeups,
        "polls lost": lost,
    }
    is_light = cpu_percent < _MAX_CPU_PERCENT or suite not in _SUITES_WITH_CPU_TARGET
    return Row(cells, is_light and resident_mb < _MAX_RESIDENT_MB and idle_wakeups == 0)


def load() -> Iterator[Row]:
    """The busier daemon, polled flat out at 19200 baud (targets: 1 % in 1 and 2, 12 MB, none)"""
    sizes = (frames.small_exchange, frames.long_exchange)
    for make_exchange, protocol in itertools.product(sizes, PROTOCOLS):
        exchange = make_exchange(protocol)
        relay_percent = _relay_cpu_percent(exchange)
        for suite in _LOAD_SUITES:
            yield _load_row(protocol, suite, exchange, relay_percent)


def _recovery_row(protocol: str, baud: int, killed: str) -> Row:
    with (
        protected_link(protocol, "1", baud) as link,
        open_devices(link.master_port, link.rtu_port) as devices,
    ):
        devices.exchange(*frames.small_exchange(protocol))
        victims = {"master": link.units[:1], "field": link.units[1:], "both": link.units}[killed]
        for action in (Daemon.kill, Daemon.start):
            for unit in victims:
                action(unit)
        answered = devices.poll_each_second(protocol, _RECOVERY_POLLS)
    lost, back_s = _RECOVERY_POLLS - len(answered), min(answered.values(), default=float("inf"))
    cells = {
        "protocol": protocol,
        "baud": baud,
        "killed": killed,
        "polls lost": lost,
        "first answer, s": back_s,
    }
    met = lost <= _MAX_POLLS_LOST_AT_9600 if baud == 9600 else back_s <= _MAX_RECOVERY_S_AT_1200
    return Row(cells, met)


def recovery() -> Iterator[Row]:
    """After kill -9, with a poll each second (targets: 2 lost at 9600 baud, 6 s at 1200)"""
    for protocol in PROTOCOLS:
        for baud in (9600, 1200):
            for killed in ("master", "field", "both"):
                yield _recovery_row(protocol, baud, killed)
