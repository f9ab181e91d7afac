"""`ssppctl backup` and `restore`, with no daemon."""

import fcntl
import io
import os
import pty
import shutil
import subprocess
import tarfile
import termios
import tomllib

import pytest
from backups import AgeKey, unit_files, unpack
from operating import edit

from sspp_rig import binaries
from sspp_rig.errors import wait_until
from sspp_rig.link import provision

PASSPHRASE = "Größe #4 of the weir"


class Bench:
    def __init__(self, folder, run):
        provision(folder, ("dnp3", "compact", 9600), (1, 2, 3))
        self.folder, self.run = folder, run
        self.master, self.file, self.out = folder / "master", folder / "b.age", folder / "out"
        self.config, self.key = self.master / "ssppd.toml", AgeKey(folder / "identity")

    def ctl(self, *arguments):
        return self.run("ssppctl", *arguments, stdin=subprocess.DEVNULL)

    def must(self, *arguments):
        result = self.ctl(*arguments)
        assert result.returncode == 0, result.stderr

    def passphrase(self, octets):
        (path := self.folder / "passphrase").write_bytes(octets)
        return "--passphrase-file", path

    def backup(self, *flags):
        flags = flags or ("--recipient", self.key.public)
        return self.ctl("backup", "--config", self.config, "--out", self.file, *flags)

    def restore(self, *flags):
        flags = flags or ("--identity", self.key.path)
        return self.ctl("restore", self.file, "--out", self.out, *flags)

    def round_trip(self):
        for result in (self.backup(), self.restore()):
            assert result.returncode == 0, result.stderr
        self.must("check", "--config", self.out / "ssppd.toml")
        return unit_files(self.out)

    def assert_refused(self, words, *flags):
        result = self.restore(*flags)
        assert (result.returncode, words in result.stderr) == (1, True), result.stderr
        assert not self.out.exists()


@pytest.fixture
def bench(tmp_path, run):
    return Bench(tmp_path, run)


def at_terminal(command, *answers):
    """Types each answer once the echo is off. Returns the exit status, and the screen."""
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    screen = bytearray()

    def has_asked(count):
        screen.extend(terminal.read() or b"")
        return screen.count(b": ") >= count and not termios.tcgetattr(theirs)[3] & termios.ECHO

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with (
        os.fdopen(ours, "r+b", buffering=0) as terminal,
        os.fdopen(theirs),
        binaries.running(["setsid", "--ctty", *command], **streams) as process,
    ):
        for count, answer in enumerate(answers, 1):
            wait_until(lambda count=count: has_asked(count), "a prompt")
            terminal.write(f"{answer}\r".encode())
        return process.wait(30), (screen + (terminal.read() or b"")).decode()


def test_a_passphrase_works_typed_or_however_it_was_saved_and_with_age(bench):
    command = [binaries.find("ssppctl"), "backup", "--config", bench.config, "--out", bench.file]
    status, screen = at_terminal(command, PASSPHRASE, PASSPHRASE + "s")
    assert (status, "differ" in screen, bench.file.exists()) == (1, True, False)
    status, screen = at_terminal(command, PASSPHRASE, PASSPHRASE)
    assert (status, "weir" in screen) == (0, False)

    archive = bench.folder / "b.tar"
    assert at_terminal(["age", "-d", "-o", archive, bench.file], PASSPHRASE)[0] == 0
    assert unpack(archive.read_bytes()) == unit_files(bench.master)
    bench.assert_refused("wrong passphrase", *bench.passphrase(b"another"))
    bench.assert_refused("leave out --identity")
    bench.assert_refused("no terminal", "--force")
    for encoding in ("utf-8-sig", "utf-16"):
        saved = bench.passphrase(f"{PASSPHRASE}\r\n\r\n".encode(encoding))
        assert bench.restore(*saved, "--force").returncode == 0
    assert unit_files(bench.out) == unit_files(bench.master)

    shutil.rmtree(bench.out)
    edit_octets(bench.file, b" 18\n", b" 30\n")
    bench.assert_refused("work factor is 30", *saved)


def edit_octets(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (b"\xef\xbb\xbf\r\n", "is empty"),
        (b"one\ntwo\n", "several lines"),
        (b"secret \r\n", "ends with a space"),
        ("Größe".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_doubtful_passphrase_is_refused(bench, saved, words):
    assert words in bench.backup(*bench.passphrase(saved)).stderr
    assert not bench.file.exists()


def test_pending_and_prepared_keys_survive_and_are_private(bench):
    at_master = ("--config", bench.config, "--out")
    bench.must("site", "replace", "s1", *at_master, bench.folder / "spare")
    prepare = ("Écluse", "--scada-addresses", "9", "--prepare")
    bench.must("site", "add", *prepare, *at_master, bench.folder / "new")
    os.utime(bench.master / "keys/s2.key", (5e8, 5e8))
    restored = bench.round_trip()
    assert restored == unit_files(bench.master) == bench.key.open(bench.file)
    assert b"next_key" in restored["keys/s1.key"]
    assert "keys/Écluse.prepared" in restored
    # That dates a key file of format 1.
    assert (bench.out / "keys/s2.key").stat().st_mtime == 5e8
    written = [bench.file, *(bench.out / "keys").iterdir()]
    assert {path.stat().st_mode & 0o777 for path in written} == {0o600}
    assert len([path for path in bench.out.rglob("*") if path.is_file()]) == len(restored)

    (root := bench.folder / "image").joinpath("etc").mkdir(parents=True)
    (root / "etc/passwd").write_text(f"sspp:x:{os.getuid()}:{os.getgid()}::/:/bin/false\n")
    bench.must("install", bench.out, "--line", "north", "--root", root)
    shutil.rmtree(bench.out)
    bench.config = root / "etc/sspp/north/ssppd.toml"
    assert bench.round_trip() == restored


def test_keys_from_elsewhere_come_back_inside_the_folder(bench):
    keys = [(bench.master / f"keys/s{site}.key").read_bytes() for site in (1, 2, 3)]
    for site, path in ((1, "../one/s3.key"), (2, bench.folder / "two/s3.key")):
        (bench.master / path).parent.mkdir()
        (bench.master / f"keys/s{site}.key").rename(bench.master / path)
        edit(bench.config, f"keys/s{site}.key", str(path))
    restored = bench.round_trip()
    peers = tomllib.loads(restored["ssppd.toml"].decode())["peer"]
    assert [restored[peer["key_file"]] for peer in peers] == keys


def test_a_field_unit_is_backed_up_too(bench):
    bench.config = bench.folder / "s2/ssppd.toml"
    assert bench.round_trip() == unit_files(bench.config.parent)
    bench.key.configure(bench.config, bench.file)
    assert "only a master unit" in bench.ctl("check", "--config", bench.config).stderr


def test_restore_replaces_nothing_without_force_and_follows_no_link(bench):
    original = bench.round_trip()
    (bench.out / "keys/s1.key").unlink()
    (bench.out / "keys/s2.key").write_text("newer")
    changed = unit_files(bench.out)
    assert "--force" in bench.restore().stderr
    assert unit_files(bench.out) == changed
    forced = ("--identity", bench.key.path, "--force")
    assert bench.restore(*forced).returncode == 0
    assert unit_files(bench.out) == original
    (bench.out / "keys").rename(elsewhere := bench.folder / "elsewhere")
    (bench.out / "keys").symlink_to(elsewhere)
    assert "symbolic link" in bench.restore(*forced).stderr


def test_backup_costs_no_other_file(bench):
    own_file, previous = bench.file, bench.folder / "b.age.previous-1"
    (link := bench.folder / "link").symlink_to(bench.config)
    before = unit_files(bench.master)
    for path in (bench.config, bench.master / "keys/s1.key", bench.master, link):
        bench.file = path
        assert "is not a backup" in bench.backup().stderr
    assert unit_files(bench.master) == before

    bench.file = own_file
    own_file.write_bytes(other := bench.key.encrypt(b"somebody's letter"))
    for _ in ("another's", "our own"):
        assert bench.backup().returncode == 0
        assert previous.read_bytes() == other

    good = own_file.read_bytes()
    (bench.master / "keys/s2.key").write_text("")
    assert "s2.key is empty" in bench.backup().stderr
    assert own_file.read_bytes() == good


def test_backup_waits_for_a_change_that_is_under_way(bench, stack):
    stack.callback(os.close, lock := os.open(bench.master, os.O_RDONLY))
    fcntl.flock(lock, fcntl.LOCK_EX)
    (key := bench.master / "keys/s1.key").rename(aside := bench.folder / "aside")
    flags = ("--config", bench.config, "--out", bench.file, "--recipient", bench.key.public)
    with binaries.running([binaries.find("ssppctl"), "backup", *flags]) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        aside.rename(key)
        fcntl.flock(lock, fcntl.LOCK_UN)
        assert process.wait(30) == 0


def test_a_secret_key_given_as_a_recipient_is_not_repeated(bench):
    bench.key.public = bench.key.path.read_text().split()[-1]
    errors = [bench.backup().stderr]
    bench.key.configure(bench.config, bench.file)
    errors.append(bench.ctl("check", "--config", bench.config).stderr)
    for error in errors:
        assert "is a secret key" in error
        assert bench.key.public[-20:] not in error


def test_a_damaged_file_or_a_wrong_key_writes_nothing(bench):
    bench.backup()
    whole = bench.file.read_bytes()
    bench.assert_refused("wrong secret key", "--identity", AgeKey(bench.folder / "other").path)
    bench.assert_refused("give --identity", *bench.passphrase(b"words"))
    payload_at = whole.index(b"\n--- ") + 49
    for length in (0, 10, 60, payload_at, payload_at + 16, len(whole) - 1):
        bench.file.write_bytes(whole[:length])
        bench.assert_refused("cut short")
    many_recipients = whole.replace(b"\n", b"\n" + b"-> other\n\n" * 100_000, 1)
    for damaged in (whole[:-40] + bytes(8) + whole[-32:], whole + b"\n", many_recipients):
        bench.file.write_bytes(damaged)
        bench.assert_refused("damaged")
    os.truncate(bench.file, 1 << 40)
    bench.assert_refused("too large")


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("../escaped", {}, "leads out"),
        ("{folder}/escaped", {}, "leads out"),
        ("keys/x.prepared", {"type": tarfile.SYMTYPE, "linkname": ".."}, "is a link"),
        ("keys/x.prepared", {"type": tarfile.LNKTYPE, "linkname": "ssppd.toml"}, "is a link"),
        ("keys/x.prepared", {"size": 1 << 50}, "too large"),
        ("keys/x.prepared", {}, "format: missing"),
        (".profile", {}, "not one of its keys"),
        ("./ssppd.toml", {}, "twice"),
    ],
)
def test_an_archive_with_more_than_a_unit_is_refused(bench, name, changes, words):
    extra = tarfile.TarInfo(name.format(folder=bench.folder))
    for field, value in changes.items():
        setattr(extra, field, value)
    with tarfile.open(
        fileobj=(archive := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT
    ) as tar:
        tar.add(bench.master, ".")
        archive.write(extra.tobuf(tarfile.GNU_FORMAT))
    bench.file.write_bytes(bench.key.encrypt(archive.getvalue()))
    bench.assert_refused(words)
    assert not (bench.folder / "escaped").exists()


def test_an_archive_made_by_hand_is_restored_if_it_has_its_keys(bench):
    def make():
        archive = subprocess.check_output(["tar", "-c", "-C", bench.master, "."])
        bench.file.write_bytes(bench.key.encrypt(archive))

    edit(bench.config, "keys/s1.key", "../s1/link.key")
    make()
    bench.assert_refused('it lacks "../s1/link.key"')
    edit(bench.config, "../s1/link.key", "keys/s1.key")
    make()
    assert bench.restore().returncode == 0
    assert unit_files(bench.out) == unit_files(bench.master)
