"""The journal's record of each change, and the programs' commit."""

import os
import re
import shutil
import signal
import subprocess

from backups import AgeKey
from journal import fingerprint, records_of, run_with
from operating import ROOT, edit, key_file, run_rig
from test_standby import Line
from units import SITES, keys_of, pair, read, rotate, ssppctl

from sspp_rig import binaries

PAIR = ("pair", "--protocol", "dnp3", "--baud", 9600, "--out")


def changes(records, folder=None):
    """The old and new values by site, at the unit in `folder`."""
    own = [it for it in records if not folder or it["SSPP_PATH"] == str(folder / "ssppd.toml")]
    by_site = {it.get("SSPP_SITE"): (it["SSPP_OLD"], it["SSPP_NEW"]) for it in own}
    assert len(by_site) == len(own)
    return by_site


def named(key, name="key"):
    return {f"{name}_fingerprint": fingerprint(key)}


def test_a_record_names_the_user_and_the_command_and_never_a_key(tmp_path):
    out = tmp_path / "two\nSSPP_USER=lines"
    records = records_of(*PAIR, out, SUDO_USER="alice\n\x1b[2J")
    key = read(out / "field/link.key")["key"]
    assert len(records) == 4
    for record in records:
        assert (record["SSPP_EVENT"], record["SYSLOG_IDENTIFIER"]) == ("changed", "ssppctl")
        assert (record["SSPP_UID"], record["SSPP_USER"]) == ("0", "root")
        assert record["SSPP_SUDO_USER"] == r"alice\n\u{1b}[2J"
        assert "unverified SUDO_USER" in record["MESSAGE"]
        assert " pair --protocol dnp3 " in record["SSPP_COMMAND"]
        assert record["SSPP_OLD"] == {}
        assert all(str(value).isprintable() and key not in str(value) for value in record.values())
    new = [record["SSPP_NEW"] for record in records]
    assert [it.get("ciphertext.baud") for it in new] == ["9600", None] * 2
    assert [it.get("key_fingerprint") for it in new] == [None, fingerprint(key)] * 2
    assert records_of(*PAIR, out, status=1) == []


def test_with_no_journal_the_records_go_to_standard_error(tmp_path):
    pair(tmp_path / "link")
    old = read(tmp_path / "link/field/link.key")["key"]
    result = run_with(tmp_path, *PAIR, tmp_path / "link", "--force")
    new = read(tmp_path / "link/field/link.key")["key"]
    change = f'key_fingerprint "{fingerprint(old)}" -> "{fingerprint(new)}"'
    field, master = result.stderr.splitlines()
    assert master.startswith("audit: root (user 0)")
    assert master.endswith(f'changed "{tmp_path}/link/master/ssppd.toml": site "field": {change}')
    assert field.endswith(f'site "master": {change}')


def test_each_change_to_a_lines_sites_is_recorded_with_no_daemon(tmp_path):
    master = tmp_path / "line/master"
    (tmp_path / "line.csv").write_text(SITES, encoding="utf-8")
    made = changes(records_of("provision", tmp_path / "line.csv", *PAIR[1:], master.parent))
    config, keys = ("--config", master / "ssppd.toml"), keys_of(master)
    assert set(made) == {None, "North Pump", "Süd", "Weir"}
    assert made["Süd"][1]["key_fingerprint"] == fingerprint(keys["Süd"]["key"])

    def run(*arguments):
        return changes(records_of(*arguments), master)

    update = ("provision", tmp_path / "line.csv", "--keep-keys", "--out", master.parent)
    updated = records_of(*update, "--max-delay-ms", 4000)
    for folder in (master, master.with_name("Süd")):
        assert changes(updated, folder) == {None: ({}, {"session.max_delay_ms": "4000"})}
    assert records_of(*update) == []

    prepared = run("site", "add", "Weir", "--prepare", "--out", tmp_path / "weir", *config)
    key = read(tmp_path / "weir/link.key")["key"]
    assert prepared == {"Weir": ({}, {"site": "Weir"} | named(key, "prepared_key"))}
    added, clear, waiting = records_of("site", "add", "Weir", *config)
    assert added["SSPP_NEW"].items() >= ({"scada_addresses": "40"} | named(key)).items()
    assert (clear["SSPP_OLD"]["clear_addresses"], clear["SSPP_NEW"]) == ("40", {})
    assert (waiting["SSPP_OLD"], waiting["SSPP_NEW"]) == (prepared["Weir"][1], {})

    spare = run("site", "replace", "Süd", "--out", tmp_path / "spare", *config)
    next_key = named(keys_of(master)["Süd"]["next_key"], "next_key")
    assert spare == {"Süd": ({}, next_key)}
    stolen = run("site", "replace", "Süd", "--now", "--out", tmp_path / "new", *config)
    now = named(keys_of(master)["Süd"]["key"])
    assert stolen == {"Süd": (named(keys["Süd"]["key"]) | next_key, now)}

    ((site, (old, new)),) = run("site", "revoke", "North Pump", *config).items()
    assert (site, old["scada_addresses"], new) == ("North Pump", "10", {})
    assert old["key_fingerprint"] == fingerprint(keys["North Pump"]["key"])


def test_install_and_restore_record_the_keys_that_they_replace(tmp_path):
    master, root = pair(tmp_path / "link") / "master", tmp_path / "image"
    (root / "etc").mkdir(parents=True)
    (root / "etc/passwd").write_text("sspp:x:0:0::/:/usr/sbin/nologin\n")
    ports = ("--plaintext-port", "/dev/ttyS1", "--ciphertext-port", "/dev/ttyS2")
    install = ("install", master, "--line", "north", "--root", root, *ports)
    first, age = named(read(master / "link.key")["key"]), AgeKey(tmp_path / "identity")
    installed = changes(records_of(*install), root / "etc/sspp/north")
    assert installed[None][1]["ciphertext.port"] == "/dev/ttyS2"
    assert installed["field"][1].items() > first.items()
    backup = tmp_path / "backup.age"
    ssppctl("backup", "--config", master / "ssppd.toml", "--recipient", age.public, "--out", backup)

    second = named(rotate(master / "link.key")["key"])
    assert records_of(*install) == []
    assert changes(records_of(*install, "--replace-keys")) == {"field": (first, second)}
    restore = ("restore", backup, "--identity", age.path, "--out", master, "--force")
    assert changes(records_of(*restore)) == {"field": (second, first)}


def test_a_rotation_and_a_reload_are_recorded_by_the_command_and_the_daemons(link):
    unit, config = link.master_unit, ("--config", link.master_unit.config)
    old = key_file(unit)["key"]
    rotated = changes(records_of("rotate", *config), unit.config.parent)
    new = key_file(unit)["key"]
    assert rotated == {"field": (named(old), named(new))}
    unit.wait_for_log(f"user {os.getuid()} asks to rotate the key of unit 2")
    for end in link.units:
        end.wait_for_log(f'key_fingerprint "{fingerprint(old)}" -> "{fingerprint(new)}"')
        assert old not in end.log()
        assert new not in end.log()

    assert records_of("reload", *config) == []
    edit(unit.config, "[[peer]]", f'[alarms]\nquiet_s = 77\n[[peer]]\nsite = "x {new}"')
    assert changes(records_of("reload", *config)) == {
        None: ({}, {"alarms.quiet_s": "77"}),
        "x (a key?)": ({"site": "field"}, {"site": "x (a key?)"}),
    }
    edit(unit.config, "77", "88")
    unit.process.send_signal(signal.SIGHUP)
    unit.wait_for_log('changed alarms.quiet_s "77" -> "88"')
    edit(unit.config, "88", "-1")
    assert records_of("reload", *config, status=1) == []


def test_a_setting_is_recorded_for_each_unit_that_keeps_it(link):
    config = link.master_unit.config
    setting = ("set", "alarms.key_age_days=77", "--config", config)
    assert records_of(*setting, "--dry-run") == []
    change = ({"alarms.key_age_days": "365"}, {"alarms.key_age_days": "77"})
    assert changes(records_of(*setting), config.parent) == {None: change, "field": change}
    assert records_of(*setting) == []


def test_each_step_with_a_standby_is_recorded(tmp_path, stack):
    line = Line(tmp_path / "line", stack)
    line.poll("master")
    folder, config, site = tmp_path / "new", ("--config", line.primary.config), line.units["Weir"]
    ((_, public),) = changes(records_of("standby", "prepare", "--out", folder), folder).values()
    public_key = re.search(r"[0-9a-f]{64}", ssppctl("standby", "prepare", "--out", folder))[0]
    assert public == named(public_key, "enrolment_key")
    add = ("standby", "add", public_key, "Weir", "--out", tmp_path / "unused.toml", *config)
    enrolled = {"Weir": ({}, public), None: ({}, {"redundancy": "primary"})}
    assert changes(records_of(*add)) == enrolled

    _, finish = line.enrol(line.primary, folder, "Süd", "Weir")
    made = changes(records_of(*finish), folder)
    key = fingerprint(key_file(site)["standby_key"])
    assert made["Weir"][1]["key_fingerprint"] == key
    assert "key_fingerprint" not in made["North Pump"][1]
    assert 'site "standby"' in site.wait_for_log(f'-> "{key}"')

    revoked = changes(records_of("standby", "revoke", *config))
    assert revoked["Weir"] == ({}, {"other_master": "revoked"})
    assert revoked[None] == ({"redundancy": "primary"}, {})
    site.wait_for_log(f'key_fingerprint "{key}" -> none')


def test_each_program_gives_its_release_and_the_commit():
    commit = subprocess.check_output([ROOT / "tools/commit/commit.sh"], text=True)
    versions = {name: binaries.output_of(name, "--version") for name in ("ssppd", "ssppctl")}
    for name, text in (versions | {"sspp-rig": run_rig("--version").stdout}).items():
        # A page of the manual may have been edited since the build.
        digits = commit.strip().removesuffix("-dirty")
        assert re.fullmatch(rf"{name} \d+\.\d+\.\d+ \(commit {digits}(-dirty)?\)\n", text)
    assert binaries.output_of("ssppd", "-V").split() == versions["ssppd"].split()[:2]


def test_the_commit_is_known_in_a_clone_and_an_archive_but_not_in_a_copy(tmp_path):
    script, clone = "tools/commit/commit.sh", tmp_path / "clone"
    (clone / script).parent.mkdir(parents=True)
    # This source may itself be from an archive.
    text = re.sub(r"archived='.*'", "archived='$Format:%H$'", (ROOT / script).read_text())
    (clone / script).write_text(text)
    shutil.copy(ROOT / ".gitattributes", clone)

    def shell(command):
        return subprocess.check_output(["sh", "-ec", command], cwd=clone, text=True).split()

    commit = "git -c user.name=a -c user.email=a@example.invalid -c commit.gpgsign=false commit"
    (digits,) = shell(f"git init -q; git add .; {commit} -qm One; git rev-parse HEAD | cut -c-12")
    found, *files = shell(f"sh {script} --files")
    assert found == digits
    assert str(clone / ".git/HEAD") in files
    assert shell(f"mkdir out; git archive HEAD | tar -xC out; sh out/{script}") == [digits]
    assert shell(f"mkdir copy; cp -r tools copy; sh copy/{script}") == ["unknown"]
    assert shell(f"echo >>.gitattributes; sh {script}") == [f"{digits}-dirty"]
