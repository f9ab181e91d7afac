"""A master unit and its sites on one line, with a daemon for each unit."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import binaries
from .cable import FLAWLESS, Cable, Impairments
from .daemon import Daemon
from .errors import StoppedError
from .link import link_flags, wait_for_session


@dataclass(frozen=True)
class Site:
    address: int
    is_clear: bool = False


@dataclass(frozen=True)
class Drop:
    device_port: str
    unit: Daemon | None = None
    cable: Cable | None = None
    """From the unit, at end `a`, to the device. A clear drop has neither."""


@dataclass(frozen=True)
class SharedLine:
    master_cable: Cable
    line: Cable
    master_unit: Daemon
    drops: dict[int, Drop]
    """By SCADA address."""

    @property
    def master_port(self) -> str:
        return self.master_cable.a


def provision(folder: Path, sites: Sequence[Site], flags: Sequence[object]) -> None:
    rows = (f"s{s.address},{s.address},{'clear' if s.is_clear else 'protected'}" for s in sites)
    site_list = folder / "sites.csv"
    site_list.write_text("\n".join(["site,scada_addresses,mode", *rows]))
    binaries.output_of("ssppctl", "provision", site_list, *flags, "--out", folder)


@contextmanager
def shared_line(
    protocol: str,
    suite: str,
    baud: int,
    sites: Sequence[Site],
    *,
    plaintext_baud: int | None = None,
    framings: tuple[str, str] = ("8N1", "8N1"),
    impairments: Impairments = FLAWLESS,
    is_half_duplex: bool = False,
    broadcast: str | None = "off",
    extra_config: str = "",
    stop: threading.Event | None = None,
) -> Iterator[SharedLine]:
    """Provisions a line as a user would, starts it, and waits for its sessions.

    `framings` are the line's, then the plaintext ports'. With no `broadcast`, `provision` chooses.
    """
    plaintext_baud, (framing, plaintext_framing) = plaintext_baud or baud, framings
    flags = {
        "plaintext_baud": plaintext_baud,
        "framing": framing,
        "plaintext_framing": plaintext_framing,
        "duplex": "half" if is_half_duplex else "full",
    } | ({"broadcast": broadcast} if broadcast else {})
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sspp-rig-")))
        provision(folder, sites, [*link_flags(protocol, suite, baud), *binaries.flags(flags)])
        line = Cable(baud, framing, impairments, len(sites), two_wire=is_half_duplex)
        stack.callback(line.close)

        def plaintext_cable() -> Cable:
            return stack.enter_context(closing(Cable(plaintext_baud, plaintext_framing)))

        def start(name: str, plaintext_port: str, ciphertext_port: str) -> Daemon:
            if stop and stop.is_set():
                raise StoppedError
            config = folder / name / "ssppd.toml"
            config.write_text(config.read_text() + extra_config)
            daemon = Daemon(config, plaintext_port, ciphertext_port)
            stack.callback(daemon.kill)
            return daemon

        def drop(site: Site, line_port: str) -> Drop:
            if site.is_clear:
                return Drop(line_port)
            cable = plaintext_cable()
            return Drop(cable.b, start(f"s{site.address}", cable.a, line_port), cable)

        drops = {s.address: drop(s, port) for s, port in zip(sites, line.drop_ports, strict=True)}
        master_cable = plaintext_cable()
        master_unit = start("master", master_cable.b, line.a)
        for unit in filter(None, (drop.unit for drop in drops.values())):
            wait_for_session(unit, stop)
        yield SharedLine(master_cable, line, master_unit, drops)
