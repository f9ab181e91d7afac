"""`ssppctl site add`, `replace` and `revoke`."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from unittest.mock import ANY

import pytest
from operating import ctl, status
from units import (
    FAULTS,
    SERVICE_USER,
    SITES,
    attempt,
    contents,
    image,
    interrupted,
    keys_of,
    pair,
    provision,
    read,
    refusal,
    rotate,
    ssppctl,
    write_format_1,
)

from sspp_rig import binaries, frames
from sspp_rig.cable import Cable
from sspp_rig.daemon import Daemon
from sspp_rig.errors import wait_until

ADD_MILL = "add", "Mill", "--scada-addresses", "50-52"


def new_record(key):
    return {"format": 2, "key": key, "made": ANY, "rotations": 0}


class Master:
    def __init__(self, folder, work):
        self.folder, self.config = folder, folder / "ssppd.toml"
        self.work, self.out = work, work / "new"

    def command(self, action, *flags, out=None):
        out = [] if action == "revoke" else ["--out", out or self.out]
        return "site", action, *flags, *out, "--config", self.config

    def __call__(self, *arguments, **options):
        report = ssppctl(*self.command(*arguments, **options))
        ssppctl("check", "--config", self.config)
        assert "No ssppd is running" in report
        assert not re.search("[0-9a-f]{64}", report)
        return report

    def refusal(self, *arguments, status=1, **options):
        return refusal(self.work, *self.command(*arguments, **options), status=status)

    def edit(self, old, new):
        assert old in self.config.read_text()
        self.config.write_text(self.config.read_text().replace(old, new, 1))

    def keys(self):
        return keys_of(self.folder)

    def new_key(self):
        ssppctl("check", "--config", self.out / "ssppd.toml")
        return read(self.out / "link.key")["key"]


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def master(work):
    return Master(provision(work / "line") / "master", work)


@pytest.fixture
def installed(master, work):
    root = image(work / "root")
    ssppctl("install", master.folder, "--line", "line4", "--root", root)
    return Master(root / "etc/sspp/line4", work)


@pytest.mark.parametrize(
    ("protocol", "flags"),
    [
        ("dnp3", "--broadcast group --duplex half --keying rts --rts-lead-ms 50 --carrier-sense"),
        ("modbus-ascii", "--plaintext-framing 7e1 --plaintext-baud 1200 --delivery batched"),
        ("modbus-rtu", "--suite compact --tag-bytes 12 --framing 8E1"),
        ("dnp3", "--suite 3-unkeyed --danger-allow-unkeyed"),
    ],
)
def test_an_added_site_is_as_provision_would_make_it(work, protocol, flags):
    def line(name, sites):
        return provision(work / name, *flags.split(), sites=sites, protocol=protocol)

    master, whole = Master(line("a", SITES) / "master", work), line("b", SITES + "Mill,50-52,\n")
    before = master.keys()
    master(*ADD_MILL)
    assert read(master.config) == read(whole / "master/ssppd.toml")
    assert (master.out / "ssppd.toml").read_text() == (whole / "Mill/ssppd.toml").read_text()
    assert master.keys() == before | {"Mill": new_record(master.new_key())}
    assert sorted(contents(master.out)) == ["link.key", "ssppd.toml"]


def test_a_new_unit_gets_the_lines_edits_and_not_the_masters_cable(master):
    master.edit("[plaintext]\n", "[plaintext]\nkeying = 'rts'\n")
    master.edit("/dev/serial/by-id/YOUR-CIPHERTEXT-PORT", "/dev/ttyS2")
    master.edit("[ciphertext]\n", "[ciphertext]\nmax_gap_ms = 90 # Slow modem\n")
    master.edit("address = 1\n", 'address = 900\nsession.lifetime_s = "600"\n')
    master(*ADD_MILL)
    field = read(master.out / "ssppd.toml")
    assert (field["ciphertext"]["max_gap_ms"], field["session"]) == (90, {"lifetime_s": "600"})
    assert field["peer"] == [{"address": 900, "key_file": "link.key"}]
    assert "keying" not in field["plaintext"]
    assert "YOUR" in field["ciphertext"]["port"]


@pytest.mark.parametrize(
    ("flags", "addresses"), [([], "40"), (["--scada-addresses=41 40"], "40-41")]
)
def test_adding_a_clear_drop_converts_it(master, flags, addresses):
    master.edit('scada_addresses = "40"', "scada_addresses = [0x28] # By the bridge")
    assert "only through its unit" in master("add", "Weir", *flags)
    assert master.config.read_text().endswith(
        f'[[peer]]\nsite = "Weir"\nscada_addresses = "{addresses}" # By the bridge\n'
        'address = 42\nkey_file = "keys/Weir.key"\n'
    )
    assert master.keys()["Weir"]["key"] == master.new_key()


def test_the_first_protected_site_makes_the_keys_folder(work):
    line = provision(work / "line", sites="site,scada_addresses,mode\nWeir,40,clear")
    master = Master(line / "master", work)
    master("add", "weir")
    assert master.keys()["weir"]["key"] == master.new_key()


def test_a_unit_address_that_was_taken_by_hand_is_not_used(master):
    master.edit("address = 12", "address = 52")
    assert "as unit 65534," in master(*ADD_MILL)
    assert read(master.out / "ssppd.toml")["address"] == 65534


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["add", "north  PUMP", "--scada-addresses", "50"], "already a protected site"),
        (["add", "Mill"], "--scada-addresses"),
        (["add", "Mill", "--scada-addresses", "22-30"], "22 belongs to Süd"),
        (["add", "Mill", "--scada-addresses", "35-45"], "40 belongs to a clear drop"),
        (["add", "Mill", "--scada-addresses", "70000"], "not a site's address"),
        (["add", "Weir", "--scada-addresses", "41"], "also has SCADA address 40"),
        (["replace"], "(2): Süd, North Pump"),
        (["replace", "Weir"], "no protected site"),
        (["revoke", "Weir"], "is a clear drop"),
        (["revoke", "12"], "no protected site"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(master, arguments, words):
    assert words in master.refusal(*arguments)


def test_the_wrong_place_is_refused(master, work):
    assert "not a safe folder name" in master.refusal("add", "../x", status=2)
    for out in (master.folder, work / "line/Süd"):
        assert "already holds" in master.refusal("replace", "Süd", "--now", out=out)
    assert "cannot write" in master.refusal("replace", "Süd", "--now", out=master.config / "x")
    assert "a field unit" in Master(work / "line/Süd", work).refusal("replace")
    assert "No such file" in Master(work / "nowhere", work).refusal("revoke", "Süd")


def test_names_stay_text(master):
    name = "Ana's #2 [[peer]] \U0001f30a"
    master("add", name, "--scada-addresses", "50")
    assert master.keys()[name]["key"] == master.new_key()
    master("revoke", name)
    assert "already revoked" in master("revoke", name)


def test_the_old_key_stays_beside_a_replacement(master):
    rotated = rotate(master.folder / "keys/Süd.key")
    config, keys = master.config.read_bytes(), master.keys()
    master("replace", "SÜD")
    after = master.keys()
    assert after["Süd"].pop("next_made")
    replacement = {"next_key": master.new_key(), "next_for": "replacement"}
    assert after == keys | {"Süd": rotated | replacement}
    assert master.config.read_bytes() == config
    assert read(master.out / "ssppd.toml") == read(master.work / "line/Süd/ssppd.toml")


def test_a_second_replacement_does_not_strand_the_first(master, work):
    master("replace", "Süd")
    keys = master.keys()
    assert "already waiting" in master("replace", "Süd", out=work / "again")
    assert master.keys() == keys
    assert contents(work / "again") == contents(master.out)


@pytest.mark.parametrize("state", ["rotation", "replacement", "spoilt", "missing"])
def test_now_leaves_only_a_new_key(master, state):
    key_file, others = master.folder / "keys/Süd.key", master.keys()
    old = rotate(key_file, state)
    if state == "spoilt":
        key_file.write_text("format = 2")
    if state == "missing":
        key_file.unlink()
    if state != "replacement":
        assert "--now" in master.refusal("replace", "Süd")
    master("replace", "Süd", "--now")
    assert master.keys() == others | {"Süd": new_record(master.new_key())}
    assert master.new_key() not in old.values()


def test_a_pair_can_only_have_its_field_unit_replaced(work):
    master = Master(pair(work / "link") / "master", work)
    assert "only one site" in master.refusal(*ADD_MILL)
    assert "replace --now" in master.refusal("revoke", "2")
    write_format_1(master.folder / "link.key", 1e9)
    master("replace")
    record = master.keys()[None]
    assert record["key"] == read(work / "link/field/link.key")["key"]
    assert (record["made"], record["next_key"]) == ("2001-09-09T01:46:40Z", master.new_key())
    assert (master.out / "ssppd.toml").read_text() == (work / "link/field/ssppd.toml").read_text()


def test_revoking_removes_the_site_and_its_key_and_nothing_else(master):
    master.edit('[[peer]]\nsite = "Süd"\n', '# Gate code 7\n[[peer]]\n  site = "Süd" # Hill\n')
    text, keys = master.config.read_text(), master.keys()
    assert "5, 20-22 are dropped" in master("revoke", "Süd")
    start, end = text.index("[[peer]]"), text.index('\n[[peer]]\nsite = "North')
    note = '# revoked = { site = "Süd", address = 7, scada_addresses = "5, 20-22" }\n  # Hill\n'
    assert master.config.read_text() == text[:start] + note + text[end:]
    assert list(contents(master.folder / "keys")) == ["North Pump.key"]
    assert master.keys() == {"North Pump": keys["North Pump"]}


def test_a_site_that_returns_never_gets_its_old_key(master):
    key_file = master.folder / "keys/Süd.key"
    old = key_file.read_text()
    master("revoke", "Süd")
    key_file.write_text(old)
    assert "Take that unit off the line" in master("add", "Süd", "--scada-addresses", "5")
    assert master.keys()["Süd"]["key"] == master.new_key()
    assert master.new_key() not in old


def test_a_key_that_two_sites_share_is_not_lost(master):
    master.edit("keys/North Pump.key", "./keys/../keys/Süd.key")
    assert "shares" in master.refusal("replace", "Süd", "--now")
    assert "North Pump has the same key" in master("revoke", "Süd")
    assert "holds the key of North Pump" in master.refusal("add", "Süd", "--scada-addresses", "5")


def test_another_sites_spoilt_key_does_not_stop_a_revocation(master):
    (master.folder / "keys/North Pump.key").write_text("format = 1")
    assert "Revoked Süd" in ssppctl(*master.command("revoke", "Süd"))
    assert not (master.folder / "keys/Süd.key").exists()


@pytest.mark.parametrize("arguments", [["revoke", "Süd"], ["replace", "Süd", "--now"]])
@pytest.mark.parametrize("broadcast", ["off", "group", "signed"])
def test_cutting_a_unit_off_warns_of_the_broadcast_key(work, arguments, broadcast):
    master = Master(provision(work / "line", "--broadcast", broadcast) / "master", work)
    steps = master(*arguments)
    assert ("broadcast key" in steps) == (broadcast != "off")
    assert ("can forge a broadcast" in steps) == (broadcast == "group")


def test_a_site_is_added_with_the_lines_mode_until_a_broadcast_would_be_too_slow(work):
    flags = "--suite", "1", "--broadcast", "per-site", "--max-delay-ms", "4533"
    master = Master(provision(work / "line", *flags, baud=300) / "master", work)
    master(*ADD_MILL)
    assert read(master.out / "ssppd.toml")["broadcast"] == "per-site"
    master.out = work / "another"
    assert "to 4 sites would hold the line" in master.refusal("add", "Weir")


def numbered(count, mode="protected"):
    return "site,scada_addresses,mode\n" + "".join(
        f"s{n},{n},{mode}\n" for n in range(1, count + 1)
    )


@pytest.mark.parametrize("baud", [300, 9600])
def test_broadcasts_become_signed_as_the_line_grows(work, baud):
    master = Master(provision(work / "line", sites=numbered(6), baud=baud) / "master", work)
    master("add", "s7", "--scada-addresses", 7, out=work / "s7")
    assert read(master.config)["broadcast"] == "per-site"
    assert "now signed" in master(*ADD_MILL)
    assert read(master.config)["broadcast"] == read(master.out / "ssppd.toml")["broadcast"]
    assert read(master.config)["broadcast"] == "signed"


@contextmanager
def running(master):
    with closing(Cable(9600)) as scada, closing(Cable(9600)) as line:
        daemon = Daemon(master.config, scada.b, line.a)
        try:
            yield daemon
        finally:
            daemon.kill()


def protected_sites(daemon):
    return [site["site"] for site in status(daemon)["sites"] if site.get("unit")]


def test_a_running_line_grows_past_the_point_where_signed_is_shorter(work):
    master = Master(provision(work / "line", sites=numbered(7)) / "master", work)
    with running(master) as daemon:
        assert "signed" in ssppctl(*master.command(*ADD_MILL))
        assert "Mill" in protected_sites(daemon)
        assert status(daemon)["broadcast"] == read(master.config)["broadcast"] == "signed"


def test_a_prepared_drop_stays_clear_until_it_is_added(work):
    line = provision(work / "line", sites=numbered(1, "clear"))
    ssppctl("install", line / "master", "--line", "line4", "--root", image(work / "root"))
    master, again = Master(work / "root/etc/sspp/line4", work), ("site", "add", "s1", "--config")
    with running(master) as daemon:
        assert "give --out" in refusal(work, *again, master.config)
        assert "  ssppctl site add s1\n" in ssppctl(*master.command("add", "s1", "--prepare"))
        assert ctl(daemon, "reload") == "reloaded: nothing has changed\n"
        assert "has applied the change" in ssppctl(*again, master.config)
        assert protected_sites(daemon) == ["s1"]
    assert master.keys()["s1"]["key"] == master.new_key()
    assert list(contents(work / "root/var/lib/sspp/line4/keys")) == ["s1.key"]


@pytest.mark.parametrize(
    ("arguments", "words", "change"),
    [
        (["revoke", "Süd"], "Süd still answers", "removed Süd"),
        (["replace", "Süd", "--now"], "old unit of Süd still works", "a new key for Süd"),
        (ADD_MILL, "Mill cannot be reached", "added Mill"),
    ],
)
def test_a_change_that_the_daemon_refuses_is_a_failure(master, arguments, words, change):
    with running(master) as daemon:
        master.edit("baud = 9600", "baud = 4800")
        result = attempt(*master.command(*arguments))
        assert (result.returncode, words in result.stderr) == (1, True), result.stderr
        assert "[plaintext] has changed" in result.stderr
        master.edit("baud = 4800", "baud = 9600")
        assert ctl(daemon, "reload") == f"reloaded: {change}\n"


@pytest.mark.parametrize("is_same", [True, False])
def test_a_prepared_key_is_removed_only_if_the_site_has_it(master, work, is_same):
    ssppctl(*master.command("add", "Weir", "--prepare"))
    prepared = master.folder / "keys/Weir.prepared"
    text, again = prepared.read_text(), ("site", "add", "Weir", "--config", master.config)
    ssppctl(*again)
    if not is_same:
        master("replace", "Weir", "--now", out=work / "other")
    prepared.write_text(text)
    prepared.chmod(0o600)
    assert "Added" in ssppctl(*again) if is_same else "already a protected" in refusal(work, *again)
    assert prepared.exists() != is_same


def test_a_prepared_unit_keeps_its_address(master):
    ssppctl(*master.command(*ADD_MILL, "--prepare"))
    report = ssppctl("site", "add", "Mill", "--scada-addresses", "49-52", "--config", master.config)
    assert f"as unit {read(master.out / 'ssppd.toml')['address']}," in report


def test_a_prepared_unit_whose_address_was_taken_is_refused(master, work):
    ssppctl(*master.command(*ADD_MILL, "--prepare"))
    master.edit("address = 12", "address = 52")
    assert "address 52, which is" in refusal(work, "site", *ADD_MILL, "--config", master.config)


def test_a_socket_that_is_named_must_have_a_daemon(master):
    result = attempt(*master.command("revoke", "Süd"), "--control-socket", master.work / "x.sock")
    assert (result.returncode, "not listening at" in result.stderr) == (1, True)


def test_sites_in_a_list_are_not_edited(master):
    text = master.config.read_text()
    peer = '{ site = "Süd", address = 7, scada_addresses = 5, key_file = "keys/Süd.key" }'
    head, tail = text[: text.index("[[peer]]")], text[text.index("[[clear]]") :]
    master.config.write_text(f"peer = [{peer}]\n{head}{tail}")
    for arguments in (ADD_MILL, ["add", "Weir"], ["revoke", "Süd"]):
        assert "as a [[peer]] section" in master.refusal(*arguments)


SAVED_FORMS = {
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no-break spaces": lambda text: text.replace("baud = ", "baud\xa0=\xa0"),
    "case": lambda text: (
        text.replace("dnp3", "DNP3").replace("8N1", "8n1").replace("mixed", "MIXED")
    ),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_config_is_edited_in_the_form_in_which_it_was_saved(work, form):
    def edited(name, resave):
        master = Master(provision(work / name) / "master", work)
        for path in (master.config, master.folder / "keys/North Pump.key"):
            path.write_bytes(resave(path.read_text().rstrip()).encode())
        master("add", "Weir", out=work / name / "Weir")
        master(*ADD_MILL, out=work / name / "Mill")
        master("revoke", "Süd")
        master("replace", "North Pump", out=work / name / "spare")
        field = ssppctl("check", "--config", "ssppd.toml", cwd=work / name / "Mill")
        return master.config.read_bytes().decode(), field

    clean, field = edited("clean", str)
    assert edited("resaved", SAVED_FORMS[form]) == (SAVED_FORMS[form](clean), field)


def test_an_installed_line_keeps_its_links_and_owners(installed, work):
    installed.config.chmod(0o640)
    installed(*ADD_MILL)
    installed("replace", "Süd", out=work / "a")
    installed("replace", "North Pump", "--now", out=work / "b")
    assert (installed.folder / "keys").is_symlink()
    assert installed.config.stat().st_mode & 0o777 == 0o640
    stored = [path.stat() for path in (work / "root/var/lib/sspp/line4/keys").iterdir()]
    assert [(key.st_uid, key.st_mode & 0o777) for key in stored] == [(SERVICE_USER[0], 0o600)] * 3


def test_an_added_site_is_reached_and_a_revoked_one_is_sent_nothing(installed, work):
    installed(*ADD_MILL)
    installed("revoke", "North Pump")
    ssppctl("install", installed.out, "--line", "line4", "--root", image(work / "field"))
    added, revoked, clear = (frames.dnp3(0xC4, to, 1, b"\xc0\xc1\x01") for to in (50, 10, 40))
    with ExitStack() as stack:
        scada, line, rtu = (stack.enter_context(closing(Cable(9600))) for _ in range(3))
        stack.callback(Daemon(work / "field/etc/sspp/line4/ssppd.toml", rtu.a, line.b).kill)
        stack.callback(Daemon(installed.config, scada.b, line.a).kill)
        scada.inject("a", revoked + clear)
        wait_until(lambda: clear in line.carried("a"), "the clear drop's frame")
        assert revoked not in line.carried("a")
        scada.inject("a", added)
        wait_until(lambda: added in rtu.carried("a"), "the new site's frame")
        assert added not in line.carried("a")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make a link as another user")
def test_root_does_not_write_through_the_services_link(installed, work):
    (work / "other").write_text("not a key")
    key_file = installed.folder / "keys/Süd.key"
    key_file.unlink()
    key_file.symlink_to(work / "other")
    os.lchown(key_file, *SERVICE_USER)
    assert "another user" in attempt(*installed.command("replace", "Süd", "--now")).stderr
    assert (work / "other").read_text() == "not a key"


def test_commands_at_once_lose_no_change(master, work):
    def start(number):
        command = master.command("add", number, "--scada-addresses", number, out=work / number)
        return subprocess.Popen([binaries.find("ssppctl"), *command], stdout=subprocess.DEVNULL)

    names = ["61", "62", "63", "64"]
    assert [process.wait() for process in list(map(start, names))] == [0] * 4
    assert all(master.keys()[name] == read(work / name / "link.key") for name in names)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    "arguments", ["add Weir", "replace Süd", "replace Süd --now", "revoke Süd"]
)
def test_no_interruption_locks_a_site_out(installed, work, arguments, fault):
    action, site, *flags = arguments.split()
    command, before = installed.command(action, site, *flags), installed.keys()
    old = before.pop(site, None)

    def accepted():
        keys = installed.keys()
        record = keys.pop(site, {})
        assert keys == before
        return [record[name] for name in ("key", "next_key") if name in record]

    def is_made():
        return (installed.out / "ssppd.toml").exists()

    for result in interrupted(work, command, fault):
        assert result.returncode != 1 or "run the command again" in result.stderr
        ssppctl("check", "--config", installed.config)
        if action == "replace" and (not flags or not (installed.out / "link.key").exists()):
            assert old["key"] in accepted()
        if action == "add":
            assert bool(accepted()) != ("clear" in read(installed.config))
        if not is_made():
            ssppctl(*command)
        new = [] if action == "revoke" else [read(installed.out / "link.key")["key"]]
        assert accepted() == ([old["key"], *new] if arguments == "replace Süd" else new)
        stored = contents(work / "root/var/lib/sspp/line4/keys")
        assert len(stored) == len(installed.keys())


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_daemon_without_its_usual_socket_is_not_taken_for_absent(master, work, is_moved):
    shutil.copy(master.config, copy := master.folder / "copy.toml")
    with running(master) as daemon:
        if is_moved:
            daemon.stop()
            daemon.start(["sh", "-c", f'exec "$@" --control-socket {work}/x.sock', "sh"])
        else:
            (master.folder / "ssppd.sock").unlink()
        result = attempt(*master.command("revoke", "Süd"))
        assert result.returncode == 1
        assert "Süd still answers: ssppd is running, but not listening" in result.stderr
        assert "No ssppd is running" in ssppctl("site", "revoke", "Süd", "--config", copy)
    assert "already revoked" in master("revoke", "Süd")


@pytest.mark.parametrize("volatile", ["ssppd.toml", "keys"])
def test_a_change_that_a_boot_would_undo_is_a_failure(master, work, monkeypatch, volatile):
    def fails(*arguments):
        result = attempt(*master.command(*arguments, out=work / arguments[0]))
        return result.returncode == 1 and "is in memory, so a reboot can undo" in result.stderr

    monkeypatch.delenv("SSPP_DANGER_VOLATILE_KEYS", raising=False)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        (master.folder / volatile).symlink_to(shutil.move(master.folder / volatile, memory))
        before = master.keys()
        assert fails("add", "Weir")
        assert (master.keys(), (work / "add").exists()) == (before, False)
        if volatile == "keys":
            assert fails("replace", "Süd", "--now")
            assert master.keys() == before
        else:
            assert fails("revoke", "Süd")
            assert list(master.keys()) == ["North Pump"]
        monkeypatch.setenv("SSPP_DANGER_VOLATILE_KEYS", "1")
        master("add", "Weir")
