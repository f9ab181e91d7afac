"""Runs each part in turn, and prints and writes its tables."""

import argparse
import time
from collections.abc import Callable, Iterable

from tabulate import tabulate

from ..errors import RigError
from ..files import prepare, replacing
from . import chart, delta, latency, load, protocols, recovery, study, sweeps, uarts
from .flags import PARTS
from .row import Table


def _markdown(table: Table) -> str:
    rows = [row.cells if row.met else {**row.cells, "": "MISSED"} for row in table.rows]
    return f"{table.title}:\n\n{tabulate(rows, 'keys', 'github', floatfmt='.2f')}\n\n"


def run(flags: argparse.Namespace) -> None:
    uart, out = flags.uart, flags.out
    measures: dict[str, Callable[[], Iterable[Table]]] = {
        "uarts": lambda: uarts.tables(uart),
        "latency": lambda: latency.tables(uart),
        "protocols": lambda: protocols.tables(uart),
        "delta": lambda: delta.tables(uart, flags.plant),
        "load": load.load,
        "sites": load.sites,
        "recovery": lambda: recovery.tables(uart),
        "clocks": lambda: sweeps.clocks(uart),
        "study": lambda: study.tables(uart, out),
        "charts": lambda: chart.draw(uart, out / "polling.svg", out / "latency.svg"),
    }
    if parts := flags.only or (() if flags.chart or flags.latency_chart else PARTS):
        prepare(out)
    chart.draw(uart, flags.chart, flags.latency_chart)
    missed = 0
    for part in parts:
        started_at = time.monotonic()
        with replacing(out / f"{part}.md") as file:
            for table in measures[part]():
                print(_markdown(table), end="", flush=True)
                file.write(_markdown(table))
                missed += sum(not row.met for row in table.rows)
        print(f"The part `{part}` took {time.monotonic() - started_at:.0f} s.\n", flush=True)
    if missed:
        raise RigError(f"{missed} of the rows missed their target")
