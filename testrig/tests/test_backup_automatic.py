"""The backup that a running master unit keeps, and what status says of backups."""

import fcntl
import os
import shutil
import signal
import subprocess
import tomllib
from contextlib import ExitStack, contextmanager

import pytest
from backups import AgeKey, unit_files
from machines import BAUD, Line, Machine
from operating import attempt, command, ctl, edit, key_file, status
from processes import key_process

from sspp_rig import binaries
from sspp_rig.daemon import Daemon
from sspp_rig.errors import wait_until
from sspp_rig.link import provision

SITES = (10, 20, 30)


@pytest.fixture
def key(tmp_path):
    return AgeKey(tmp_path / "identity")


@pytest.fixture
def backup(tmp_path):
    (tmp_path / "stick").mkdir()
    return tmp_path / "stick/line.age"


@pytest.fixture
def line(new_link, key, backup):
    line = new_link("dnp3", "compact", sites=SITES, start=False)
    key.configure(line.master_unit.config, backup)
    line.start()
    return line


def state(unit):
    return status(unit)["backup"]["state"]


@contextmanager
def locked(folder):
    """No key there can be stored meanwhile."""
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


@contextmanager
def hung(path):
    """To open it blocks, as on a share that has gone. The block can ask if anyone has tried."""
    with path.open() as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK


@pytest.mark.parametrize("has_pauses", [True, pytest.param(False, marks=pytest.mark.long)])
def test_a_polled_line_outlives_its_master_unit_at_each_step_of_a_rotation(
    tmp_path, stack, key, backup, has_pauses
):
    """With no pauses in the polls, each message of a rotation waits seconds for its turn."""
    provision(tmp_path, ("dnp3", "compact", BAUD), SITES, "--duplex", "half")
    folder, line, units = tmp_path / "master", Line(SITES, stack), {}
    key.configure(folder / "ssppd.toml", backup)
    for address, name in {**{site: f"s{site}" for site in SITES}, Line.MASTER: "master"}.items():
        ports = line.plaintext_ports[address], line.line_ports[address]
        units[address] = Daemon(tmp_path / name / "ssppd.toml", *ports)
        stack.callback(units[address].kill)
    master = units.pop(Line.MASTER)

    def expect_answers():
        line.polled = SITES
        line.expect_answers(*SITES)
        line.polled = () if has_pauses else SITES

    def destroy():
        os.kill(key_process(master), signal.SIGKILL)
        master.kill()
        shutil.rmtree(folder)

    def restore():
        binaries.output_of("ssppctl", "restore", backup, "--identity", key.path, "--out", folder)
        master.start()
        expect_answers()
        # Status runs ahead of the disk, and a backup in mid-write would replace the hung file.
        wait_until(lambda: b"next_key" not in b"".join(key.open(backup).values()), "the rotation")
        assert key.open(backup) == unit_files(folder)

    expect_answers()
    ctl(master, "rotate")
    destroy()
    restore()
    assert [key_file(unit)["rotations"] for unit in units.values()] == [1, 1, 1]

    for (site, unit), last_step in zip(units.items(), ("offer", "agree", "commit"), strict=True):
        own_key = folder / f"keys/s{site}.key"
        with ExitStack() as disk, ExitStack() as at_site, ExitStack() as rest:
            is_waiting = disk.enter_context(hung(backup))
            rest.enter_context(binaries.running(command(master, "rotate", f"s{site}")))
            wait_until(is_waiting, "the backup to begin")
            assert "next_key" not in own_key.read_text()
            at_site.enter_context(locked(unit.config.parent))
            if last_step != "offer":
                disk.close()
                wait_until(lambda path=own_key: "next_key" in path.read_text(), "the next key")
            if last_step == "commit":
                rest.enter_context(locked(own_key.parent))
                at_site.close()
                wait_until(lambda unit=unit: key_file(unit)["rotations"] == 2, "the commit")
            destroy()
        restore()
        assert tomllib.loads(own_key.read_text())["key"] == key_file(unit)["key"]
    assert all(unit.process.poll() is None for unit in units.values())


def test_each_change_is_backed_up_by_the_time_its_command_ends(line, key, backup, tmp_path):
    master, seen = line.master_unit, []

    def check():
        seen.append(key.open(backup))
        assert seen[-1] == unit_files(master.config.parent)
        assert seen[-1] not in seen[:-1]

    check()
    for change in (
        ("rotate", "s10"),
        ("site", "add", "New", "--scada-addresses", 9, "--prepare", "--out", tmp_path / "new"),
        ("site", "add", "New", "--scada-addresses", 9),
        ("site", "replace", "s20", "--out", tmp_path / "spare"),
        ("site", "replace", "s30", "--now", "--out", tmp_path / "other"),
        ("site", "revoke", "New"),
    ):
        assert "Back up this unit" not in ctl(master, *change)
        check()
    old_public, key = key.public, AgeKey(tmp_path / "second")
    edit(master.config, old_public, key.public)
    assert ctl(master, "reload") == "reloaded: new backup settings\n"
    check()
    restoring = ("restore", backup, "--identity", key.path, "--force", "--out")
    command = [binaries.find("ssppctl"), *restoring, master.config.parent]
    assert "is running" in subprocess.run(command, capture_output=True, text=True).stderr

    master.stop()
    assert "is up to date" in ctl(master, "site", "revoke", "s30")
    check()
    unchanged = backup.read_bytes()
    master.start()
    assert (state(master), backup.read_bytes()) == ("current", unchanged)
    edit(master.config, "[backup]", "[alarms]\nquiet_s = 500\n[backup]")
    master.restart()
    check()
    assert list(backup.parent.iterdir()) == [backup]


def test_a_unit_from_an_old_backup_does_not_destroy_the_newer_one(line, key, backup, tmp_path):
    master, old = line.master_unit, shutil.copy(backup, tmp_path)
    ctl(master, "rotate", "s10")
    newer = backup.read_bytes()
    master.stop()
    shutil.rmtree(folder := master.config.parent)
    binaries.output_of("ssppctl", "restore", old, "--identity", key.path, "--out", folder)
    master.start()
    ctl(master, "rotate", "s20")
    kept = backup.with_suffix(".age.previous-1")
    assert f"kept as {kept}" in ctl(master, "status")
    master.stop()
    shutil.rmtree(folder)
    binaries.output_of("ssppctl", "restore", backup, "--identity", key.path, "--out", folder)
    master.start()
    master.wait_for_log("previous-2")
    assert kept.read_bytes() == newer


def test_with_no_backup_polls_and_revocations_go_on_but_no_new_key_is_made(
    line, key, backup, tmp_path
):
    master, before = line.master_unit, unit_files(line.master_unit.config.parents[1])
    line.poll(address=20)
    backup.parent.rename(away := tmp_path / "away")
    assert "cannot write its backup" in (missed := attempt(master, "rotate", "s10").stdout)
    assert f"{backup} cannot be written" in missed
    for change in (("add", "New", "--scada-addresses", 9), ("replace", "s10")):
        refusal = attempt(master, "site", *change, "--out", tmp_path / "new").stderr
        assert "nothing was changed" in refusal
    assert unit_files(master.config.parents[1]) == before
    assert (state(master), status(master)["problem"]) == ("failing", None)
    assert "ALARM" in master.wait_for_log("the backup cannot be written")
    assert 'sspp_backup_failing{line="master"} 1' in ctl(master, "status", "--prometheus")

    revoked = attempt(master, "site", "revoke", "s30")
    assert (revoked.returncode, "removed s30" in revoked.stdout) == (1, True)
    assert "the backup lacks it" in revoked.stderr
    line.poll(address=10)
    away.rename(backup.parent)
    ctl(master, "rotate")
    assert state(master) == "current"
    assert (good := key.open(backup)) == unit_files(master.config.parent)

    master.config.with_name("keys").joinpath("s20.key").write_text("")
    ctl(master, "reload")
    assert (state(master), key.open(backup)) == ("failing", good)


def test_a_hung_disk_stops_neither_a_start_nor_a_stop(line, backup):
    master = line.master_unit
    with hung(backup):
        master.restart()
        ctl(master, "ping", "s10")
        line.poll(address=10)
        assert "does not answer" in status(master)["backup"]["error"]
        assert "does not answer" in attempt(master, "rotate", "s10").stdout
        assert master.stop() == 0


def test_a_stick_may_be_mounted_after_the_start(line, key, backup, tmp_path, stack):
    """Landlock's rules follow folders, and not their names."""
    master, board = line.master_unit, Machine(tmp_path / "board", stack)
    master.stop()
    edit(master.config, str(backup), "/mnt/stick/sspp/line.age")
    (board.disk / "mnt/stick").mkdir()
    (backup.parent / "sspp").mkdir()
    ports = "--plaintext-port {} --ciphertext-port {}".format(*master.ports)
    board.run(f"{binaries.find('ssppd')} --config {master.config} {ports} &>log &")
    board.wait_for("cat log", "ready:")
    assert state(master) == "failing"
    board.run(f"mount --bind {backup.parent} /mnt/stick")
    ctl(master, "rotate", "s10")
    assert key.open(backup.parent / "sspp/line.age") == unit_files(master.config.parent)


@pytest.mark.long
def test_an_empty_stick_gets_a_backup_unasked(line, backup):
    backup.unlink()
    wait_until(backup.exists, "the next check", timeout_s=90)


def test_status_follows_a_backup_by_hand_and_never_calls_it_a_problem(link, key, backup):
    master = link.master_unit

    def check(word, missing, stale):
        screen, metrics = ctl(master, "status"), ctl(master, "status", "--prometheus")
        assert (state(master), status(master)["problem"]) == (word, None)
        assert screen.splitlines()[1] == "  state: ok"
        assert f"\n  backup: {word}" in screen
        assert f'sspp_backup_missing{{line="master"}} {missing}' in metrics
        assert f'sspp_backup_stale{{line="master"}} {stale}' in metrics
        assert attempt(master, "status", "--check").returncode == stale

    link.poll()
    check("none", 1, 0)
    assert status(link.field_unit)["backup"] is None
    ctl(master, "backup", "--out", backup, "--recipient", key.public)
    check("current", 0, 0)
    ctl(master, "rotate")
    check("stale", 0, 1)
    master.restart()
    assert state(master) == "stale"
    ctl(master, "backup", "--out", backup, "--recipient", key.public)
    assert state(master) == "current"
