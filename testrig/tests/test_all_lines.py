"""`ssppctl status --all-lines` and `--check`, and the example alerts."""

import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from operating import ROOT, attempt, edit
from processes import frozen

from sspp_rig import binaries, frames
from sspp_rig.errors import wait_until

ALERTS = ROOT / "configs/prometheus-alerts.yml"
ODD_NAME = 'a "b" | \\ \t\x1b[31m\nÜ'


def promtool(*arguments, given=None):
    program = shutil.which("promtool") or binaries.CHECKOUT_TARGET / "promtool"
    result = subprocess.run([program, *arguments], input=given, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def host(tmp_path):
    (tmp_path / "lines").mkdir()
    return tmp_path / "lines"


@pytest.fixture
def all_lines(run, host):
    return lambda *flags: run("ssppctl", "status", "--all-lines", host, *flags)


def add_stopped(folder, config):
    folder.mkdir(parents=True)
    shutil.copy(config, folder)


def test_each_form_has_a_row_for_every_line(link, host, all_lines, config):
    link.poll()
    (host / "north").symlink_to(link.master_unit.config.parent)
    (host / "no line").mkdir()
    result = all_lines("--check")
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "SSPP OK: 1 of 1 ok")

    add_stopped(host / ODD_NAME, config)
    add_stopped(host / "south/master", config)
    result = all_lines()
    _, odd, north, south = result.stdout.splitlines()
    assert result.returncode == 0
    assert odd.startswith(r'a "b" | \ \t\u{1b}[31m\nÜ ')
    assert re.fullmatch(r"north +master +dnp3 +\d+ s +1 of 1 +none +ok", north)
    assert re.fullmatch(r"south/master[ -]+critical: down: ssppd is not running", south)
    result = all_lines("--check")
    assert (result.returncode, result.stdout.count("\n"), "|" in result.stdout) == (2, 5, False)

    report = json.loads(all_lines("--json").stdout)
    states = {line["line"]: line["state"] for line in report["lines"]}
    assert states == {ODD_NAME: "critical", "north": "ok", "south/master": "critical"}
    assert report["state"] == "critical"
    assert report["lines"][1]["status"]["sites"][0]["frames_from"] == 1

    metrics = all_lines("--prometheus").stdout
    promtool("check", "metrics", given=metrics)
    assert 'sspp_up{line="north"} 1\nsspp_up{line="south/master"} 0\n' in metrics


def test_hung_daemons_are_waited_for_together(link, host, all_lines, config, stack):
    """One after another, they would outlast the command's time limit many times over."""
    for number in range(62):
        add_stopped(host / f"mute{number}", config)
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(host / f"mute{number}/ssppd.sock"))
        # With no backlog, even to connect blocks.
        listener.listen(number % 2 * 8)
    (host / "paused").symlink_to(link.field_unit.config.parent)
    (host / "well").symlink_to(link.master_unit.config.parent)
    link.poll()
    with frozen(link.field_unit.process.pid):
        lines = json.loads(all_lines("--json").stdout)["lines"]
    assert [line["reason"] for line in lines] == ["hung: ssppd does not answer"] * 63 + [None]


def test_a_check_of_one_line_exits_as_a_nagios_plugin(new_link):
    line = new_link("dnp3", "compact", sites=(1, 2))
    master = line.master_unit

    def check():
        result = attempt(master, "status", "--check")
        return result.returncode, result.stdout.splitlines()[0]

    line.poll(address=1)
    assert check() == (0, "SSPP OK: 1 of 1 ok")
    edit(master.config, "format", "nonsense = 1\nformat")
    attempt(master, "reload")
    assert check() == (1, "SSPP WARNING: 0 of 1 ok; master: the last reload was refused")
    for serial in range(3):
        line.devices.master.write(frames.small_exchange("dnp3", serial, address=9)[0])
    wait_until(lambda: check()[0] == 2, "the problem")
    assert check()[1] == "SSPP CRITICAL: 0 of 1 ok; master: unknown address"
    master.stop()
    assert check() == (2, "SSPP CRITICAL: 0 of 1 ok; master: down: ssppd is not running")


def test_no_line_is_never_taken_for_all_well(all_lines, host):
    for words in ("there is no line", "cannot list"):
        assert (all_lines().returncode, words in all_lines().stderr) == (1, True)
        result = all_lines("--check")
        assert (result.returncode, result.stdout.startswith("SSPP UNKNOWN: " + words)) == (3, True)
        shutil.rmtree(host, ignore_errors=True)


def test_each_alert_passes_promtool():
    tests = Path(__file__).with_name("alerts.yml")
    promtool("check", "rules", "--lint-fatal", ALERTS)
    promtool("test", "rules", tests)
    names = set(re.findall(r"alert: (\w+)", ALERTS.read_text()))
    assert names == set(re.findall(r"alertname: (\w+)", tests.read_text()))


def test_the_alerts_name_only_metrics_that_a_unit_gives(new_link):
    session = "\n[session]\nmax_delay_ms = 1000\n"
    line = new_link("dnp3", "compact", sites=(1, 2), clear=(2,), extra_config=session)
    named = set(re.findall(r"\bsspp_\w+", ALERTS.read_text()))

    def has_given_all():
        # No RTU answers, so that there are problems to report.
        for address in (1, 2):
            line.devices.master.write(frames.small_exchange("dnp3", address=address)[0])
        metrics = attempt(line.master_unit, "status", "--check", "--prometheus").stdout
        named.difference_update(re.findall(r"(?m)^sspp_\w+", metrics))
        return not named

    assert named
    wait_until(has_given_all, f"each of {named}")
