"""What can be asked of `sspp-rig bench`."""

import argparse
from pathlib import Path

PARTS = ("latency", "load", "sites", "recovery", "clocks", "study")


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    charts = parser.add_argument_group("charts", "With these, no part runs unless --only names it.")
    charts.add_argument("--chart", type=Path, metavar="FILE", help="draw the polling rate, as SVG")
    charts.add_argument("--latency-chart", type=Path, metavar="FILE", help="draw the added delay")
