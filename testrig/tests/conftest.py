import os
import subprocess
from contextlib import closing

import pytest

from sspp_rig import binaries
from sspp_rig.cable import Cable
from sspp_rig.link import make_pair


@pytest.fixture
def run():
    """Runs one of the project's programs to its end."""

    def run(name, *arguments, **options):
        command = [binaries.find(name), *map(os.fspath, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=30, **options)

    return run


@pytest.fixture
def config(tmp_path):
    """The master's config of a new DNP3 pair."""
    make_pair(tmp_path, "dnp3", "1", 9600)
    return tmp_path / "master" / "ssppd.toml"


@pytest.fixture
def cable():
    with closing(Cable(115200)) as cable:
        yield cable
