"""Runs each trial in turn."""

import argparse
import itertools

from ..errors import RigError
from ..files import prepare
from . import output, trial
from .flags import FIFO


def run(arguments: argparse.Namespace) -> None:
    if FIFO in arguments.scheduling and not trial.may_use_fifo():
        raise RigError(
            "SCHED_FIFO is not allowed here: run as root, raise `ulimit -r` to 30, "
            "or give --scheduling normal"
        )
    if arguments.out:
        prepare(arguments.out)
    trials = []
    for condition, scheduling in itertools.product(arguments.condition, arguments.scheduling):
        print(f"Timing {arguments.frames} frames: {condition}, {scheduling}...", flush=True)
        trials.append(trial.run(arguments.suite, condition, scheduling, arguments.frames))
        # So that a run which is stopped keeps what it has measured.
        paths = output.write_files(trials, arguments.out) if arguments.out else []
    output.print_table(trials)
    for path in paths:
        print(f"Wrote {path}")
