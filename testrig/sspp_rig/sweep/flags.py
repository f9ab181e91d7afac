"""The command line of `sspp-rig sweep`."""

import argparse
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from ..cable import DEFAULT_UART, UARTS
from ..link import BARE, DELTA, SUITES
from .device import BAUD_RANGE, DEFAULT_DROPS, MAX_DROPS, MAX_LIST_LEN, PERIOD_RANGE_S, TESTS

DEVICES = ("fd1", "fd2", "fd3", "opendnp3", "libmodbus")
STUDY_SUITES = (BARE, *SUITES)
ALL_SUITES = (*STUDY_SUITES, DELTA)
_MAX_DURATION_S = 86_400
_Value = TypeVar("_Value")


def _bounded(values: list[_Value]) -> list[_Value]:
    if len(values) > MAX_LIST_LEN:
        raise argparse.ArgumentTypeError(
            f"there are {len(values)}, and the limit is {MAX_LIST_LEN}"
        )
    return values


class _Extend(argparse.Action):
    """The limit holds for all the uses of a flag together."""

    def __call__(self, _parser: object, flags: object, values: Any, _flag: object = None) -> None:
        try:
            setattr(flags, self.dest, _bounded((getattr(flags, self.dest) or []) + values))
        except argparse.ArgumentTypeError as error:
            raise argparse.ArgumentError(self, str(error)) from None


def list_of(parse: Callable[[str], _Value]) -> Callable[[str], list[_Value]]:
    return lambda text: [parse(part.strip()) for part in _bounded(text.split(","))]


def one_of(options: Iterable[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in options:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(options)}")
        return text.lower()

    return parse


def number(kind: Callable[[str], _Value], low: float, high: float) -> Callable[[str], _Value]:
    def parse(text: str) -> _Value:
        try:
            value, size = kind(text), float(text)
        except ValueError:
            size = math.nan
        if not low <= size <= high:
            what = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(f"{text!r} is not {what} from {low} to {high}")
        return value

    return parse


parse_baud = number(int, BAUD_RANGE[0], BAUD_RANGE[-1])


def add_uart(parser: argparse.ArgumentParser, default: str | None = DEFAULT_UART) -> None:
    usual = default or f"{DEFAULT_UART}, or the scenario's"
    words = f"the receiver at each port of a unit: {', '.join(UARTS)} (default: {usual})"
    parser.add_argument("--uart", type=one_of(UARTS), default=default, metavar="KIND", help=words)


def _period(text: str) -> float | None:
    return None if text.lower() == "round-robin" else number(float, *PERIOD_RANGE_S)(text)


def add_flags(parser: argparse.ArgumentParser) -> None:
    def listed(flag: str, parse: Callable[[str], object], words: str) -> None:
        parser.add_argument(flag, type=list_of(parse), action=_Extend, metavar="LIST", help=words)

    def files(flag: str, words: str) -> None:
        parser.add_argument(flag, type=Path, action=_Extend, nargs="+", metavar="FILE", help=words)

    add = parser.add_argument
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="where to write the report and CSV files",
    )
    add(
        "--clock",
        choices=("virtual", "real"),
        type=str.lower,
        help="the clock to run on (default: virtual, or real with ports or a real stack)",
    )
    listed(
        "--device",
        one_of(DEVICES),
        f"devices, from {', '.join(DEVICES)} (default: the first three)",
    )
    files("--scenario", "your own line, in TOML")
    files("--frames", "recorded frames to replay")
    listed(
        "--suite",
        one_of(ALL_SUITES),
        f"suites, from {', '.join(ALL_SUITES)} (default: all, but the last only with --scenario, "
        "--frames or --changing-percent)",
    )
    listed("--baud", parse_baud, "speeds (default: 1200,2400,4800,9600,19200, or the scenario's)")
    add(
        "--plaintext-baud",
        type=parse_baud,
        metavar="N",
        help="the speed between a unit and its device (default: the line's, or the scenario's)",
    )
    add(
        "--changing-percent",
        type=number(float, 0, 100),
        metavar="N",
        help=f"the share of points that change from poll to poll, for {DELTA} "
        "(default: 100, or the scenario's)",
    )
    add_uart(parser, default=None)
    listed(
        "--period",
        _period,
        "poll periods in seconds (default: 1,2,3,5,round-robin, or the scenario's)",
    )
    listed(
        "--test",
        one_of(TESTS),
        f"tests, from {', '.join(TESTS)} (default: all; real clock: polling)",
    )
    add(
        "--duration",
        type=number(float, 0.1, _MAX_DURATION_S),
        metavar="SECONDS",
        help="the length of each polling run (default: 3600; real clock: 10)",
    )
    add(
        "--drops",
        type=number(int, 1, MAX_DROPS),
        metavar="N",
        help=f"drops of each device in the multi-drop test (default: {DEFAULT_DROPS})",
    )
    add(
        "--seed",
        type=number(int, 0, 2**32 - 1),
        default=1,
        metavar="N",
        help="the random seed (default: 1)",
    )
    add("--samples", action="store_true", help="also write every poll's times, in DIR/samples")
    add(
        "--jobs",
        type=number(int, 1, 64),
        metavar="N",
        help="how many runs at a time (default: one for each core; real clock: 4)",
    )
    add("--master-port", metavar="PATH", help="act as the master on this serial port")
    add(
        "--rtu-port",
        metavar="PATH",
        help="act as the RTU here, and measure what is between the ports",
    )
    add(
        "--replay-commands",
        action="store_true",
        help="let --frames send controls and writes to the ports, not only reads",
    )
