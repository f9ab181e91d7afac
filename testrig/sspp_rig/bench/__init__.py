"""`sspp-rig bench`: the figures in docs/performance.md, each beside its target."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, update_wrapper
from pathlib import Path

from tabulate import tabulate

from ..errors import RigError
from . import latency, pair, sites, sweeps
from .row import Row


def run(parts: Sequence[str], chart_path: Path | None) -> None:
    measures: dict[str, Callable[[], Iterator[Row]]] = {
        "latency": latency.latency,
        "load": pair.load,
        "sites": sites.sites,
        "recovery": pair.recovery,
        "clocks": sweeps.clocks,
        "study": update_wrapper(partial(sweeps.study, chart_path), sweeps.study),
    }
    missed = 0
    for part in parts:
        print(f"{measures[part].__doc__}:", flush=True)
        rows = list(measures[part]())
        table = [{**row.cells, "": "" if row.met else "MISSED"} for row in rows]
        print(tabulate(table, headers="keys", floatfmt=".2f"), end="\n\n", flush=True)
        missed += sum(not row.met for row in rows)
    if missed:
        raise RigError(f"{missed} of the rows missed their target")
