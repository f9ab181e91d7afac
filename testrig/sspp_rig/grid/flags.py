"""What can be asked of `sspp-rig grid`."""

import argparse
from pathlib import Path

from ..link import BARE, COMPACT, CUT_THROUGH
from ..sweep.flags import ALL_SUITES, add_uart, list_of, number, one_of, parse_baud
from .attacks import ATTACKS

_SUITES = (BARE, "1", COMPACT, CUT_THROUGH)
_BAUD = 2400
# Beyond this, a compact suite's limit on a frame's age cannot grow to match.
_MAX_DILATION = 15


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="where to write the report and CSV")
    for flag, options, default in (("attack", ATTACKS, ATTACKS), ("suite", ALL_SUITES, _SUITES)):
        words = f"{flag}s, from {', '.join(options)} (default: {','.join(default)})"
        add(f"--{flag}", type=list_of(one_of(options)), default=default, metavar="LIST", help=words)
    words = f"the line's speed (default: {_BAUD})"
    add("--baud", type=parse_baud, default=_BAUD, metavar="N", help=words)
    add_uart(parser)
    words = "your own OpenDSS model and its points, in TOML (default: the IEEE 13-bus feeder)"
    add("--case", type=Path, metavar="FILE", help=words)
    words = "real also runs ssppd and libmodbus, and compares the two clocks (default: virtual)"
    add("--clock", choices=("virtual", "real"), default="virtual", type=str.lower, help=words)
    words = "on the real clock, run the grid and the line this many times slower (default: 1)"
    add("--dilation", type=number(float, 1, _MAX_DILATION), default=1, metavar="N", help=words)
    words = "the random seed (default: 1)"
    add("--seed", type=number(int, 0, 2**32 - 1), default=1, metavar="N", help=words)
