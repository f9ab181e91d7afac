"""The bench: a master, its units and their RTUs, joined by paced virtual cables."""

import re
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from . import binaries, frames
from .cable import IDEAL, Cable
from .daemon import Daemon
from .devices import Devices, open_devices
from .errors import StoppedError

BARE = "none"
"""The suite of a cable with no units on it."""
COMPACT, CUT_THROUGH, DELTA = "compact", "compact-cut-through", "compact-delta"
SUITES = ("1", "2", "3", "3-unkeyed", COMPACT, CUT_THROUGH)
"""Those whose cost does not depend on what the frames hold."""
PROTOCOLS = ("dnp3", "modbus-rtu")
# From the start marker and DTA's type, or a compact start marker, to the end marker, with no other
# start between.
_DATA_MESSAGE = re.compile(
    rb"\xfa(?:\xa1[\x23\x27]|[\xd0-\xd8])(?:(?!\xfa[\xa1\xd0-\xd8]).)*?\xfa\x8c", re.DOTALL
)


def data_messages(stream: bytes) -> list[bytes]:
    return _DATA_MESSAGE.findall(stream)


def _link_flags(protocol: str, suite: str, baud: int) -> list[object]:
    opt_in = ["--danger-allow-unkeyed"] if suite == "3-unkeyed" else []
    return ["--protocol", protocol, "--suite", suite, "--baud", baud, *opt_in]


def make_pair(folder: Path, protocol: str, suite: str, baud: int, *flags: object) -> None:
    link = _link_flags(protocol, suite, baud)
    binaries.output_of("ssppctl", "pair", *link, *flags, "--out", folder)


def provision(
    folder: Path,
    link: tuple[str, str, int],
    sites: Sequence[int],
    *flags: object,
    clear: Collection[int] = (),
) -> None:
    """`link` is the protocol, the suite and the speed."""
    rows = (f"s{site},{site},{'clear' if site in clear else 'protected'}" for site in sites)
    site_list = folder / "sites.csv"
    site_list.write_text("\n".join(["site,scada_addresses,mode", *rows]))
    arguments = (site_list, *_link_flags(*link), *flags, "--out", folder)
    binaries.output_of("ssppctl", "provision", *arguments)


@dataclass(frozen=True)
class Drop:
    device_port: str
    unit: Daemon | None = None
    cable: Cable | None = None
    """From the unit to the device. A clear drop has neither."""


@dataclass(frozen=True)
class Link:
    """On each cable, end `a` is the one nearer the master."""

    protocol: str
    master_port: str
    line: Cable
    drops: dict[int, Drop]
    """By SCADA address."""
    units: Sequence[Daemon]
    """The master unit first. A bare cable has none."""
    plaintext_cables: Sequence[Cable]
    """Of each unit."""
    _stack: ExitStack

    @property
    def rtu_ports(self) -> dict[int, str]:
        return {address: drop.device_port for address, drop in self.drops.items()}

    @property
    def rtu_port(self) -> str:
        return next(iter(self.rtu_ports.values()))

    @property
    def master_unit(self) -> Daemon:
        return self.units[0]

    @property
    def field_unit(self) -> Daemon:
        return self.units[1]

    @property
    def master_cable(self) -> Cable:
        return self.plaintext_cables[0]

    @property
    def rtu_cable(self) -> Cable:
        return self.plaintext_cables[1]

    @cached_property
    def devices(self) -> Devices:
        """Opened at the first use, which discards what has come out so far."""
        return self._stack.enter_context(open_devices(self.master_port, *self.rtu_ports.values()))

    def start(self, stop: threading.Event | None = None) -> None:
        """Returns once every protected site has a session."""
        for unit in reversed(self.units):
            if stop and stop.is_set():
                raise StoppedError
            unit.start()
        for unit in self.units:
            unit.wait_for_log("session opened", stop=stop)
        self.forget_traffic()

    def poll(self, serial: int = 0, address: int | None = None) -> None:
        """Fails unless a small request and its response are the very next things to come out."""
        drop = 0 if address is None else list(self.drops).index(address)
        self.devices.exchange(*frames.small_exchange(self.protocol, serial, address), drop)

    def forget_traffic(self) -> None:
        for cable in (self.line, *self.plaintext_cables):
            cable.forget()

    def data_messages_to_rtu(self) -> list[bytes]:
        """The whole data messages that the master unit has sent since `forget_traffic`."""
        return data_messages(self.line.carried("a"))


@contextmanager
def open_link(
    protocol: str,
    suite: str,
    baud: int,
    plaintext_baud: int | None = None,
    *,
    sites: Sequence[int] = (),
    clear: Collection[int] = (),
    broadcast: str | None = "off",
    framings: tuple[str, str] = ("8N1", "8N1"),
    is_half_duplex: bool = False,
    uart: str = IDEAL,
    extra_config: str = "",
    start: bool = True,
    stop: threading.Event | None = None,
    **impairments: float,
) -> Iterator[Link]:
    """Keys a pair as a user would, or with `sites` a multi-drop line, and wires it up.

    `clear` are those of the sites that have no unit. With no `broadcast`, `provision` chooses.
    `framings` are the line's, then the plaintext ports'. `uart` is at both ports of every unit.
    """
    plaintext_baud, (framing, plaintext_framing) = plaintext_baud or baud, framings
    settings = {
        "plaintext_baud": plaintext_baud,
        "framing": framing,
        "plaintext_framing": plaintext_framing,
        "duplex": "half" if is_half_duplex else "full",
    }
    flags = binaries.flags(settings | ({"broadcast": broadcast} if sites and broadcast else {}))
    names = {site: f"s{site}" for site in sites} or {frames.RTU_ADDRESSES[protocol]: "field"}
    unit_ends = [0, *(end for end, address in enumerate(names, 1) if address not in clear)]
    with ExitStack() as stack:
        uart_ends = [] if suite == BARE else unit_ends
        line = Cable(
            baud, framing, len(names), is_half_duplex, uart, uart_ends, False, **impairments
        )
        stack.callback(line.close)
        drops = dict(zip(names, map(Drop, line.drop_ports), strict=True))
        if suite == BARE:
            yield Link(protocol, line.a, line, drops, [], [], stack)
            return
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sspp-rig-")))
        if sites:
            provision(folder, (protocol, suite, baud), sites, *flags, clear=clear)
        else:
            make_pair(folder, protocol, suite, baud, *flags)
        units: list[Daemon] = []
        cables: list[Cable] = []

        def add_unit(name: str, line_port: str) -> None:
            end = int(name == "master")
            cable = Cable(plaintext_baud, plaintext_framing, uart=uart, uart_ends=[end])
            cables.append(stack.enter_context(closing(cable)))
            config = folder / name / "ssppd.toml"
            config.write_text(config.read_text() + extra_config)
            units.append(Daemon(config, (cable.a, cable.b)[end], line_port, start=False))
            stack.callback(units[-1].kill)

        add_unit("master", line.a)
        for (address, name), line_port in zip(names.items(), line.drop_ports, strict=True):
            if address not in clear:
                add_unit(name, line_port)
                drops[address] = Drop(cables[-1].b, units[-1], cables[-1])
        link = Link(protocol, cables[0].a, line, drops, units, cables, stack)
        if start:
            link.start(stop)
        yield link
