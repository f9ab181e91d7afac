"""What an operator does at a running unit."""

import json
import subprocess
import tomllib

from sspp_rig import binaries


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
