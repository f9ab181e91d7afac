"""`ssppctl set`, with real daemons. The simulator has the power cuts, and the other lines."""

import subprocess
from collections import Counter

import pytest
from operating import attempt, command, ctl, status
from three_sites import ADDRESSES, BAUD, ThreeSites
from units import image, read, refusal, ssppctl

from sspp_rig.devices import cross
from sspp_rig.errors import RigError, wait_until


@pytest.fixture
def line(tmp_path, stack):
    line = ThreeSites(tmp_path / "line", stack, "--suite", 1)
    line.poll("master")
    return line


def configs(line):
    return {name: unit.config.read_bytes() for name, unit in line.units.items()}


def is_answered(line, site, master="master"):
    request, response = line.frames_for(site)
    master, device = line.devices[master], line.devices[site]
    try:
        cross(master, device, request, 5)
        cross(device, master, response, 5)
    except RigError:
        return False
    return True


def test_a_polled_line_moves_to_compact_and_keeps_it(line):
    weir = line.units["Weir"].config
    weir.write_bytes(b"\xef\xbb\xbf# By the weir\r\n" + weir.read_bytes().replace(b"\n", b"\r\n"))
    weir.chmod(0o640)
    ctl(line.units["Weir"], "reload")
    before = configs(line)
    assert "4 of 4 units would" in ctl(line.primary, "set", "suite=compact", "--dry-run")
    assert configs(line) == before

    lost, pipes = Counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(line.primary, "set", "suite=compact"), **pipes) as setting:
        while setting.poll() is None:
            lost.update(site for site in ADDRESSES if not is_answered(line, site))
        printed = setting.stdout.read()
    assert setting.returncode == 0, printed
    assert "Weir: kept suite=compact session.tag_bytes=10" in printed
    assert max(lost.values(), default=0) <= 1
    line.poll("master")

    for name, unit in line.units.items():
        comments = [it for it in before[name].splitlines(keepends=True) if b"#" in it[:4]]
        assert all(comment in unit.config.read_bytes() for comment in comments)
        unit.wait_for_log("the new settings are kept")
        assert ctl(unit, "reload") == "reloaded: nothing has changed\n"
        unit.restart()
        assert status(unit)["suite"] == "compact"
    assert weir.stat().st_mode & 0o777 == 0o640
    assert b"\n" not in weir.read_bytes().replace(b"\r\n", b"")
    assert "suites" not in line.primary.config.read_text()
    line.poll("master")

    root = image(line.out.parent / "root")
    install = ["install", weir.parent, "--line=a", "--root", root]
    ssppctl(*install)
    weir.write_bytes(before["Weir"])
    assert "from before `ssppctl set`" in refusal(root, *install)


def test_a_site_that_refuses_is_named_and_goes_on_as_it_was(line):
    weir, south = line.units["Weir"], line.units["Süd"]
    weir.config.write_text("remote_changes = false\n" + weir.config.read_text())
    ctl(weir, "reload")
    south.config.write_text(south.config.read_text() + "# Not yet reloaded\n")
    result = attempt(line.primary, "set", "suite=compact-delta")
    assert result.returncode == 1
    assert "Weir: missed: its config has remote_changes = false" in result.stdout
    assert "Süd: missed: its config was edited" in result.stdout
    assert [site["suite"] for site in status(line.primary)["sites"]] == ["compact-delta", "1", "1"]
    line.primary.restart()
    line.poll("master")
    ctl(line.primary, "set", "north pump", "suite=compact")
    ctl(line.primary, "site", "replace", "North Pump", "--out", line.out / "spare")
    assert read(line.out / "spare/ssppd.toml")["suite"] == "compact"

    ctl(south, "reload")
    assert "Süd: kept" in attempt(line.primary, "set", "suite=compact-delta").stdout
    ctl(line.primary, "set", "north pump", "plaintext.baud=57600", "quiet_s=300")
    assert read(line.units["North Pump"].config)["alarms"] == {"quiet_s": 300}
    assert "alarms" not in read(line.primary.config)
    line.poll("master")

    before = configs(line)
    for words, cause in [
        (["suite=3"], "suite: that is weaker"),
        (["Süd", "tag_bytes=8"], "session.tag_bytes: that is weaker"),
        (["plaintext.port=/dev/null"], "not a setting that can be changed"),
        (["baud=9600"], "a setting of both ports"),
        (["max_delay_ms=5"], "from 1000 to 60000"),
        (["quiet_s=5", "quiet_s=6"], "given twice"),
        (["Süd"], "no setting is given"),
        (["Nord", "quiet_s=5"], "there is no site"),
        (["Süd", "ciphertext.baud=9600"], "all along the line"),
        (["ciphertext.baud=9600"], "nothing was changed"),
    ]:
        result = attempt(line.primary, "set", *words)
        assert (result.returncode, cause in result.stdout + result.stderr) == (1, True), result
    assert configs(line) == before


def test_a_standby_that_is_changed_first_can_take_over_afterwards(tmp_path, stack):
    line = ThreeSites(tmp_path / "line", stack, "--suite", 1, "--standby")
    line.start_standby()
    line.poll("master")
    assert "Add --force here" in attempt(line.primary, "set", "suite=compact").stderr
    ctl(line.standby, "set", "suite=compact", "--this-unit-only")
    ctl(line.primary, "set", "suite=compact", "--force")
    assert all(
        is_answered(line, it, "standby") or is_answered(line, it, "standby") for it in ADDRESSES
    )


@pytest.mark.long
def test_a_speed_that_does_not_work_is_undone(tmp_path, stack):
    """A pseudo-terminal has no speed, so the line is cut during the trial."""
    line = ThreeSites(tmp_path / "line", stack, max_delay_ms=3000)
    line.poll("master")
    before, wrong = configs(line), command(line.primary, "set", "ciphertext.baud=57600")
    with subprocess.Popen(wrong, stdout=subprocess.PIPE, text=True) as setting:
        wait_until(lambda: "master unit: trying" in setting.stdout.readline(), "the trial")
        line.cable.cut("a")
        wait_until(lambda: "to its old speed" in setting.stdout.readline(), "its end", 120)
        line.cable.mend("a")
        print(setting.stdout.read())
    assert setting.returncode == 1
    assert configs(line) == before
    assert all(is_answered(line, site) or is_answered(line, site) for site in ADDRESSES)


@pytest.mark.long
def test_the_speed_changes_on_a_line_that_carries_either(tmp_path, stack):
    line = ThreeSites(tmp_path / "line", stack, max_delay_ms=3000)
    assert "4 of 4 units have it" in ctl(line.primary, "set", f"ciphertext.baud={BAUD // 2}")
    for unit in line.units.values():
        assert read(unit.config)["ciphertext"]["baud"] == BAUD // 2
        assert "second_baud" not in unit.config.read_text()
    line.poll("master")
