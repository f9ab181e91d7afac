"""TCP ports in `pair`, `check`, `tune` and `install`. Nothing here connects."""

import shutil
import socket
import subprocess

import pytest
from backups import AgeKey
from networks import new_address
from operating import ROOT
from units import attempt, image, refusal, ssppctl

LINK = ["--protocol", "dnp3", "--baud", 9600]
DANGER = "--danger-allow-remote"
SERVER = "rfc2217://192.0.2.7:4001"


def pair(folder, *flags):
    ssppctl("pair", *LINK, *flags, "--out", folder)
    return folder / "master"


@pytest.mark.parametrize(
    "port",
    ["tcp-listen://0.0.0.0:1", "tcp-listen://[::]:1", "tcp://[::ffff:192.0.2.7]:1", SERVER],
)
def test_plaintext_beyond_loopback_needs_the_danger_setting(tmp_path, port):
    command = ["pair", *LINK, "--plaintext-port", port, "--out", tmp_path]
    assert "danger_allow_remote" in refusal(tmp_path, *command, status=2)
    ssppctl(*command, DANGER)
    for unit in ("master", "field"):
        assert "danger_allow_remote = true" in (tmp_path / unit / "ssppd.toml").read_text()


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (["--keying=rts", "--ciphertext-port"], "keying"),
        (["--keying=kernel", "--ciphertext-port"], "keying"),
        (["--duplex=half", "--carrier-sense", "--ciphertext-port"], "carrier_sense"),
        (["--dial-up=result-codes", "--ciphertext-port"], "dial_up"),
        (["--flow-control=rts-cts", "--plaintext-port"], "flow_control"),
    ],
)
def test_what_needs_modem_lines_is_refused(tmp_path, flags, name):
    link = ["--protocol=transparent", "--baud=9600", *flags, "rfc2217://127.0.0.1:1"]
    result = attempt("pair", *link, "--out", tmp_path)
    assert result.returncode != 0
    assert f"no modem lines for `{name}`" in result.stderr


def test_one_server_under_two_names_is_refused(tmp_path):
    ports = ["--plaintext-port=tcp://localhost:1", "--ciphertext-port=rfc2217://127.0.0.1:1"]
    config = pair(tmp_path, *ports) / "ssppd.toml"
    assert "is the plaintext port too" in refusal(tmp_path, "check", "--config", config)


def test_check_warns_only_of_a_port_that_is_taken_and_connects_to_nothing(tmp_path):
    host = new_address()
    ports = [f"--plaintext-port=tcp-listen://{host}:4002", f"--ciphertext-port=tcp://{host}:4001"]
    config = pair(tmp_path, *ports) / "ssppd.toml"
    with socket.create_server((host, 4001)) as server:
        for command in ("check", "tune"):
            result = attempt(command, "--config", config)
            assert (result.returncode, result.stderr) == (0, "")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    with socket.create_server((host, 4002)):
        result = attempt("check", "--config", config)
    assert result.returncode == 0
    assert "cannot listen at" in result.stderr


def test_install_opens_only_what_a_line_needs_and_closes_it_again(tmp_path):
    root, folder = image(tmp_path / "root"), pair(tmp_path / "link")
    drop_in = root / "etc/systemd/system/ssppd@a.service.d/sspp-sandbox.conf"
    command = ["install", folder, "--line=a", "--root", root]

    def install(plaintext, ciphertext, *flags):
        ports = ["--plaintext-port", plaintext, "--ciphertext-port", ciphertext]
        return ssppctl(*command, *ports, *flags)

    assert "daemon-reload" in install("/dev/ttyS1", SERVER)
    assert "IPAddressAllow=192.0.2.7\n" in drop_in.read_text()
    install("tcp-listen://127.0.0.1:20000", SERVER)
    assert "IPAddressAllow=192.0.2.7 localhost\n" in drop_in.read_text()
    assert "CAP_" not in drop_in.read_text()

    remote = "tcp-listen://0.0.0.0:502"
    assert DANGER in refusal(root, *command, "--plaintext-port", remote)
    install(remote, "/dev/ttyS2", DANGER)
    text = drop_in.read_text()
    assert "IPAddressAllow=any\n" in text
    assert "AmbientCapabilities=CAP_NET_BIND_SERVICE" in text
    unit = drop_in.parent.with_suffix("")
    template = (ROOT / "systemd/ssppd@.service").read_text()
    unit.write_text(template.replace("/usr/local/bin/ssppd", shutil.which("true")))
    unit.write_text(unit.read_text().replace("/usr/local/bin/ssppctl", shutil.which("true")))
    verify = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit]
    assert subprocess.check_output(verify, stderr=subprocess.STDOUT) == b""

    # An update from a folder with no ports keeps the ports, and the consent.
    assert "daemon-reload" not in ssppctl(*command)
    assert drop_in.read_text() == text
    assert "try-restart" in install("/dev/ttyS1", "/dev/ttyS2")
    assert not drop_in.parent.exists()


def test_a_backup_added_at_the_unit_opens_its_disk_and_outlasts_the_next_install(tmp_path):
    root, folder = image(tmp_path / "root"), pair(tmp_path / "link")
    drop_in = root / "etc/systemd/system/ssppd@a.service.d/sspp-sandbox.conf"
    ssppctl("install", folder, "--line=a", "--root", root)
    assert not drop_in.exists()
    config = root / "etc/sspp/a/ssppd.toml"
    recipient = AgeKey(tmp_path / "identity").public
    backup = f'[backup]\nrecipients = "{recipient}"\nfile = "/media/stick/a.age"\n'
    config.write_text('redundancy = "primary"\n' + config.read_text() + backup)
    ssppctl("install", folder, "--line=a", "--root", root)
    assert backup in config.read_text()
    assert 'redundancy = "primary"' in config.read_text()
    assert drop_in.read_text().endswith("[Service]\nReadWritePaths=-/media\n")
