"""The rig and the programs, installed with pip and cargo away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from operating import ROOT, read_csv, run_rig
from sboms import check_sbom

from sspp_rig import binaries

pytestmark = pytest.mark.timeout(900)
needs_a_clone = pytest.mark.skipif(
    not shutil.which("git") or not (ROOT / ".git").exists(), reason="needs a clone"
)


def install_and_sweep(requirement, folder):
    # Neither the checkout's build nor the test's own environment may be found.
    environment = {
        k: v for k, v in os.environ.items() if k not in ("CARGO_TARGET_DIR", "PYTHONPATH")
    }

    def run(*command):
        subprocess.run(command, cwd=folder, env=environment, check=True)

    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "-q", "-c", ROOT / "testrig/requirements.lock", requirement)
    environment["PATH"] = "/nonexistent"
    flags = "--device=fd3", "--suite=1", "--baud=9600", "--period=1", "--duration=2"
    for clock in ("virtual", "real"):
        run("venv/bin/sspp-rig", "sweep", "--clock", clock, *flags, "--out", clock)
        (row,) = read_csv(folder / clock / "results.csv")
        assert float(row["pcph"]) > 0
        assert "<svg" in (folder / clock / "report.html").read_text()


@pytest.mark.package
def test_from_a_wheel(tmp_path):
    pip_wheel = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip_wheel, "-w", tmp_path, ROOT / "testrig"], check=True)
    (wheel,) = tmp_path.glob("sspp_rig-*-py3-none-linux_*.whl")
    install_and_sweep(wheel, tmp_path)
    (installed,) = tmp_path.glob("venv/lib/*/site-packages")
    (sboms,) = installed.glob("sspp_rig-*.dist-info/sboms")
    assert "sspp-sim" in check_sbom(sboms, list(installed.glob("sspp_rig/bin/*")))
    version = subprocess.check_output([tmp_path / "venv/bin/sspp-rig", "--version"], text=True)
    assert version == run_rig("--version").stdout


@pytest.mark.long
@needs_a_clone
def test_from_a_git_url(tmp_path):
    """This installs what is committed."""
    install_and_sweep(f"git+{ROOT.as_uri()}#subdirectory=testrig", tmp_path)


@pytest.mark.long
@pytest.mark.timeout(3600)
@needs_a_clone
def test_cargo_installs_a_working_pair_from_a_git_url(new_link, tmp_path, monkeypatch):
    """This installs what is committed."""
    command = ["cargo", "install", "--locked", "--git", ROOT.as_uri(), "sspp-appliance", "ssppctl"]
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "build"))
    subprocess.run([*command, "--root", tmp_path], cwd=tmp_path, check=True)
    installed = {path.name: str(path) for path in (tmp_path / "bin").iterdir()}
    assert set(installed) == {"ssppd", "ssppctl"}

    find = binaries.find
    monkeypatch.setattr(binaries, "find", lambda name: installed.get(name) or find(name))
    new_link().poll()
