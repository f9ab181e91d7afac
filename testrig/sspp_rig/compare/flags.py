"""What can be asked of `sspp-rig compare`."""

import argparse
from pathlib import Path

from ..sweep.flags import number, parse_baud


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--baud",
        type=parse_baud,
        default=2400,
        metavar="N",
        help="the speed of every port (default: 2400)",
    )
    add(
        "--count",
        type=number(int, 1, 1000),
        default=5,
        metavar="N",
        help="how often to time each exchange (default: 5)",
    )
    add("--out", type=Path, metavar="DIR", help="where to write compare.csv")
