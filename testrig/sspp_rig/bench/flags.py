"""What can be asked of `sspp-rig bench`."""

import argparse
from pathlib import Path

from ..sweep.flags import add_uart

PARTS = (
    *("uarts", "latency", "protocols", "delta", "load"),
    *("sites", "recovery", "clocks", "study", "charts"),
)
_PLANT = Path("../shared/traffic/modbus-plant-conversation.txt")


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    add_uart(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("target/bench"),
        metavar="DIR",
        help="where to write the tables, the charts and the sweeps (default: target/bench)",
    )
    parser.add_argument(
        "--plant",
        type=Path,
        default=_PLANT,
        metavar="FILE",
        help=f"a plant's recorded frames, for the part delta (default: {_PLANT})",
    )
    charts = parser.add_argument_group("charts", "With these, no part runs unless --only names it.")
    charts.add_argument("--chart", type=Path, metavar="FILE", help="draw the polling rate, as SVG")
    charts.add_argument("--latency-chart", type=Path, metavar="FILE", help="draw the added delay")
