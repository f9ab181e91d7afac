"""The `sspp-rig` command."""

import argparse
import os
import signal
import sys
from importlib.metadata import version
from pathlib import Path

from .broadcast import flags as broadcast_flags
from .conformance import flags as conformance_flags
from .errors import RigError, UsageError
from .sweep.device import BAUD_RANGE
from .sweep.flags import add_flags, number
from .timing import flags as timing_flags

_BENCH_PARTS = ("latency", "load", "sites", "recovery", "clocks", "study")


def _add_compare_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    baud = number(int, BAUD_RANGE[0], BAUD_RANGE[-1])
    add("--baud", type=baud, default=2400, metavar="N", help="of every port (default: 2400)")
    add("--count", type=number(int, 1, 1000), default=5, metavar="N", help="of each (default: 5)")
    add("--out", type=Path, metavar="DIR", help="for compare.csv")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sspp-rig", description="Runs SSPP appliances over paced virtual serial lines."
    )
    parser.add_argument("--version", action="version", version=f"sspp-rig {version('sspp-rig')}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="poll a real outstation through a pair, and attack the line")
    bench_parser = commands.add_parser("bench", help="measure latency, load and recovery")
    bench_parser.add_argument(
        "--only", action="append", choices=_BENCH_PARTS, help="run just this part"
    )
    bench_parser.add_argument("--chart", type=Path, metavar="FILE", help="save the study's, as SVG")
    _add_compare_flags(
        commands.add_parser(
            "compare",
            help="measure the suites' latency beside a bare cable and ser2net with TLS",
            description="Times four exchanges through each design, on the real clock.",
        )
    )
    add_flags(
        commands.add_parser(
            "sweep",
            help="measure polling cycles per hour, with and without protection",
            description="Repeats the PNNL study, or measures your own line. A LIST has commas.",
        )
    )
    conformance_flags.add_flags(
        commands.add_parser(
            "conformance",
            help="test ssppd, or any module, against this project's reference",
            description="Tests a module against this project's own reference implementation.",
        )
    )
    timing_flags.add_flags(
        commands.add_parser(
            "timing",
            help="measure the daemon's own delay at its worst, beside a plain relay",
            description="Times each frame through real daemons. A LIST has commas.",
        )
    )
    broadcast_flags.add_flags(
        commands.add_parser(
            "broadcast",
            help="compare the ways to authenticate a broadcast",
            description="Measures each broadcast mode on a simulated line. A LIST has commas.",
        )
    )
    return parser


def _run(arguments: argparse.Namespace) -> int:
    # Each command loads only what it uses, since opendnp3 and the plotting library are slow to.
    if arguments.command == "sweep":
        from .sweep import command

        return command.run(arguments)
    if arguments.command == "conformance":
        from .conformance import command as conformance

        return conformance.run(arguments)
    if arguments.command == "demo":
        from . import demo

        demo.run()
    elif arguments.command == "timing":
        from .timing import command as timing

        timing.run(arguments)
    elif arguments.command == "broadcast":
        from .broadcast import command as broadcast

        broadcast.run(arguments)
    elif arguments.command == "compare":
        from . import compare

        compare.run(arguments.baud, arguments.count, arguments.out)
    else:
        from . import bench

        bench.run(arguments.only or _BENCH_PARTS, arguments.chart)
    return 0


def _flush_output() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Or the interpreter tries again at exit, and prints the exception.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def main() -> int:
    # Unwinds as Ctrl-C does, so that no daemon is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        try:
            return _run(_parser().parse_args())
        finally:
            _flush_output()
    except (RigError, OSError) as error:
        print(f"sspp-rig: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
