"""The `sspp-rig` command."""

import argparse
import os
import signal
import sys
from importlib import import_module

from .errors import RigError, UsageError
from .version import describe_version

# Each is a package, with `flags.add_flags` and `command.run`.
_COMMANDS = {
    "bench": ("measure latency, load and recovery", None),
    "compare": (
        "measure the suites' latency beside a bare cable and ser2net with TLS",
        "Times four exchanges through each design, on the real clock.",
    ),
    "sweep": (
        "measure polling cycles per hour, with and without protection",
        "Repeats the PNNL study, or measures your own line. A LIST is comma-separated.",
    ),
    "grid": (
        "show what the line, and attacks on it, do to a feeder's voltage",
        "Dispatches a feeder's storage over a simulated line. A LIST is comma-separated.",
    ),
    "conformance": (
        "test ssppd, or any module, against this project's reference",
        "Tests a module against this project's own reference implementation.",
    ),
    "timing": (
        "measure the daemon's own delay at its worst, beside a plain relay",
        "Times each frame through real daemons. A LIST is comma-separated.",
    ),
    "broadcast": (
        "compare the ways to authenticate a broadcast",
        "Measures each broadcast mode on a simulated line. A LIST is comma-separated.",
    ),
}


class _ShowVersion(argparse.Action):
    """Unlike argparse's own, it runs git only when it is asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(parser.prog, describe_version())
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sspp-rig", description="Tests and measures SSPP units on simulated serial lines."
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="poll a real outstation through a pair, and attack the line")
    for name, (summary, description) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=description)
        import_module(f".{name}.flags", __package__).add_flags(command)
    return parser


def _run(flags: argparse.Namespace) -> int:
    # Each command loads only what it uses, since opendnp3 and the plotting library are slow to.
    module = ".demo" if flags.command == "demo" else f".{flags.command}.command"
    return import_module(module, __package__).run(flags) or 0


def _flush_output() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Or the interpreter tries again at exit, and prints the exception.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def main(arguments: list[str] | None = None) -> int:
    # Unwinds as Ctrl-C does, so that no daemon is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        try:
            return _run(_parser().parse_args(arguments))
        finally:
            _flush_output()
    except (RigError, OSError) as error:
        print(f"sspp-rig: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
