"""A daemon's load, and a pair's recovery."""

import itertools
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

from .. import binaries, frames
from ..cable import Cable
from ..daemon import Daemon
from ..devices import Devices, open_devices
from ..frames import Exchange
from ..link import COMPACT, CUT_THROUGH, PROTOCOLS, open_link, provision
from ..procfs import memory_bytes, scheduling
from .row import Row

_LOAD_SUITES = ("1", "2", COMPACT, CUT_THROUGH)
_SUITES_WITH_CPU_TARGET = ("1", "2")
_LOAD_BAUD = 19200
_BUSY_S = 8
_SETTLE_S = 2
_IDLE_S = 3
_MAX_RESIDENT_MB = 12
_MAX_CPU_PERCENT = 1
_SITE_COUNTS, _SITE_POLLS, _MAX_SITES_RATIO = (40, 4000), 100, 1.5
_FIRST_SITE = frames.RTU_ADDRESSES["dnp3"]
_RECOVERY_POLLS = 7
_MAX_POLLS_LOST_AT_9600 = 2
_MAX_RECOVERY_S_AT_1200 = 6


def _cpu_percent(pids: list[int], devices: Devices, exchange: Exchange) -> tuple[list[float], int]:
    """Each process's share of a core while the master polls without a pause, and the polls lost.

    A stall of this machine can cut short a Modbus frame that is released early.
    """
    never, lost = threading.Event(), 0
    before, start = [scheduling(pid)[0] for pid in pids], time.monotonic()
    while (busy_s := time.monotonic() - start) < _BUSY_S:
        lost += devices.time(exchange, _LOAD_BAUD, never) is None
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
            relay = binaries.running(["cat"], stdin=source, stdout=sink)
            pids.append(stack.enter_context(relay).pid)
        devices = stack.enter_context(open_devices(near.a, far.b))
        return sum(_cpu_percent(pids, devices, exchange)[0])


def _load_row(protocol: str, suite: str, exchange: Exchange, relay_percent: float) -> Row:
    with open_link(protocol, suite, _LOAD_BAUD) as link:
        pids = [unit.process.pid for unit in link.units]
        percents, lost = _cpu_percent(pids, link.devices, exchange)
        cpu_percent = max(percents)
        time.sleep(_SETTLE_S)
        slices = sum(scheduling(pid)[1] for pid in pids)
        time.sleep(_IDLE_S)
        idle_wakeups = sum(scheduling(pid)[1] for pid in pids) - slices
        resident_mb = max(memory_bytes(pid, "VmHWM") for pid in pids) / 1e6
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


def _cpu_ms_for_a_poll(site_count: int) -> float:
    """Only the first site is wired. The master unit's config has them all."""
    with open_link("dnp3", COMPACT, _LOAD_BAUD, start=False) as link:
        folder = link.master_unit.config.parents[1] / "line"
        sites = range(_FIRST_SITE, _FIRST_SITE + site_count)
        folder.mkdir()
        provision(folder, ("dnp3", COMPACT, _LOAD_BAUD), sites, "--broadcast=off")
        for unit, name in zip(link.units, ("master", f"s{_FIRST_SITE}"), strict=True):
            unit.config = folder / name / "ssppd.toml"
        link.start()
        link.poll()
        before_s, _ = scheduling(link.master_unit.process.pid)
        for _ in range(_SITE_POLLS):
            link.poll()
        return (scheduling(link.master_unit.process.pid)[0] - before_s) * 1000 / _SITE_POLLS


def sites() -> Iterator[Row]:
    """The master unit's processor time for a poll of one site among many (target: 1.5 times)"""
    times_ms = [_cpu_ms_for_a_poll(count) for count in _SITE_COUNTS]
    for count, time_ms in zip(_SITE_COUNTS, times_ms, strict=True):
        cells: dict[str, object] = {"sites": count, "ms for a poll": time_ms}
        ratio = time_ms / times_ms[0]
        yield Row({**cells, "ratio": ratio}, ratio <= _MAX_SITES_RATIO)


def _recovery_row(protocol: str, baud: int, killed: str) -> Row:
    with open_link(protocol, "1", baud) as link:
        link.poll()
        victims = {"master": link.units[:1], "field": link.units[1:], "both": link.units}[killed]
        for action in (Daemon.kill, Daemon.start):
            for unit in victims:
                action(unit)
        answered = link.devices.poll_each_second(protocol, _RECOVERY_POLLS)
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
    for case in itertools.product(PROTOCOLS, (9600, 1200), ("master", "field", "both")):
        yield _recovery_row(*case)
