import csv
import os
import subprocess
import sys
import tempfile
from contextlib import closing

import pytest

from sspp_rig import binaries
from sspp_rig.cable import Cable
from sspp_rig.link import make_pair


def pytest_configure():
    """Keys must be rotated even where the temporary folder is in memory, or in a container."""
    kind = subprocess.check_output(["stat", "-fc%T", tempfile.gettempdir()], text=True).strip()
    if kind in ("tmpfs", "ramfs", "overlayfs"):
        os.environ["SSPP_DANGER_VOLATILE_KEYS"] = "1"


@pytest.fixture
def run():
    """Runs one of the project's programs to its end."""

    def run(name, *arguments, **options):
        command = [binaries.find(name), *map(os.fspath, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=30, **options)

    return run


@pytest.fixture
def rig():
    """Runs `sspp-rig` to its end."""

    def rig(*arguments):
        command = [sys.executable, "-m", "sspp_rig", *map(os.fspath, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    return rig


@pytest.fixture
def config(tmp_path):
    """The master's config of a new DNP3 pair."""
    make_pair(tmp_path, "dnp3", "1", 9600)
    return tmp_path / "master" / "ssppd.toml"


@pytest.fixture
def cable():
    with closing(Cable(115200)) as cable:
        yield cable


class Sweep:
    """`sspp-rig sweep`, run as a user runs it, into a folder of its own."""

    def __init__(self, out):
        self.out = out

    def command(self, *flags):
        return [sys.executable, "-m", "sspp_rig", "sweep", "--out", self.out, *map(str, flags)]

    def attempt(self, *flags):
        return subprocess.run(self.command(*flags), capture_output=True, text=True)

    def __call__(self, *flags, table="results"):
        self.result = self.attempt(*flags)
        assert self.result.returncode == 0, self.result.stderr
        return self.rows(table)

    def rows(self, table="results"):
        def value(text):
            try:
                return float(text)
            except ValueError:
                return text or None

        with (self.out / f"{table}.csv").open(newline="", encoding="utf-8") as file:
            return [
                {key: text if key == "suite" else value(text) for key, text in row.items()}
                for row in csv.DictReader(file)
            ]

    def report(self):
        return (self.out / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def sweep(tmp_path):
    return Sweep(tmp_path / "out")
