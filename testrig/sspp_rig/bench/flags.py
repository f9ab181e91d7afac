"""What can be asked of `sspp-rig bench`."""

import argparse
from pathlib import Path

PARTS = ("latency", "load", "sites", "recovery", "clocks", "study")


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="save the study's, as SVG")
