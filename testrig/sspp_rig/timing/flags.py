"""What can be asked of `sspp-rig timing`."""

import argparse
from pathlib import Path

from ..link import COMPACT, SUITES
from ..sweep.flags import list_of, number, one_of

QUIET, REKEYING, FLOOD, LOADED = CONDITIONS = ("quiet", "rekeying", "flood", "loaded")
NORMAL, FIFO = SCHEDULINGS = ("normal", "fifo")


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    frames = number(int, 100, 20_000_000)
    add(
        "--frames",
        type=frames,
        default=1_000_000,
        metavar="N",
        help="frames to time for each row (default: a million)",
    )
    add("--suite", choices=SUITES, default=COMPACT, help=f"the suite (default: {COMPACT})")
    for flag, options in (("--condition", CONDITIONS), ("--scheduling", SCHEDULINGS)):
        words = f"any of {', '.join(options)} (default: all)"
        add(flag, type=list_of(one_of(options)), default=options, metavar="LIST", help=words)
    add("--out", type=Path, metavar="DIR", help="where to write timing.csv and timing.svg")
