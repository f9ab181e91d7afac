"""`ssppctl rotate` and `reload` at real daemons. The simulator cuts the power at every step."""

import signal
import stat

import pytest
from operating import attempt, ctl, edit, key_file, problem, status

from sspp_rig import binaries, frames
from sspp_rig.errors import wait_until

SECRET = bytes(range(100, 132)).hex()


@pytest.fixture
def line(new_link):
    line = new_link("dnp3", "compact", sites=(1, 2, 3))
    for address in line.drops:
        line.poll(address=address)
    return line


def sessions(unit):
    return {site["site"]: site["sessions_opened"] for site in status(unit)["sites"]}


@pytest.mark.parametrize("suite", ["1", "compact-cut-through"])
def test_a_rotated_key_is_stored_at_both_ends_and_appears_in_no_log(new_link, suite):
    link = new_link("dnp3", suite)
    old, image = key_file(link.field_unit), link.field_unit.config.with_name("link.key")
    old_image = image.read_text()
    assert ctl(link.master_unit, "rotate") == "field: rotated\nrotated 1 of 1 keys\n"
    new = key_file(link.master_unit)
    assert new == key_file(link.field_unit)
    assert (new["format"], new["rotations"], len(new)) == (2, 1, 4)
    assert new["key"] != old["key"]
    assert stat.S_IMODE(image.stat().st_mode) == 0o600
    link.poll()
    assert ctl(link.master_unit, "rotate", "--older-than-days", 1) == "rotated 0 of 0 keys\n"
    for unit in link.units:
        unit.wait_for_log("rotated the key")
        shown = unit.log() + ctl(unit, "status", "--json")
        assert old["key"][:12] not in shown
        assert new["key"][:12] not in shown
        unit.restart()
    # Its answer shows that both ends are on one session.
    ctl(link.master_unit, "ping")
    link.poll()

    link.field_unit.kill()
    image.write_text(old_image)
    link.field_unit.start()
    wait_until(lambda: problem(link.master_unit) == "wrong_key", "the diagnosis")
    assert "restored from a copy" in ctl(link.master_unit, "status")


def test_rotate_lists_the_sites_that_it_missed_and_why(line):
    line.drops[1].unit.kill()
    folder = line.drops[2].unit.config.parent
    # Even root cannot put a file there.
    (folder / ".link.key.new").mkdir()
    result = attempt(line.master_unit, "rotate")
    assert result.stdout.splitlines() == [
        "s1: missed: no answer",
        "s2: missed: the field unit cannot write its key file",
        "s3: rotated",
        "rotated 1 of 3 keys",
    ]
    assert (result.returncode, "missed 2: s1, s2." in result.stderr) == (1, True)
    assert "link.key" in line.drops[2].unit.wait_for_log("could not be changed")
    line.poll(address=2)
    line.poll(address=3)
    line.drops[1].unit.start()
    (folder / ".link.key.new").rmdir()
    assert ctl(line.master_unit, "rotate", "s1", "S2").endswith("rotated 2 of 2 keys\n")
    assert [site["key_rotations"] for site in status(line.master_unit)["sites"]] == [1, 1, 1]


def test_a_key_file_that_two_sites_share_is_not_rotated(line):
    edit(line.master_unit.config, "keys/s2.key", "keys/s1.key")
    ctl(line.master_unit, "reload")
    assert "one key file for several" in attempt(line.master_unit, "rotate", "s1").stdout
    line.master_unit.wait_for_log("is the key of several sites")
    line.poll(address=1)


def test_one_site_is_revoked_added_and_replaced_and_the_others_keep_their_sessions(line, tmp_path):
    master = line.master_unit

    def swap_in(folder):
        line.drops[2].unit.config = folder / "ssppd.toml"
        line.drops[2].unit.restart()

    assert "applied the change: removed s2." in ctl(master, "site", "revoke", "s2")
    assert "s2" not in sessions(master)
    line.devices.master.write(frames.small_exchange("dnp3", address=2)[0])
    master.wait_for_log("that no site has")

    ctl(master, "site", "add", "New", "--scada-addresses", 2, "--out", tmp_path / "new")
    swap_in(tmp_path / "new")
    ctl(master, "ping", "New")
    line.poll(address=2)

    ctl(master, "site", "replace", "New", "--out", tmp_path / "spare")
    assert "replacement pending" in ctl(master, "status")
    line.poll(address=2)
    swap_in(tmp_path / "spare")
    ctl(master, "ping", "New")
    master.wait_for_log("has been replaced")
    for address in (1, 2, 3):
        line.poll(address=address)
    assert sessions(master).items() >= {"s1": 1, "s3": 1}.items()
    assert "next_key" not in (master.config.parent / "keys/New.key").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format = 1", "format = ", "not valid TOML"),
        ('"link.key"', '"gone.key"', "gone.key"),
        ("link.key", SECRET, "(a key?)"),
        ('"dnp3"', f'"{SECRET}"', "(a key?)"),
        ("[plaintext]", "[plaintext]\nrts_inverted = false", "a port has changed"),
        ("baud = 115200", "baud = 9600", "[plaintext] has changed, and that needs a restart"),
        ('protocol = "dnp3"', 'protocol = "modbus-rtu"', "protocol has changed"),
    ],
)
def test_a_bad_config_is_refused_and_the_old_one_runs_on(link, old, new, cause):
    unit, before = link.master_unit, sessions(link.master_unit)
    edit(unit.config, old, new)
    result = attempt(unit, "reload")
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    unit.process.send_signal(signal.SIGHUP)
    assert cause in unit.wait_for_log("ALARM: refused the new config", count=2)
    link.poll()
    assert sessions(unit) == before
    assert cause in status(unit)["reload_refusal"]
    assert "the last reload was refused" in ctl(unit, "status")
    assert SECRET[:16] not in unit.log()


def test_a_reload_names_a_new_broadcast_mode_and_a_renamed_clear_drop(new_link):
    unit = new_link("dnp3", "compact", sites=(1, 40), clear=[40], broadcast="per-site").master_unit
    assert '"s40" is a clear drop' in attempt(unit, "ping", "s40").stderr
    edit(unit.config, 'broadcast = "per-site"', 'broadcast = "signed"')
    assert ctl(unit, "reload") == "reloaded: signed broadcasts\n"
    edit(unit.config, '"s40"', '"Weir"')
    assert ctl(unit, "reload") == "reloaded: a change of clear drops\n"


def test_a_config_saved_by_a_windows_editor_reloads_as_the_same(link):
    config = link.field_unit.config
    text = config.read_text().replace('"dnp3"', '"DNP3"').replace("8N1", "8n1")
    config.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert ctl(link.field_unit, "reload") == "reloaded: nothing has changed\n"


def test_a_capture_of_a_rotation_decodes_with_the_old_key_and_shows_no_new_one(link, tmp_path):
    old_key = tmp_path / "old.key"
    old_key.touch(0o600)
    old_key.write_text(link.master_unit.config.with_name("link.key").read_text())
    ctl(link.master_unit, "rotate")
    (tmp_path / "line").write_bytes(link.line.carried("a"))
    listing = binaries.output_of("ssppctl", "decode", "--key", old_key, tmp_path / "line")
    propose, *_, last = (line for line in listing.splitlines() if "REQ 1 -> 2" in line)
    assert "code 3" in propose
    assert "another key" in last
