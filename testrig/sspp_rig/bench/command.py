"""Runs each part in turn, and prints its table."""

import argparse
from collections.abc import Callable, Iterator

from tabulate import tabulate

from ..errors import RigError
from . import chart, latency, pair, sweeps
from .flags import PARTS
from .row import Row


def run(flags: argparse.Namespace) -> None:
    measures: dict[str, Callable[[], Iterator[Row]]] = {
        "latency": latency.latency,
        "load": pair.load,
        "sites": pair.sites,
        "recovery": pair.recovery,
        "clocks": sweeps.clocks,
        "study": sweeps.study,
    }
    if flags.chart:
        flags.chart.write_text(chart.polling(), encoding="utf-8")
    if flags.latency_chart:
        flags.latency_chart.write_text(chart.latency(), encoding="utf-8")
    missed = 0
    for part in flags.only or (() if flags.chart or flags.latency_chart else PARTS):
        print(f"{measures[part].__doc__}:", flush=True)
        rows = list(measures[part]())
        table = [{**row.cells, "": "" if row.met else "MISSED"} for row in rows]
        print(tabulate(table, headers="keys", floatfmt=".2f"), end="\n\n", flush=True)
        missed += sum(not row.met for row in rows)
    if missed:
        raise RigError(f"{missed} of the rows missed their target")
