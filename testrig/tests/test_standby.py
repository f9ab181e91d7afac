"""Two master units, as real daemons. The simulator has the timing, and the other kinds of line."""

import fcntl
import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from operating import PATIENT_SESSION, attempt, command, ctl, key_file, status
from three_sites import ADDRESSES, ThreeSites
from units import SITES, contents, keys_of, provision, read, refusal, ssppctl

from sspp_rig.devices import cross
from sspp_rig.errors import wait_until


class Line(ThreeSites):
    def enrol(self, by, folder, *arguments):
        """The three steps, each as the one before has printed it."""
        answer = self.out / f"answer{self.serial}.toml"
        *_, add = ssppctl("standby", "prepare", "--out", folder).splitlines()
        added = attempt(by, *shlex.split(add)[1:4], *arguments, "--out", answer)
        code = re.search(r"--check (\w+)", added.stdout)
        assert code, added.stderr
        return added, ("standby", "finish", answer, "--check", code[1], "--out", folder)


@pytest.fixture
def line(tmp_path, stack):
    line = Line(tmp_path / "line", stack, "--standby")
    line.start_standby()
    line.poll("master")
    return line


def keys_in(folder):
    return set(re.findall(rb"[0-9a-f]{64}", b"".join(contents(folder).values())))


def test_the_standby_takes_over_in_mid_poll_and_the_primary_takes_the_line_back(line):
    assert line.cable.carried("e") == b""
    idle = status(line.standby)
    assert (idle["problem"], idle["redundancy"]["is_active"]) == (None, False)
    assert idle["redundancy"]["other_poll_age_s"] is not None
    assert "standby, standing by" in ctl(line.standby, "status")
    assert re.search(r"sspp_active\S* 1", ctl(line.primary, "status", "--prometheus"))

    request, _ = line.frames_for("Süd")
    cross(line.devices["master"], line.devices["Süd"], request)
    line.primary.kill()
    line.poll("standby")
    line.standby.wait_for_log("now active")
    line.cable.forget()
    line.primary.start()
    line.poll("standby")
    assert line.cable.carried("a") == b""
    line.poll("master")
    line.standby.wait_for_log("now standing by")
    assert [site["site"] for site in status(line.units["Weir"])["sites"]] == ["master", "standby"]


def test_the_standby_takes_over_in_mid_rotation(line):
    # The site's disk is held up, so that the rotation cannot end first.
    with ExitStack() as held:
        folder = os.open(line.out / "Süd", os.O_RDONLY)
        held.callback(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)
        line.cable.forget()
        rotation = subprocess.Popen(
            command(line.primary, "rotate", "Süd"), stderr=subprocess.DEVNULL
        )
        wait_until(lambda: line.cable.carried("c"), "the site's answer")
        line.primary.kill()
        assert rotation.wait() == 1
    line.poll("standby")
    line.primary.start()
    ctl(line.primary, "ping", "--all")
    line.poll("master")


def test_each_is_proved_and_rotated_without_the_other(line):
    primary_keys, standby_keys = keys_in(line.out / "master"), keys_in(line.out / "standby")
    assert len(primary_keys | standby_keys) == 6
    assert ctl(line.standby, "ping", "--all").count("answered") == 3
    assert "rotated 3 of 3" in ctl(line.standby, "rotate")
    assert keys_in(line.out / "master") == primary_keys
    assert not keys_in(line.out / "standby") & standby_keys
    assert not status(line.standby)["redundancy"]["is_active"]
    line.poll("master")
    assert "rotated 3 of 3" in ctl(line.primary, "rotate")
    site = line.units["Weir"]
    assert [key_file(site)[name] for name in ("format", "rotations", "standby_rotations")] == [
        3,
        1,
        1,
    ]
    site.restart()
    for name in ("standby", "master"):
        ctl(line.units[name], "ping", "Weir")
        line.poll(name)


def test_a_standby_is_added_to_a_running_line_and_revoked(tmp_path, stack):
    line = Line(tmp_path / "line", stack)
    line.poll("master")
    folder, site = line.out / "standby", line.units["Weir"]
    configs = {name: line.units[name].config.read_text() for name in ADDRESSES}
    added, finish = line.enrol(line.primary, folder, "North Pump", "Süd")
    assert added.returncode == 0
    answer = finish[2]
    saved = answer.read_text()
    answer.write_text(saved.replace("compact", "1"))
    assert "check code does not fit" in refusal(folder, *finish)
    answer.write_bytes(b"\xef\xbb\xbf" + saved.replace("\n", "\r\n").encode())
    assert "out of its reach (1): Weir" in ssppctl(*finish)
    line.start_standby()
    assert status(line.standby)["problem"]["code"] == "not_enrolled"
    line.poll("standby", ["North Pump", "Süd"])
    assert "is not the one that is polling" in attempt(line.primary, "standby", "revoke").stderr
    line.poll("master")

    # The site that was left out, into the running standby.
    _, finish = line.enrol(line.primary, folder, "Weir")
    assert "has applied the change" in ssppctl(*finish)
    site.wait_for_log("has enrolled another master unit")
    line.poll("standby")
    line.poll("master")
    assert json.loads(ctl(line.primary, "status", "Weir", "--json"))["has_other_master"]
    carried = set(
        re.findall(rb"[0-9a-f]{64}", b"".join(p.read_bytes() for p in line.out.glob("answer*")))
    )
    assert len(keys_in(folder)) == 3
    assert not keys_in(folder) & (keys_in(line.out / "master") | carried)
    assert {name: line.units[name].config.read_text() for name in ADDRESSES} == configs
    assert (
        "another master unit already"
        in attempt(line.primary, "standby", "add", "09" * 32, "--out", tmp_path / "x").stderr
    )

    assert ctl(line.primary, "standby", "revoke").count("revoked") == 3
    assert "redundancy" not in read(line.primary.config)
    assert (key_file(site)["format"], len(status(site)["sites"])) == (2, 1)
    line.standby.kill()
    line.poll("master")


def test_the_standby_enrols_a_new_primary(line):
    old_keys = keys_in(line.out / "master")
    line.primary.kill()
    shutil.rmtree(line.out / "master")
    line.poll("standby")
    _, finish = line.enrol(line.standby, line.out / "master", "--force")
    ssppctl(*finish)
    line.primary.start()
    line.poll("master")
    assert not old_keys & set().union(*(keys_in(line.out / name) for name in ADDRESSES))


@pytest.mark.parametrize("protocol", ["dnp3", "modbus-rtu", "transparent"])
def test_pair_makes_a_standby_with_a_key_of_its_own(tmp_path, protocol):
    ssppctl("pair", "--protocol", protocol, "--baud", 9600, "--standby", "--out", tmp_path)
    primary, standby, field = (
        keys_of(tmp_path / it)[None] for it in ("master", "standby", "field")
    )
    assert (field["key"], field["standby_key"]) == (primary["key"], standby["key"])
    assert primary["key"] != standby["key"]
    for name in ("master", "standby", "field"):
        ssppctl("check", "--config", tmp_path / name / "ssppd.toml")


def test_a_line_with_a_standby_is_updated_as_a_whole(tmp_path):
    out = provision(tmp_path / "line", "--standby")
    config = out / "standby/ssppd.toml"
    config.write_text("# At the backup centre\n" + config.read_text() + PATIENT_SESSION)
    before = keys_in(out)
    provision(out, "--keep-keys", sites=SITES + "East,7,\n", baud=2400)
    primary, standby = (read(out / name / "ssppd.toml") for name in ("master", "standby"))
    assert config.read_text().startswith("# At the backup centre")
    assert (standby["ciphertext"]["baud"], standby["session"]) == (2400, {"max_delay_ms": 60000})
    assert [it["address"] ^ 0x8000 for it in standby["peer"]] == [
        it["address"] for it in primary["peer"]
    ]
    assert len(keys_in(out) - before) == 2
    for site in ("East", "Süd"):
        assert keys_in(out / site) == {
            keys_of(out / it)[site]["key"].encode() for it in ("master", "standby")
        }


def test_a_revoked_standby_is_in_no_folder_that_is_updated(tmp_path):
    out = provision(tmp_path / "line", "--standby")
    config = out / "master/ssppd.toml"
    config.write_text(config.read_text().replace('redundancy = "primary"', ""))
    provision(out, "--keep-keys")
    assert not keys_in(out / "standby") & set().union(*(keys_in(out / it) for it in ADDRESSES))


def test_a_site_added_at_the_standby_is_set_up_as_any_other(tmp_path):
    out, new = provision(tmp_path / "line", "--standby"), tmp_path / "east"
    add = ("site", "add", "East", "--scada-addresses", 7, "--out", new)
    assert "give the other one a key too" in ssppctl(*add, "--config", out / "standby/ssppd.toml")
    config = read(new / "ssppd.toml")
    assert (config["address"], config["peer"][0]["address"]) == (9, 1)
    assert read(new / "link.key")["standby_key"] == keys_of(out / "standby")["East"]["key"]


def test_what_cannot_have_a_standby_is_refused(tmp_path):
    def attempt_with(row, *flags):
        (site_list := tmp_path / "sites.csv").write_text(SITES + row)
        link = ("--protocol", "dnp3", "--baud", 9600, "--standby", "--out", tmp_path / "line")
        return refusal(tmp_path, "provision", site_list, *link, *flags)

    assert "name of the standby's folder" in attempt_with("Standby,7,\n")
    assert "no free address" in attempt_with("Far,32766,\n")
    provision(tmp_path / "line")
    assert "add one over the line" in attempt_with("", "--keep-keys")
