"""What an operator does, with the rig or at a running unit."""

import csv
import json
import subprocess
import sys
import tomllib
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from sspp_rig import binaries, cli

ROOT = Path(__file__).parents[2]
TRIES = 3
RIG = (sys.executable, "-m", "sspp_rig")
# So that no message is late because this machine, or an emulated one, was held up.
PATIENT_SESSION = "\n[session]\nmax_delay_ms = 60000\n"


def run_rig(*arguments):
    """In this process, which has already loaded the slow libraries."""
    with redirect_stdout(StringIO()) as output, redirect_stderr(StringIO()) as errors:
        try:
            status = cli.main(list(map(str, arguments)))
        except SystemExit as refusal:
            status = refusal.code
    return subprocess.CompletedProcess(arguments, status, output.getvalue(), errors.getvalue())


def clean_run(attempt, what):
    """A stall of this machine can spoil a run. A fault that loses frames spoils every one."""
    result = next(filter(None, (attempt() for _ in range(TRIES))), None)
    assert result, f"{what} failed {TRIES} times in a row"
    return result


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def command(unit, *arguments):
    return [binaries.find("ssppctl"), *map(str, arguments), "--config", str(unit.config)]


def attempt(unit, *arguments):
    return subprocess.run(command(unit, *arguments), capture_output=True, text=True, timeout=90)


def ctl(unit, *arguments):
    result = attempt(unit, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def status(unit):
    return json.loads(ctl(unit, "status", "--json"))


def problem(unit):
    return (status(unit)["problem"] or {}).get("code")


def key_file(unit):
    return tomllib.loads(unit.config.with_name("link.key").read_text())


def edit(path, old, new):
    """Returns the number of the first changed line."""
    before, found, after = path.read_text().partition(old)
    assert found
    path.write_text(before + new + after)
    return before.count("\n") + 1


def configure(unit, section, settings):
    edit(unit.config, f"[{section}]", f"[{section}]\n{settings}")
