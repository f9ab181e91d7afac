"""Runs each part in turn, and prints its table."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial, update_wrapper

from tabulate import tabulate

from ..errors import RigError
from . import latency, pair, sweeps
from .flags import PARTS
from .row import Row


def run(flags: argparse.Namespace) -> None:
    measures: dict[str, Callable[[], Iterator[Row]]] = {
        "latency": latency.latency,
        "load": pair.load,
        "sites": pair.sites,
        "recovery": pair.recovery,
        "clocks": sweeps.clocks,
        "study": update_wrapper(partial(sweeps.study, flags.chart), sweeps.study),
    }
    missed = 0
    for part in flags.only or PARTS:
        print(f"{measures[part].__doc__}:", flush=True)
        rows = list(measures[part]())
        table = [{**row.cells, "": "" if row.met else "MISSED"} for row in rows]
        print(tabulate(table, headers="keys", floatfmt=".2f"), end="\n\n", flush=True)
        missed += sum(not row.met for row in rows)
    if missed:
        raise RigError(f"{missed} of the rows missed their target")
