"""The `sspp-rig` command."""

import argparse
import signal
import sys
from importlib.metadata import version

from . import bench, demo
from .errors import RigError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sspp-rig", description="Runs SSPP appliances over paced virtual serial lines."
    )
    parser.add_argument("--version", action="version", version=f"sspp-rig {version('sspp-rig')}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="poll a real outstation through a pair, and attack the line")
    bench_parser = commands.add_parser("bench", help="measure latency, load and recovery")
    bench_parser.add_argument(
        "--only", action="append", choices=list(bench.PARTS), help="run just this part"
    )
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    # Unwinds as Ctrl-C does, so that no daemon is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if arguments.command == "demo":
            demo.run()
        else:
            bench.run(arguments.only or list(bench.PARTS))
    except RigError as error:
        print(f"sspp-rig: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
