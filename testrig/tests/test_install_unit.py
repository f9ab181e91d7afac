"""`ssppctl install`."""

import os
import shutil
import stat

import pytest
from units import (
    FAULTS,
    SERVICE_USER,
    SITES,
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

PORTS = ["--plaintext-port", "/dev/ttyAMA1", "--ciphertext-port", "/dev/ttyAMA2"]


class Unit:
    def __init__(self, root):
        self.root = image(root)
        self.etc, self.store = root / "etc/sspp/line4", root / "var/lib/sspp/line4"
        self.config = self.etc / "ssppd.toml"

    def command(self, folder, *flags):
        return "install", folder, "--line", "line4", "--root", self.root, *flags

    def install(self, *arguments, **options):
        report = ssppctl(*self.command(*arguments), **options)
        ssppctl("check", "--config", self.config)
        return report

    def refusal(self, *arguments, **options):
        return refusal(self.root, *self.command(*arguments), **options)

    def site(self, *arguments):
        return ssppctl("site", *arguments, "--config", self.config)


@pytest.fixture
def unit(tmp_path):
    return Unit(tmp_path / "root")


@pytest.fixture
def master(tmp_path):
    return provision(tmp_path / "line") / "master"


def access(path):
    found = path.stat()
    return found.st_uid, stat.S_IMODE(found.st_mode)


@pytest.mark.parametrize(("name", "link"), [("master", "keys"), ("Süd", "link.key")])
@pytest.mark.parametrize("umask", [0, 0o077])
def test_keys_go_where_the_service_can_rewrite_them(unit, master, name, link, umask):
    folder = master.parent / name
    report = unit.install(folder, umask=umask)
    assert unit.config.read_bytes() == (folder / "ssppd.toml").read_bytes()
    assert keys_of(unit.etc) == keys_of(folder)
    assert (unit.etc / link).resolve() == unit.store / link
    for path in [unit.store, *unit.store.rglob("*")]:
        assert access(path) == (SERVICE_USER[0], 0o700 if path.is_dir() else 0o600)
    assert access(unit.config) == (os.getuid(), 0o644)
    for path in (unit.etc, unit.etc.parent, unit.store.parent):
        assert access(path) == (os.getuid(), 0o755)
    assert report.endswith("  systemctl enable --now ssppd@line4\n")
    assert not any(record["key"] in report for record in keys_of(folder).values())


def test_a_key_keeps_its_age_and_loses_a_sticks_open_mode(unit, master):
    key = master / "keys/Süd.key"
    write_format_1(key, 1e9)
    key.chmod(0o755)
    assert "Other users could read the keys" in unit.install(master)
    assert (unit.store / "keys/Süd.key").stat().st_mtime == 1e9


def test_rotated_keys_stay_unless_told(unit, master):
    unit.install(master)
    rotated = rotate(unit.store / "keys/Süd.key", "rotation")
    provision(master.parent, "--keep-keys", sites=SITES + "Mill,50,\n")
    report = unit.install(master)
    assert keys_of(unit.etc) == keys_of(master) | {"Süd": rotated}
    assert "were kept (1): keys/Süd.key\n" in report
    assert "  ssppctl reload --line line4\n" in report
    assert "Keys replaced (1): keys/Süd.key\n" in unit.install(master, "--replace-keys")
    assert keys_of(unit.etc) == keys_of(master)
    assert rotated["key"] in (unit.store / "keys/Süd.key.previous").read_text()


def test_a_folder_does_not_bring_back_a_replacement_that_was_called_off(unit, master):
    unit.install(master)
    before = keys_of(unit.etc)
    key = master / "keys/Süd.key"
    spare = f'next_key = "{bytes(range(32)).hex()}"\nnext_for = "replacement"\n'
    key.write_text(key.read_text() + spare)
    unit.install(master)
    assert keys_of(unit.etc) == before


def test_rotated_keys_outlive_a_new_root(unit, master):
    unit.install(master)
    rotated = rotate(unit.store / "keys/Süd.key")
    shutil.rmtree(unit.etc)
    unit.install(master)
    assert keys_of(unit.etc)["Süd"] == rotated


def test_a_spoilt_installed_key_is_replaced_only_when_told(unit, master):
    unit.install(master)
    (unit.store / "keys/Süd.key").write_text("format = 1")
    assert "cannot keep" in unit.refusal(master)
    unit.install(master, "--replace-keys")
    assert keys_of(unit.etc) == keys_of(master)


def test_ports_are_set_once_and_stay(unit, master):
    assert "plaintext port is not set yet" in unit.install(master)
    unit.install(master, *PORTS)
    assert "The ciphertext port stays /dev/ttyAMA2." in unit.install(master)
    assert read(unit.config)["plaintext"]["port"] == "/dev/ttyAMA1"
    assert "both ports" in unit.refusal(master, "--plaintext-port", "/dev/ttyAMA2")
    assert "not a full path" in unit.refusal(master, "--plaintext-port", "ttyS0", status=2)


def test_a_config_is_installed_as_it_was_saved(unit, master):
    config = master / "ssppd.toml"
    saved = "\ufeff" + config.read_text().replace("\n", "\r\n").replace("dnp3", "DNP3")
    saved = saved.replace('PLAINTEXT-PORT"', 'PLAINTEXT-PORT" # Top socket')
    saved = saved.replace("baud = ", "baud\xa0= ")
    config.write_bytes(saved.encode())
    unit.install(master, *PORTS[:2])
    placeholder = "/dev/serial/by-id/YOUR-PLAINTEXT-PORT"
    assert unit.config.read_bytes().decode() == saved.replace(placeholder, PORTS[1])


def test_edits_made_at_the_unit_are_saved(unit, master):
    unit.install(master)
    edited = unit.config.read_text() + "# Ask Ana before changing this.\n"
    unit.config.write_text(edited)
    assert "ssppd.toml.previous" in unit.install(master)
    unit.install(master)
    assert (unit.etc / "ssppd.toml.previous").read_text() == edited


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("baud = 9600", "baud = 96", "plaintext.baud"),
        ("keys/Süd.key", "keys/gone.key", "No such file"),
        ("keys/Süd.key", "../Süd/link.key", "not in the config's folder"),
        ("/dev/serial/by-id/YOUR-PLAINTEXT-PORT", "pty", "plaintext.port is a relative path"),
    ],
)
def test_a_bad_folder_makes_nothing(unit, master, old, new, words):
    config = master / "ssppd.toml"
    config.write_text(config.read_text().replace(old, new, 1))
    assert words in unit.refusal(master)
    assert [path.name for path in unit.root.rglob("*")] == ["etc", "passwd"]


def test_wrong_arguments_are_named(unit, master):
    assert "one unit's folder" in unit.refusal(master.parent)
    for name in ("../x", "a b", ""):
        command = "install", master, "--line", name, "--root", unit.root
        assert "cannot name a service" in refusal(unit.root, *command, status=2)
    (unit.root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    assert "has no user sspp" in unit.refusal(master)


def test_another_units_folder_is_refused(unit, master):
    unit.install(master.parent / "Süd")
    other = master.parent / "North Pump"
    assert "as field unit 7, and the folder is for field unit 12" in unit.refusal(other)
    assert "is for master unit 1" in unit.refusal(master)
    unit.install(other, "--replace-keys")
    assert keys_of(unit.etc) == keys_of(other)


def test_an_old_folder_does_not_cut_off_a_site_or_make_it_clear(unit, master, tmp_path):
    unit.install(master)
    unit.site("add", "Mill", "--scada-addresses", "50", "--out", tmp_path / "Mill")
    assert "cut off installed sites (1): Mill" in unit.refusal(master)
    assert "no longer has (1): Mill" in unit.install(master, "--replace-keys")
    unit.site("add", "Weir", "--out", tmp_path / "Weir")
    assert "SCADA address 40 a clear drop" in unit.refusal(master, "--replace-keys")


def test_an_old_folder_does_not_undo_a_revocation(unit, master, tmp_path):
    unit.install(master)
    unit.site("revoke", "North Pump")
    exposed = provision(tmp_path / "exposed", sites=SITES.replace("10,", "10,clear")) / "master"
    current = provision(tmp_path / "current", sites=SITES.replace("North Pump,10,\n", ""))
    for _ in range(2):
        assert "North Pump, which was revoked" in unit.refusal(master, "--replace-keys")
        assert "SCADA address 10 a clear drop" in unit.refusal(exposed, "--replace-keys")
        unit.install(current / "master")
    assert unit.config.read_text().count("# revoked") == 1


def test_changes_made_in_the_folder_reach_the_unit(unit, master, tmp_path):
    def site(*arguments):
        ssppctl("site", *arguments, "--config", master / "ssppd.toml")

    unit.install(master)
    site("replace", "Süd", "--out", tmp_path / "spare")
    site("revoke", "North Pump")
    assert "were kept (1): keys/Süd.key" in unit.install(master)
    unit.install(master, "--replace-keys")
    assert contents(unit.store) == {"keys/Süd.key": (master / "keys/Süd.key").read_bytes()}

    site("revoke", "Süd")
    site("add", "Süd", "--scada-addresses", "5", "--out", tmp_path / "new")
    assert "the key of Süd is revoked in the folder" in unit.refusal(master)
    unit.site("revoke", "Süd")
    # As if that had been cut short.
    rotate(unit.store / "keys/Süd.key")
    unit.install(master)
    assert keys_of(unit.etc) == keys_of(master)


def test_an_absolute_link_in_an_image_stays_in_the_image(unit, master, tmp_path):
    (unit.root / "var").symlink_to(tmp_path / "data")
    ssppctl(*unit.command(master))
    assert not (tmp_path / "data").exists()
    inside = unit.root / tmp_path.relative_to("/") / "data/lib/sspp/line4/keys"
    assert contents(inside) == contents(master / "keys")


@pytest.mark.parametrize("fault", FAULTS)
def test_moving_a_running_lines_keys_never_loses_one(unit, master, fault):
    shutil.copytree(master, unit.etc)
    rotate(unit.etc / "keys/Süd.key", "rotation")
    keys = keys_of(unit.etc)
    provision(master.parent, "--keep-keys", sites=SITES + "Mill,50,\n")
    wanted = keys_of(master) | keys
    for _ in interrupted(unit.root, unit.command(master), fault):
        assert keys_of(unit.etc) in (keys, wanted)
        ssppctl(*unit.command(master))
        assert keys_of(unit.etc) == wanted
        assert (unit.etc / "keys/Süd.key").resolve() == unit.store / "keys/Süd.key"


def test_a_line_that_was_laid_out_by_hand_is_installed_where_it_lies(unit, tmp_path):
    shutil.copytree(pair(tmp_path / "link") / "field", unit.etc)
    keys = keys_of(unit.etc)
    assert "still holds secret keys" not in unit.install(unit.etc)
    assert (unit.etc / "link.key").is_symlink()
    assert keys_of(unit.etc) == keys
