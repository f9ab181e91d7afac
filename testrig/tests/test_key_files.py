"""Key files that are spoilt, or that would not survive a boot, at real daemons."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from operating import attempt, ctl, edit, problem, status
from test_status import samples

from sspp_rig import frames
from sspp_rig.errors import wait_until
from sspp_rig.link import open_link

CLEAR = 40
VOLATILE_KEYS = "SSPP_DANGER_VOLATILE_KEYS"
DAMAGES = {
    "empty": lambda path: path.write_text(""),
    "missing": Path.unlink,
    "truncated": lambda path: path.write_text(path.read_text()[:-20]),
    "binary": lambda path: path.write_bytes(b"\xff" * 100),
}


def request(address):
    return frames.dnp3(0xC4, address, 100, b"\xc0\xc1\x01")


@contextmanager
def mixed_line():
    """Gives the line, the master's port, and a function that polls one site."""
    with open_link("dnp3", "compact", 115200, sites=(1, 2, CLEAR), clear=[CLEAR]) as line:
        master, rtus = line.devices.master, dict(zip(line.drops, line.devices.rtus, strict=True))

        def deliver(sender, receiver, frame):
            """A clear drop hears the ciphertext too."""
            sender.write(frame)
            assert receiver.read_until(frame).endswith(frame)

        def poll(address):
            deliver(master, rtus[address], request(address))
            deliver(rtus[address], master, frames.dnp3(0x44, 100, address, b"\xc0\xc1\x81"))

        yield line, master, poll


@pytest.mark.parametrize(
    ("damage", "is_restarted"),
    [("empty", True), ("missing", True), ("truncated", False), ("binary", False)],
)
def test_one_unusable_key_file_costs_only_its_site(damage, is_restarted):
    with mixed_line() as (line, master, poll):
        unit = line.master_unit
        key = unit.config.parent / "keys/s2.key"
        good = key.read_text()
        poll(2)
        DAMAGES[damage](key)
        if is_restarted:
            unit.kill()
            unit.start()
        else:
            assert ctl(unit, "reload") == "reloaded: no usable key for s2\n"
        assert str(key) in unit.wait_for_log("ALARM: a site is cut off")
        poll(1)
        master.write(lost := frames.dnp3(0xC4, 2, 100, b"\xc0\xc2\x05open"))
        poll(CLEAR)
        assert lost not in line.line.carried("a") + line.drops[2].cable.carried("a")

        wait_until(lambda: problem(line.drops[2].unit) == "wrong_key", "the site's diagnosis")
        report = status(unit)
        assert (report["problem"]["code"], report["problem_site"]) == ("key_unusable", "s2")
        assert report["sites"][1]["problem"] == report["problem"] != report["sites"][0]["problem"]
        assert str(key) in ctl(unit, "status")
        check, rotate = attempt(unit, "check"), attempt(unit, "rotate", "s2")
        assert (check.returncode, str(key) in check.stderr) == (1, True)
        assert (rotate.returncode, str(key) in rotate.stdout) == (1, True)

        key.touch(0o600)
        key.write_text(good)
        assert ctl(unit, "reload") == "reloaded: a new key for s2\n"
        ctl(unit, "ping", "s2")


def test_a_reload_that_finds_no_usable_key_at_all_is_refused():
    with open_link("dnp3", "compact", 115200, sites=(1, 2)) as line:
        shutil.rmtree(line.master_unit.config.with_name("keys"))
        assert "The old config stays in use" in attempt(line.master_unit, "reload").stderr
        ctl(line.master_unit, "ping", "s1")


def test_a_good_key_that_is_moved_beyond_the_sandbox_does_not_cost_its_site(tmp_path):
    with mixed_line() as (line, _, poll):
        unit = line.master_unit
        moved = shutil.move(unit.config.parent / "keys/s2.key", tmp_path)
        edit(unit.config, "keys/s2.key", moved)
        is_confined = "key process is not confined by Landlock" not in unit.log()
        assert ("restart ssppd" in attempt(unit, "reload").stderr) == is_confined
        poll(2)


def test_check_warns_of_two_sites_with_one_key():
    with mixed_line() as (line, _, _):
        edit(line.master_unit.config, "keys/s2.key", "keys/s1.key")
        assert "s1 and s2 have the same key" in attempt(line.master_unit, "check").stderr


def test_status_shows_a_clear_drop_as_unprotected():
    with mixed_line() as (line, _, poll):
        unit = line.master_unit
        assert "unprotected, not polled yet" in ctl(unit, "status")
        for address in (1, CLEAR, CLEAR):
            poll(address)
        report = status(unit)
        (drop,) = report["clear_drops"]
        assert (drop["site"], drop["is_unprotected"]) == ("s40", True)
        assert min(drop["frames_from"], drop["frames_to"]) >= 2
        (row,) = (row.split() for row in ctl(unit, "status").splitlines() if row.startswith("s40"))
        assert row[5:7] == [str(drop["frames_to"]), str(drop["frames_from"])]
        assert (row[1], row[8]) == ("40", "unprotected,")
        addresses = [(it["site"], it["is_unprotected"]) for it in report["addresses"]]
        assert addresses == [("s1", False), ("s40", True)]
        metrics = samples(ctl(unit, "status", "--prometheus"))
        assert metrics["sspp_clear_unprotected"].labels["site"] == "s40"
        assert metrics["sspp_clear_frames_to_total"].value == drop["frames_to"]


@pytest.mark.parametrize("role", ["master", "field"])
def test_rotate_says_that_a_key_file_is_spoilt(role):
    with open_link("dnp3", "1", 115200) as link:
        unit = getattr(link, f"{role}_unit")
        key = unit.config.with_name("link.key")
        for damage in ("truncated", "missing"):
            DAMAGES[damage](key)
            ctl(link.master_unit, "ping")
            result = attempt(link.master_unit, "rotate")
            assert f"the {role} unit has a key file that is missing, damaged" in result.stdout
            assert (result.returncode, "works" in result.stderr) == (1, False)
            assert (str(key) in result.stdout) == (role == "master")
        unit.wait_for_log("the file is cut short or damaged")


@pytest.mark.parametrize("role", ["master", "field"])
def test_a_key_in_memory_is_rotated_only_in_a_declared_trial(role, monkeypatch):
    with (
        open_link("dnp3", "1", 115200) as link,
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
    ):
        unit, keys = (
            getattr(link, f"{role}_unit"),
            [u.config.with_name("link.key") for u in link.units],
        )
        key = unit.config.with_name("link.key")
        key.symlink_to(shutil.move(key, memory))
        before = [path.read_text().partition("key = ")[2][:66] for path in keys]

        def restart_and_rotate():
            unit.kill()
            unit.start()
            ctl(link.master_unit, "ping")
            return attempt(link.master_unit, "rotate").stdout

        monkeypatch.delenv(VOLATILE_KEYS, raising=False)
        assert f"the {role} unit keeps its key file in memory" in restart_and_rotate()
        assert all(old in path.read_text() for old, path in zip(before, keys, strict=True))
        assert "is in memory" in attempt(unit, "check").stderr
        monkeypatch.setenv(VOLATILE_KEYS, "1")
        assert "rotated 1 of 1" in restart_and_rotate()


def test_clear_drops_carry_on_when_no_key_is_usable():
    with mixed_line() as (line, _, poll):
        unit = line.master_unit
        shutil.rmtree(unit.config.with_name("keys"))
        unit.restart()
        poll(CLEAR)
        assert [site["problem"]["code"] for site in status(unit)["sites"]] == ["key_unusable"] * 2
