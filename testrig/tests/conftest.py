import os
import subprocess
import tempfile
from contextlib import ExitStack, closing

import pytest
from operating import RIG, read_csv, run_rig

from sspp_rig import binaries
from sspp_rig.cable import Cable
from sspp_rig.link import make_pair, open_link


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
def config(tmp_path):
    """The master's config of a new DNP3 pair."""
    make_pair(tmp_path, "dnp3", "1", 9600)
    return tmp_path / "master" / "ssppd.toml"


@pytest.fixture
def cable():
    with closing(Cable(115200)) as cable:
        yield cable


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_link(stack):
    """Opens links that last until the test ends."""

    def new_link(protocol="dnp3", suite="1", baud=115200, plaintext_baud=None, **options):
        link = stack.enter_context(open_link(protocol, suite, baud, plaintext_baud, **options))
        # Opened now, so that they miss nothing that comes out.
        assert link.devices.master.is_open
        return link

    return new_link


@pytest.fixture
def link(new_link):
    return new_link()


class Sweep:
    """`sspp-rig sweep`, run into a folder of its own."""

    def __init__(self, out):
        self.out = out

    def command(self, *flags):
        return [*RIG, "sweep", "--out", self.out, *map(str, flags)]

    def attempt(self, *flags):
        return run_rig("sweep", "--out", self.out, *flags)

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

        rows = read_csv(self.out / f"{table}.csv")
        return [{k: text if k == "suite" else value(text) for k, text in r.items()} for r in rows]

    def scenario(self, settings, polls=((18, 17),)):
        """Writes one, and returns its path. A poll is two sizes, and perhaps an address."""
        names, text = ("request_bytes", "response_bytes", "address"), f"format = 1\n{settings}\n"
        for poll in polls:
            text += "[[poll]]\n" + "".join(map("{} = {}\n".format, names, poll))
        (path := self.out.with_name("line.toml")).write_text(text)
        return path

    def report(self):
        return (self.out / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def sweep(tmp_path):
    return Sweep(tmp_path / "out")
