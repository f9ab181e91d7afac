"""One pair's latency, load and recovery."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from .. import binaries, frames
from ..cable import BITS_PER_CHARACTER, Cable
from ..daemon import Daemon
from ..devices import Devices, open_devices
from ..link import PROTOCOLS, protected_link
from .row import Row

_LATENCY_BAUD = 2400
_VIRTUAL_EXCHANGES = 1000
_REAL_EXCHANGES = 9
_KEYED_SUITES = ("1", "2", "3")
# Protocol, its exchange, and the most that suites 1, 2 and 3 may add to it.
_LATENCY_CASES = (
    ("dnp3", frames.small_exchange, (95, 75, 95)),
    ("modbus-rtu", frames.small_exchange, (75, 75, 75)),
    ("dnp3", frames.long_exchange, (None, 110, None)),
    ("modbus-rtu", frames.long_exchange, (None, None, None)),
)
_LOAD_BAUD = 19200
_BUSY_S = 8
_SETTLE_S = 2
_IDLE_S = 3
_MAX_RESIDENT_MB = 12
_MAX_CPU_PERCENT = 1
_RECOVERY_POLLS = 7
_MAX_POLLS_LOST_AT_9600 = 2
_MAX_RECOVERY_S_AT_1200 = 6


def _real_exchange_s(master_port: str, rtu_port: str, exchange: tuple[bytes, bytes]) -> float:
    samples = []
    with open_devices(master_port, rtu_port) as devices:
        for _ in range(_REAL_EXCHANGES):
            # Lets the last message's trailer leave the line.
            time.sleep(0.1)
            samples.append(devices.exchange(*exchange))
    return statistics.median(samples)


def virtual_added(protocol: str, suite: str, request: bytes, response: bytes) -> list[float]:
    flags = {
        "protocol": protocol,
        "suite": suite,
        "baud": _LATENCY_BAUD,
        "request": request.hex(),
        "response": response.hex(),
        "count": _VIRTUAL_EXCHANGES,
    }
    arguments = binaries.flags(flags)
    return [float(line) for line in binaries.output_of("sspp-sim", "latency", *arguments).split()]


def latency() -> Iterator[Row]:
    """Character times added to one exchange over a bare cable, at 2400 baud"""
    character_s = BITS_PER_CHARACTER / _LATENCY_BAUD
    for protocol, make_exchange, limits in _LATENCY_CASES:
        request, response = exchange = make_exchange(protocol)
        with closing(Cable(_LATENCY_BAUD)) as cable:
            bare_s = _real_exchange_s(cable.a, cable.b, exchange)
        for suite, limit in zip(_KEYED_SUITES, limits, strict=True):
            virtual = virtual_added(protocol, suite, request, response)
            with protected_link(protocol, suite, _LATENCY_BAUD) as link:
                protected_s = _real_exchange_s(link.master_port, link.rtu_port, exchange)
            mean, real = statistics.mean(virtual), (protected_s - bare_s) / character_s
            cells = {
                "exchange": f"{protocol} {len(request)} + {len(response)}",
                "suite": suite,
                "virtual mean": mean,
                "virtual max": max(virtual),
                "real median": real,
                "target": limit,
            }
            yield Row(cells, limit is None or max(mean, real) <= limit)


def _scheduling(pid: int) -> tuple[float, int]:
    """Seconds on a processor, and how many times it was put on one."""
    on_cpu_ns, _, slices = Path(f"/proc/{pid}/schedstat").read_text().split()
    return int(on_cpu_ns) / 1e9, int(slices)


def _cpu_percent(pids: list[int], devices: Devices, exchange: tuple[bytes, bytes]) -> list[float]:
    """Each process's share of a core, while the master polls without a pause."""
    before, start = [_scheduling(pid)[0] for pid in pids], time.monotonic()
    while (busy_s := time.monotonic() - start) < _BUSY_S:
        devices.exchange(*exchange)
    return [100 * (_scheduling(p)[0] - was) / busy_s for p, was in zip(pids, before, strict=True)]


def _relay_cpu_percent(exchange: tuple[bytes, bytes]) -> float:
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
        return sum(_cpu_percent(pids, stack.enter_context(open_devices(near.a, far.b)), exchange))


def _peak_resident_mb(daemon: Daemon) -> float:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _load_row(
    protocol: str, suite: str, exchange: tuple[bytes, bytes], relay_percent: float
) -> Row:
    with (
        protected_link(protocol, suite, _LOAD_BAUD) as link,
        open_devices(link.master_port, link.rtu_port) as devices,
    ):
        pids = [unit.process.pid for unit in link.units]
        cpu_percent = max(_cpu_percent(pids, devices, exchange))
        time.sleep(_SETTLE_S)
        slices = sum(_scheduling(pid)[1] for pid in pids)
        time.sleep(_IDLE_S)
        idle_wakeups = sum(_scheduling(pid)[1] for pid in pids) - slices
        resident_mb = max(map(_peak_resident_mb, link.units))
    cells = {
        "exchange": f"{protocol} {len(exchange[0])} + {len(exchange[1])}",
        "suite": suite,
        "% of a core": cpu_percent,
        "ratio to cat": cpu_percent / relay_percent,
        "resident MB": resident_mb,
        "idle wake-ups": idle_wakeups,
    }
    within = cpu_percent < _MAX_CPU_PERCENT and resident_mb < _MAX_RESIDENT_MB
    return Row(cells, within and idle_wakeups == 0)


def load() -> Iterator[Row]:
    """The busier daemon, polled without pause at 19200 baud (targets: 1 %, 12 MB, none)"""
    for protocol, make_exchange, _ in _LATENCY_CASES:
        exchange = make_exchange(protocol)
        relay_percent = _relay_cpu_percent(exchange)
        for suite in ("1", "2"):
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
