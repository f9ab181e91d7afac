"""What an operator does, with the rig or at a running unit."""

import csv
import json
import subprocess
import sys
import tomllib

from sspp_rig import binaries

RIG = (sys.executable, "-m", "sspp_rig")
# So that no message is late because this machine, or an emulated one, was held up.
PATIENT_SESSION = "\n[session]\nmax_delay_ms = 60000\n"


def run_rig(*arguments):
    return subprocess.run([*RIG, *map(str, arguments)], capture_output=True, text=True)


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
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def configure(unit, section, settings):
    edit(unit.config, f"[{section}]", f"[{section}]\n{settings}")
