"""The example configs and the demo."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from operating import ROOT

from sspp_rig import demo
from sspp_rig.errors import RigError
from sspp_rig.link import open_link

EXAMPLES = sorted(path.parent.name for path in (ROOT / "configs").glob("*/master.toml"))


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_example_is_a_matching_pair_that_passes_check(run, config, example):
    units = []
    for role in ("master", "field"):
        shutil.copy(ROOT / "configs" / example / f"{role}.toml", config)
        result = run("ssppctl", "check", "--config", config)
        assert result.returncode == 0, result.stderr
        units.append(tomllib.loads(config.read_text()))
    master, field = units
    assert (master["role"], field["role"]) == ("master", "field")
    assert (master["protocol"], master["suite"]) == (field["protocol"], field["suite"])
    assert master["peer"][0]["address"] == field["address"]
    assert field["peer"][0]["address"] == master["address"]


def test_the_demo_passes():
    command = [Path(sys.executable).with_name("sspp-rig"), "demo"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("ALARM") == 2


def test_the_demo_fails_on_a_link_that_does_not_encrypt(monkeypatch):
    monkeypatch.setattr(demo, "open_link", lambda p, _, baud: open_link(p, "3", baud))
    with pytest.raises(RigError, match="not encrypted"):
        demo.run()
