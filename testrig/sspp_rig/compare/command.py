"""Measures each design that runs, and adds those that are computed."""

import argparse

from ..files import prepare
from . import computed, measured, output, ser2net


def run(flags: argparse.Namespace) -> None:
    baud, count, out = flags.baud, flags.count, flags.out
    version = ser2net.version()
    if out:
        prepare(out)
    print(f"Timing each exchange {count} times through each design, at {baud} baud...", flush=True)
    figures = [*measured.figures(baud, count), *computed.figures()]
    output.print_table(figures, version)
    if out:
        print(f"\nWrote {output.write_table(figures, baud, out)}")
