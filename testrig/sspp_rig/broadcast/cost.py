"""One scheme on one line, measured by the simulator."""

import json
from dataclasses import dataclass

from .. import binaries, frames

MODES = ("group", "per-site", "signed")
_FIRST_SCADA_ADDRESS = 10


@dataclass(frozen=True)
class Cost:
    """Its fields are columns of `broadcast.csv`."""

    baud: int
    sites: int
    scheme: str
    source: str
    bytes: float
    delay_ms: float
    key_bytes: int
    renewal_s: float | None = None
    sign_us: float | None = None
    verify_us: float | None = None
    is_allowed: bool | None = None


def _frame(protocol: str) -> bytes:
    """Freeze all counters, or write one register."""
    if protocol == "dnp3":
        return frames.dnp3(0xC4, 0xFFFF, 1, bytes.fromhex("c0c208140006"))
    return frames.modbus(bytes.fromhex("0006000a0001"))


def measure(
    mode: str, protocol: str, suite: str, baud: int, sites: int, uart: str
) -> tuple[Cost, int]:
    """Also returns the length of the suite's tag."""
    flags = binaries.flags({"mode": mode, "protocol": protocol, "suite": suite, "baud": baud})
    flags += [f"--uart={uart}", *(f"--site={_FIRST_SCADA_ADDRESS + at}" for at in range(sites))]
    output = binaries.output_of("sspp-sim", "broadcast", *flags, given=_frame(protocol).hex())
    figures = json.loads(output)
    tag_len = figures.pop("tag_bytes")
    return Cost(baud, sites, mode, "measured", **figures), tag_len
