"""The files in systemd/, without a running systemd. test_service.py runs them."""

import re
import subprocess
from pathlib import Path

import pytest

from sspp_rig import binaries

SYSTEMD = Path(__file__).parents[2] / "systemd"
SERVICES = ("ssppd@line1.service", "ssppd-metrics@line1.service")


@pytest.fixture
def units(tmp_path):
    programs = Path(binaries.find("ssppd")).parent
    for template in SYSTEMD.glob("*@.*"):
        text = template.read_text().replace("/usr/local/bin", str(programs))
        (tmp_path / template.name.replace("@", "@line1")).write_text(text)
    return tmp_path


def analyze(*arguments):
    """Its warnings too."""
    command = ["systemd-analyze", *arguments]
    return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize("name", [*SERVICES, "ssppd-metrics@line1.timer"])
def test_systemd_knows_every_setting(units, name):
    assert analyze("verify", "--man=no", "--recursive-errors=no", units / name) == ""


@pytest.mark.parametrize("name", SERVICES)
def test_the_exposure_is_at_most_1_5(units, name):
    report = analyze("security", "--offline=true", units / name)
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 1.5


def test_the_service_waits_for_the_key_partition():
    text = (SYSTEMD / "ssppd@.service").read_text()
    store = re.search(r"^ReadWritePaths=-(.*)", text, re.MULTILINE)[1]
    escape = ["systemd-escape", "--path", "--suffix=mount", store]
    assert "\nAfter=" + subprocess.check_output(escape, text=True) in text


class BackOff:
    """Calls the script as systemd does, with a `sleep` that only says how long."""

    def __init__(self, folder):
        self.folder = folder
        self.sleep_does('echo "slept $1"')

    def sleep_does(self, script):
        (self.folder / "sleep").write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "sleep").chmod(0o755)

    def call(self, action, result=""):
        environment = {
            "PATH": f"{self.folder}:/usr/bin:/bin",
            "RUNTIME_DIRECTORY": self.folder,
            "SERVICE_RESULT": result,
        }
        return subprocess.check_output([SYSTEMD / "back-off", action], env=environment, text=True)

    def waits(self, *results):
        """The wait before each of several runs, which end in these ways."""
        waits = []
        for result in results:
            waits.append(sum(map(int, re.findall(r"slept (\d+)", self.call("wait")))))
            self.call("record", result)
        return waits


@pytest.fixture
def back_off(tmp_path):
    return BackOff(tmp_path)


def test_the_pause_doubles_from_2_to_30_s(back_off):
    restart_s = int(re.search(r"RestartSec=(\d+)", (SYSTEMD / "ssppd@.service").read_text())[1])
    first, *later = back_off.waits(*["exit-code"] * 7)
    assert first == 0
    assert [restart_s + wait_s for wait_s in later] == [2, 4, 8, 16, 30, 30]


def test_a_clean_stop_ends_the_back_off(back_off):
    assert back_off.waits("signal", "watchdog", "success", "signal", "signal") == [0, 0, 2, 0, 0]


def test_a_steady_run_ends_the_back_off(back_off):
    back_off.waits(*["exit-code"] * 4)
    back_off.call("wait")
    state = back_off.folder / "back-off"
    *rest, started_s = state.read_text().split()
    state.write_text(" ".join([*rest, str(int(started_s) - 60)]) + "\n")
    back_off.call("record", "watchdog")
    assert back_off.waits("exit-code", "exit-code") == [0, 2]


def test_a_restart_by_hand_cuts_the_wait_short(back_off):
    back_off.waits(*["exit-code"] * 4)
    back_off.sleep_does("kill $PPID")
    back_off.call("wait")
    back_off.call("record", "signal")
    back_off.sleep_does('echo "slept $1"')
    assert back_off.waits("exit-code") == [0]
