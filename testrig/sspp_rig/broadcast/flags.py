"""What can be asked of `sspp-rig broadcast`."""

import argparse
from pathlib import Path

from ..link import COMPACT, PROTOCOLS, SUITES
from ..sweep.flags import add_uart, list_of, number, parse_baud

_BAUDS = (1200, 9600)
_SITE_COUNTS = (2, 4, 6, 7, 8, 16, 32, 64)
# The most that `per-site` has room for.
_MAX_SITES = 128


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    lists = (
        ("--baud", parse_baud, _BAUDS, "speeds"),
        ("--sites", number(int, 2, _MAX_SITES), _SITE_COUNTS, "numbers of sites"),
    )
    for flag, parse, default, what in lists:
        words = f"{what} (default: {','.join(map(str, default))})"
        add(flag, type=list_of(parse), default=default, metavar="LIST", help=words)
    add("--protocol", choices=PROTOCOLS, default="dnp3", help="the protocol (default: dnp3)")
    add("--suite", choices=SUITES, default=COMPACT, help=f"the suite (default: {COMPACT})")
    add_uart(parser)
    add("--out", type=Path, metavar="DIR", help="where to write broadcast.csv")
