"""Runs the study, prints its answer and writes the output folder."""

import argparse
import textwrap

from tabulate import tabulate

from ..errors import UsageError
from ..files import prepare, replacing, write_csv, write_rows
from ..sweep.device import BAUD_RANGE
from . import report, summary
from .attacks import ATTACKS
from .case import DEFAULT_CASE, read_case
from .plant import Sample
from .study import Study


def _check_dilation(flags: argparse.Namespace) -> None:
    if flags.dilation != 1 and flags.clock != "real":
        raise UsageError("--dilation needs --clock real; the virtual clock waits for any host")
    if flags.baud / flags.dilation < BAUD_RANGE[0]:
        raise UsageError(
            f"--dilation {flags.dilation:g} would slow the ports below {BAUD_RANGE[0]} baud; "
            f"at {flags.baud} baud the most is {flags.baud * 100 // BAUD_RANGE[0] / 100:g}"
        )


def _write(study: Study) -> None:
    flags, out = study.flags, study.flags.out
    rows = [r for r in study.rows() if r["suite"] in flags.suite and r["attack"] in flags.attack]
    write_rows(out / "grid.csv", rows)
    write_rows(out / "speeds.csv", [r for r in study.speed_rows() if r["suite"] in flags.suite])
    cells = [(row["suite"], row["attack"]) for row in rows]
    traces = ((*cell, *sample) for cell in cells for sample in study.trial(*cell).samples)
    write_csv(out / "traces.csv", ("suite", "attack", *Sample._fields), traces)
    plots = {attack: report.voltage_plot(study, attack) for attack in study.attacks}
    # An earlier run's plot would pass for one of this run's.
    for attack in ATTACKS.keys() - plots:
        (out / f"voltage-{attack}.svg").unlink(missing_ok=True)
    for attack, svg in plots.items():
        with replacing(out / f"voltage-{attack}.svg") as file:
            file.write(svg)
    with replacing(out / "report.html") as file:
        file.write(report.render(study, plots))


def _print(study: Study) -> None:
    tables = [summary.attack_table(study, attack) for attack in study.attacks]
    for table in tables + ([summary.clock_table(study)] if study.is_real else []):
        alignment = ("left", *["right"] * (len(table.headers) - 1))
        text = tabulate(table.rows, table.headers, disable_numparse=True, colalign=alignment)
        print(f"{table.caption}\n{text}\n")
    print(textwrap.fill(f"{summary.answer(study)} {summary.lag_warning(study)}", 100))


def run(flags: argparse.Namespace) -> None:
    _check_dilation(flags)
    study = Study(read_case(flags.case or DEFAULT_CASE), flags)
    prepare(flags.out)
    study.run()
    _write(study)
    _print(study)
    print(f"Wrote {flags.out / 'report.html'}, with its tables and plots beside it")
