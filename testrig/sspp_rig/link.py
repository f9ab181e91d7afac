"""Two daemons on three cables: master, unit, line, unit, RTU."""

import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import binaries
from .cable import FLAWLESS, Cable, Impairments
from .daemon import Daemon
from .errors import wait_until

COMPACT, CUT_THROUGH = "compact", "compact-cut-through"
SUITES = ("1", "2", "3", "3-unkeyed", COMPACT, CUT_THROUGH)
PROTOCOLS = ("dnp3", "modbus-rtu")
# From the start marker and DTA's type, or a compact start marker, to the end marker, with no other
# start between.
_DATA_MESSAGE = re.compile(
    rb"\xfa(?:\xa1[\x23\x27]|[\xd0-\xd8])(?:(?!\xfa[\xa1\xd0-\xd8]).)*?\xfa\x8c", re.DOTALL
)


def data_messages(stream: bytes) -> list[bytes]:
    return _DATA_MESSAGE.findall(stream)


@dataclass(frozen=True)
class Link:
    """On each cable, end `a` is the one nearer the master."""

    master_cable: Cable
    line: Cable
    rtu_cable: Cable
    master_unit: Daemon
    field_unit: Daemon

    @property
    def master_port(self) -> str:
        return self.master_cable.a

    @property
    def rtu_port(self) -> str:
        return self.rtu_cable.b

    @property
    def units(self) -> tuple[Daemon, Daemon]:
        return self.master_unit, self.field_unit

    def forget_traffic(self) -> None:
        for cable in (self.master_cable, self.line, self.rtu_cable):
            cable.forget()

    def data_messages_to_rtu(self) -> list[bytes]:
        """The whole data messages that the master unit has sent since `forget_traffic`."""
        return data_messages(self.line.carried("a"))


def link_flags(protocol: str, suite: str, baud: int) -> list[object]:
    """What `ssppctl pair` and `ssppctl provision` both need."""
    opt_in = ["--danger-allow-unkeyed"] if suite == "3-unkeyed" else []
    return ["--protocol", protocol, "--suite", suite, "--baud", baud, *opt_in]


def make_pair(folder: Path, protocol: str, suite: str, baud: int, *flags: object) -> None:
    binaries.output_of(
        "ssppctl", "pair", *link_flags(protocol, suite, baud), *flags, "--out", folder
    )


def wait_for_session(unit: Daemon, stop: threading.Event | None) -> None:
    def is_settled() -> bool:
        return "session opened" in unit.log() or unit.process.poll() is not None

    wait_until(is_settled, "the units to open a session", stop=stop)
    # This says why, if the daemon ended instead.
    unit.wait_for_log("session opened")


@contextmanager
def protected_link(
    protocol: str,
    suite: str,
    baud: int,
    plaintext_baud: int | None = None,
    extra_config: str = "",
    framings: tuple[str, str] = ("8N1", "8N1"),
    impairments: Impairments = FLAWLESS,
    stop: threading.Event | None = None,
    is_half_duplex: bool = False,
) -> Iterator[Link]:
    """Keys a pair as a user would, starts it, and waits for its session.

    `framings` are the line's, then the plaintext ports'.
    """
    plaintext_baud = plaintext_baud or baud
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sspp-rig-")))
        framing, plaintext_framing = framings
        flags = {
            "plaintext_baud": plaintext_baud,
            "framing": framing,
            "plaintext_framing": plaintext_framing,
            "duplex": "half" if is_half_duplex else "full",
        }
        make_pair(folder, protocol, suite, baud, *binaries.flags(flags))
        line = stack.enter_context(
            closing(Cable(baud, framing, impairments, two_wire=is_half_duplex))
        )
        master_cable, rtu_cable = (
            stack.enter_context(closing(Cable(plaintext_baud, plaintext_framing))) for _ in range(2)
        )

        def start(role: str, plaintext_port: str, ciphertext_port: str) -> Daemon:
            config = folder / role / "ssppd.toml"
            config.write_text(config.read_text() + extra_config)
            daemon = Daemon(config, plaintext_port, ciphertext_port)
            stack.callback(daemon.kill)
            return daemon

        field_unit = start("field", rtu_cable.a, line.b)
        master_unit = start("master", master_cable.b, line.a)
        link = Link(master_cable, line, rtu_cable, master_unit, field_unit)
        for unit in link.units:
            wait_for_session(unit, stop)
        link.forget_traffic()
        yield link
