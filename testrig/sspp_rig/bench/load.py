"""A daemon's processor time and memory."""

import itertools
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from .. import binaries, frames
from ..cable import Cable
from ..devices import Devices, open_devices
from ..frames import Exchange
from ..link import COMPACT, CUT_THROUGH, PROTOCOLS, Link, open_link, provision
from ..procfs import children, memory_bytes, scheduling
from .row import Row, Table

# A plain relay wakes for every byte. Cut-through must too, and may take half as much again. The
# suites that can sleep through a block or a frame must show it, and compact's are the shortest.
_MAX_RELAY_RATIOS = {"1": 0.5, "2": 0.5, COMPACT: 1, CUT_THROUGH: 1.5}
_LOAD_BAUD = 19200
# The relay and the daemons take turns, so that a change in the machine's speed falls on all.
_TURNS, _TURN_S = 4, 0.4
_SETTLE_S = 2
_IDLE_S = 3
_MAX_RESIDENT_MB = 12
_SITE_COUNTS, _SITE_POLLS, _MAX_SITES_RATIO = (40, 4000), 100, 1.5
_FIRST_SITE = frames.RTU_ADDRESSES["dnp3"]


class _Meter:
    """What some processes take while a master polls through them without a pause."""

    def __init__(self, devices: Devices, pids: list[int]) -> None:
        self._devices, self._used_s = devices, dict.fromkeys(pids, 0.0)
        self._busy_s, self.lost = 0.0, 0

    def take_turn(self, exchange: Exchange) -> None:
        """A stall of this machine can cut short a Modbus frame that is released early."""
        before_s, start = {pid: scheduling(pid)[0] for pid in self._used_s}, time.monotonic()
        while time.monotonic() - start < _TURN_S:
            self.lost += self._devices.time(exchange, _LOAD_BAUD, threading.Event()) is None
        self._busy_s += time.monotonic() - start
        for pid, was_s in before_s.items():
            self._used_s[pid] += scheduling(pid)[0] - was_s

    @property
    def cpu_percent(self) -> float:
        """The busiest one's share of a core."""
        return 100 * max(self._used_s.values()) / self._busy_s


def _pids(link: Link) -> list[int]:
    return [unit.process.pid for unit in link.units]


@contextmanager
def _relay() -> Iterator[tuple[Devices, list[int]]]:
    """The control: what copying the same bytes between two ports costs on this machine."""
    with (
        closing(Cable(_LOAD_BAUD)) as near,
        closing(Cable(_LOAD_BAUD)) as far,
        binaries.running([binaries.find("sspp-sim"), "relay", near.b, far.a]) as relay,
        open_devices(near.a, far.b) as devices,
    ):
        yield devices, [relay.pid]


def _cpu_rows(links: dict[str, Link], protocol: str) -> Iterator[Row]:
    for exchange in (frames.small_exchange(protocol), frames.long_exchange(protocol)):
        with _relay() as relay:
            control = _Meter(*relay)
            meters = {suite: _Meter(link.devices, _pids(link)) for suite, link in links.items()}
            for _, meter in itertools.product(range(_TURNS), (control, *meters.values())):
                meter.take_turn(exchange)
        for suite, meter in meters.items():
            ratio = meter.cpu_percent / control.cpu_percent
            cells = {
                "exchange": f"{protocol} {len(exchange[0])} + {len(exchange[1])}",
                "suite": suite,
                "% of a core": meter.cpu_percent,
                "a plain relay's": control.cpu_percent,
                "ratio": ratio,
                "at most": _MAX_RELAY_RATIOS[suite],
                "polls lost": meter.lost,
            }
            yield Row(cells, ratio <= _MAX_RELAY_RATIOS[suite])


def _idle_rows(pids: list[int]) -> Iterator[Row]:
    processes = {"line": pids, "key": [child for pid in pids for child in children(pid)]}
    time.sleep(_SETTLE_S)
    before = {pid: scheduling(pid)[1] for group in processes.values() for pid in group}
    time.sleep(_IDLE_S)
    for name, group in processes.items():
        wakeups = sum(scheduling(pid)[1] - before[pid] for pid in group)
        resident_mb = max(memory_bytes(pid, "VmHWM") for pid in group) / 1e6
        cells = {"process": name, "resident MB": resident_mb, "idle wake-ups": wakeups}
        yield Row(cells, resident_mb < _MAX_RESIDENT_MB and wakeups == 0)


def load() -> Iterator[Table]:
    rows: list[Row] = []
    pids: list[int] = []
    with ExitStack() as stack:
        for protocol in PROTOCOLS:
            links = {
                suite: stack.enter_context(open_link(protocol, suite, _LOAD_BAUD))
                for suite in _MAX_RELAY_RATIOS
            }
            rows += _cpu_rows(links, protocol)
            pids += (pid for link in links.values() for pid in _pids(link))
        idle_rows = list(_idle_rows(pids))
    # That is the most work, since each byte comes by itself.
    yield Table(f"The busier daemon, polled flat out at {_LOAD_BAUD} baud on the ideal wire", rows)
    yield Table(f"The same daemons (targets: {_MAX_RESIDENT_MB} MB, no wake-ups)", idle_rows)


def _cpu_ms_for_a_poll(site_count: int) -> float:
    """Only the first site is wired. The master unit's config has them all."""
    with (
        # A disk can take a minute to delete so many files that were each synced.
        tempfile.TemporaryDirectory(prefix="sspp-rig-", dir="/dev/shm") as scratch,
        open_link("dnp3", COMPACT, _LOAD_BAUD, start=False) as link,
    ):
        folder = Path(scratch)
        sites = range(_FIRST_SITE, _FIRST_SITE + site_count)
        provision(folder, ("dnp3", COMPACT, _LOAD_BAUD), sites, "--broadcast=off")
        for unit, name in zip(link.units, ("master", f"s{_FIRST_SITE}"), strict=True):
            unit.config = folder / name / "ssppd.toml"
        link.start()
        link.poll()
        before_s, _ = scheduling(link.master_unit.process.pid)
        for _ in range(_SITE_POLLS):
            link.poll()
        return (scheduling(link.master_unit.process.pid)[0] - before_s) * 1000 / _SITE_POLLS


def sites() -> Iterator[Table]:
    times_ms, rows = [_cpu_ms_for_a_poll(count) for count in _SITE_COUNTS], []
    for count, time_ms in zip(_SITE_COUNTS, times_ms, strict=True):
        cells: dict[str, object] = {"sites": count, "ms for a poll": time_ms}
        ratio = time_ms / times_ms[0]
        rows.append(Row({**cells, "ratio": ratio}, ratio <= _MAX_SITES_RATIO))
    title = "The master unit's processor time for a poll of one site among many"
    yield Table(f"{title} (target: {_MAX_SITES_RATIO} times)", rows)
