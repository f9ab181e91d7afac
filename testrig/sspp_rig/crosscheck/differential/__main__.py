"""Replays the scripts from one seed on, and prints each one's first disagreement."""

import argparse
import sys

from . import run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("seed", type=int)
parser.add_argument("--scripts", type=int, default=1)
arguments = parser.parse_args()
seeds = range(arguments.seed, arguments.seed + arguments.scripts)
report = run(seeds)
print(*report.disagreements, sep="\n\n")
print(f"{report.tally.total()} messages, {len(report.disagreements)} scripts with a disagreement")
sys.exit(bool(report.disagreements))
