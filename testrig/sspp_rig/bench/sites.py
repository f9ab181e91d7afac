"""Whether a poll costs the master unit more when its line has more sites."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from .. import frames
from ..cable import Cable
from ..daemon import Daemon
from ..devices import open_devices
from ..link import COMPACT, link_flags
from ..shared_line import Site, provision
from .pair import scheduling
from .row import Row

_BAUD = 19200
_POLLS = 100
_SITE_COUNTS = (40, 4000)
_MAX_RATIO = 1.5
_EXCHANGE = (frames.dnp3(0xC4, 1, 0, b"\xc0\xc1\x01"), frames.dnp3(0x44, 0, 1, b"\xc0\xc1\x81"))


def _cpu_ms_for_a_poll(site_count: int) -> float:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sspp-rig-")))
        sites = [Site(address) for address in range(1, site_count + 1)]
        provision(folder, sites, [*link_flags("dnp3", COMPACT, _BAUD), "--broadcast=off"])
        scada, line, rtu = (stack.enter_context(closing(Cable(_BAUD))) for _ in range(3))
        stack.callback(Daemon(folder / "s1/ssppd.toml", rtu.a, line.b).kill)
        master = Daemon(folder / "master/ssppd.toml", scada.b, line.a)
        stack.callback(master.kill)
        devices = stack.enter_context(open_devices(scada.a, rtu.b))
        devices.exchange(*_EXCHANGE)
        before_s, _ = scheduling(master.process.pid)
        for _ in range(_POLLS):
            devices.exchange(*_EXCHANGE)
        return (scheduling(master.process.pid)[0] - before_s) * 1000 / _POLLS


def sites() -> Iterator[Row]:
    """The master unit's processor time for a poll of one site among many (target: 1.5 times)"""
    times_ms = [_cpu_ms_for_a_poll(count) for count in _SITE_COUNTS]
    for count, time_ms in zip(_SITE_COUNTS, times_ms, strict=True):
        ratio = time_ms / times_ms[0]
        yield Row({"sites": count, "ms for a poll": time_ms, "ratio": ratio}, ratio <= _MAX_RATIO)
