"""Configs, key files and ports, as `ssppctl check` and `ssppd` judge them."""

import os
import re
import tomllib

import pytest
from operating import edit
from units import rotate


@pytest.fixture
def refusal(run, config):
    """The one message with which both programs refuse the config."""

    def refusal(path=config):
        check = run("ssppctl", "check", "--config", path)
        daemon = run("ssppd", "--config", path)
        assert (check.returncode, daemon.returncode) == (1, 1)
        message = daemon.stderr.removeprefix("ssppd: ")
        assert check.stderr.removeprefix("ssppctl: ") == message
        assert len(message.splitlines()) == 1
        assert ". Fix: " in message
        return message

    return refusal


@pytest.mark.parametrize(
    ("old", "new", "setting", "words"),
    [
        ("format = 1", "format = 2", "format", "only format 1"),
        ('suite = "1"', 'siute = "1"', "siute", "unknown setting. Fix: write suite;"),
        ('suite = "1"', 'suite = "tiny"', "suite", "1, 2, 3, 3-unkeyed"),
        ('suite = "1"', 'suite = "3-unkeyed"', "suite", "danger_allow_unkeyed = true"),
        ('suite = "1"', 'suite = ["1"]', "suite", "one value"),
        ('protocol = "dnp3"', "protocol = dnp3", "protocol", "double quotes"),
        ('protocol = "dnp3"', 'protocol = "\\u001b[2J\\n"', "protocol", "\\u{1b}[2J"),
        ('role = "master"', 'role = "master."', "role", "master, field"),
        ('role = "master"', 'role = "\uff4daster"', "role", "master, field"),
        ("address = 1", "address = 65535", "address", "1 to 65534"),
        ("address = 2", "address = 1", "peer.address", "own address"),
        ("baud = 9600", "baud = 299", "plaintext.baud", "300 to 115200"),
        ("baud = 9600", "baud = 9600.5", "plaintext.baud", "whole number"),
        ("baud = 9600", "baud = 99999999999999999999", "plaintext.baud", "300 to 115200"),
        ('framing = "8N1"', 'framing = "7E1"', "plaintext.framing", "7-bit"),
        ('framing = "8N1"', 'parity = "even"', "plaintext.parity", "port, baud, framing"),
        ('framing = "8N1"', "baud = 1200", "baud", "duplicate"),
        ('framing = "8N1"', "rts_inverted = true", "plaintext.rts_inverted", "without keying"),
        ('delivery = "steady"', 'delivery = "fast"', "ciphertext.delivery", "steady, batched"),
        ("baud = 9600", "baud = [9600]", "plaintext.baud", "one value"),
        ("[plaintext]", "[[plaintext]]", "plaintext", "expected a [plaintext] section"),
        ('suite = "1"', "session = 600", "session", "expected a [session] section"),
        ('suite = "1"', "alarms = [1, 2]", "alarms", "found a list"),
        ("[[peer]]", "[peer]", "peer", "[[peer]]"),
        ('key_file = "link.key"', 'key_file = "gone.key"', "peer.key_file", "No such file"),
        ('key_file = "link.key"', 'key_file = ""', "peer.key_file", "empty"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(config, refusal, old, new, setting, words):
    line = edit(config, old, new)
    message = refusal()
    assert message.startswith(f"{config}:{line}: {setting}: ")
    assert words in message


@pytest.mark.parametrize(
    ("removed", "setting"),
    [("format = 1", "format"), ('role = "master"', "role"), ("baud = 9600", "plaintext.baud")],
)
def test_a_missing_setting_is_named_with_an_example(config, refusal, removed, setting):
    edit(config, removed, "")
    assert f": {setting}: missing. Fix: add `{removed}`" in refusal()


@pytest.mark.parametrize(
    ("added", "words"),
    [
        ("[session]\nlifetime_s = 5", "session.lifetime_s: "),
        ("[session]\nlifetime_s = 20", "session.lifetime_s: too short to rekey"),
        ("[session]\nmax_delay_ms = 0", "session.max_delay_ms: "),
        ("[sesion]", "sesion: unknown setting"),
        ('[[peer]]\naddress = 3\nkey_file = "link.key"', "exactly one [[peer]]"),
    ],
)
def test_a_bad_section_is_named(config, refusal, added, words):
    config.write_text(config.read_text().replace("9600", "1200") + added)
    assert words in refusal()


@pytest.mark.parametrize(
    ("protocol", "section", "added", "words"),
    [
        ("iec101", "iec101", "link_address_bytes = 3", "link_address_bytes: "),
        ("iec101", "transparent", "delimiter = 13", "only for transparent mode"),
        ("iec101", "plaintext", 'flow_control = "rts-cts"', "only for transparent mode"),
        ("iec101", "ciphertext", 'topology = "mixed"', "could take ciphertext for a frame"),
        ("iec101", "modbus", "hold_off_ms = 100", "modbus: this is only for Modbus"),
        ("dnp3", "iec101", "link_address_bytes = 1", "only for the protocol iec101"),
        ("transparent", "iec101", "link_address_bytes = 1", "only for the protocol iec101"),
        ("transparent", "transparent", "delimiter = 256", "0 to 255"),
        ("transparent", "transparent", 'delimiter = "\\r"', "like 13 or 0x0D"),
        ("transparent", "plaintext", 'flow_control = "xon"', "none, rts-cts"),
        ("transparent", "plaintext", 'flow_control = "rts-cts"\nkeying = "rts"', "RTS cannot both"),
        ("transparent", "ciphertext", 'topology = "multi-drop"', "no address to route by"),
        ("transparent", "modbus", 'ascii_ends = "!"', "modbus: this is only for Modbus"),
    ],
)
def test_a_setting_that_its_protocol_cannot_have(config, refusal, protocol, section, added, words):
    edit(config, '"dnp3"', f'"{protocol}"')
    if f"[{section}]" not in (text := config.read_text()):
        config.write_text(f"{text}[{section}]\n")
    edit(config, f"[{section}]", f"[{section}]\n{added}")
    message = refusal()
    assert f": {section}" in message
    assert words in message


@pytest.mark.parametrize("character", ["\u202e", "\u2067", "\u2028"])
def test_a_name_that_would_disturb_the_screen_is_refused(config, refusal, character):
    config.write_text(config.read_text() + f'site = "Pump{character}7"\n')
    message = refusal()
    assert f"is not a name: it contains \\u{{{ord(character):x}}}" in message
    assert character not in message


def test_names_that_people_type_or_paste_are_kept(run, config):
    text = config.read_text()
    for name in [
        "Pump 7/8: A?",
        "پمپ\u200cخ",
        "משאבה\u200f 7",
        "泵\u3000站",
        "Weir\u200b",
        "x" * 255,
    ]:
        config.write_text(text + f'site = "{name}"\n')
        assert run("ssppctl", "check", "--config", config).returncode == 0, name


def test_what_is_no_config_is_refused_quickly(config, refusal, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "huge").write_bytes(b"#" * 2_000_000)
    (tmp_path / "deep").write_text("a = " + "[" * 500_000)
    (tmp_path / "utf16").write_text(config.read_text(), encoding="utf-16")
    for name, words in {
        "absent": "No such file",
        "master": "not a regular file",
        "fifo": "not a regular file",
        "huge": "2000000 bytes, which is over the limit of 1 MiB. Fix: shorten it",
        "deep": "not valid TOML",
        "utf16": "save it as UTF-8",
    }.items():
        assert words in refusal(tmp_path / name)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " \t\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" = ", "\u00a0=\u00a0"),
        lambda text: text.rstrip(),
        lambda text: text.replace('"dnp3"', "' DNP3 '").replace("8N1", "8-n-1"),
        lambda text: text.replace('"1"', "1").replace("9600", '"9600"'),
        lambda text: re.sub(r'"[\w:-]+"', lambda value: value[0].upper(), text),
        lambda text: text.replace("\n", "\n\n\t"),
    ],
    ids=["bom", "crlf", "cr", "nbsp", "no-last-newline", "case", "quotes", "capitals", "indents"],
)
@pytest.mark.parametrize("is_rotated", [False, True])
def test_files_as_people_save_them_mean_the_same(run, config, resave, is_rotated):
    if is_rotated:
        rotate(config.with_name("link.key"), "replacement")
    clean = run("ssppctl", "check", "--config", config)
    for path in (config, config.with_name("link.key")):
        path.write_bytes(resave(path.read_text()).encode())
    resaved = run("ssppctl", "check", "--config", config)
    assert (resaved.returncode, resaved.stdout) == (0, clean.stdout)


@pytest.mark.parametrize("mode", [0o640, 0o604, 0o620])
def test_a_key_file_open_to_others_is_refused(config, refusal, mode):
    key_file = config.with_name("link.key")
    key_file.chmod(mode)
    assert f"chmod 600 {key_file}" in refusal()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{key}",
        "{key} = {key}",
        'format = 1\n{key} = "1"',
        "format = 1\nkey = {key}",
        'format = 1\nkey = "{key}',
        'format = 1\nkey = "{key}0"',
        'format = 1\nkey = "{key:.63}g"',
        'format = "{key}"',
        f'format = 1\nkey = "{"00" * 32}"',
    ],
)
def test_a_bad_key_file_is_named_and_never_quoted(config, refusal, text):
    key_file = config.with_name("link.key")
    key = tomllib.loads(key_file.read_text())["key"]
    key_file.write_text(text.format(key=key))
    message = refusal()
    assert str(key_file) in message
    assert not any(key[at : at + 8] in message for at in range(56))


def test_a_key_file_that_a_crash_left_empty_is_refused(config, refusal):
    config.with_name("link.key").write_bytes(b"")
    assert "link.key is empty" in refusal()


def test_an_absent_port_is_a_warning_to_check_and_an_error_to_the_daemon(run, config):
    check = run("ssppctl", "check", "--config", config)
    assert check.returncode == 0
    assert check.stderr.count("warning: ") == 2
    daemon = run("ssppd", "--config", config)
    assert daemon.returncode == 1
    assert daemon.stderr.removeprefix("ssppd: ") in check.stderr
    assert "plaintext.port: cannot open" in daemon.stderr


def use_ports(config, plaintext, ciphertext):
    edit(config, "/dev/serial/by-id/YOUR-PLAINTEXT-PORT", str(plaintext))
    edit(config, "/dev/serial/by-id/YOUR-CIPHERTEXT-PORT", str(ciphertext))


def test_a_busy_port_is_a_warning_to_check_and_an_error_to_the_daemon(run, new_link):
    unit = new_link(start=False).master_unit
    use_ports(unit.config, *unit.ports)
    assert run("ssppctl", "check", "--config", unit.config).stderr == ""
    unit.start()
    check = run("ssppctl", "check", "--config", unit.config)
    assert (check.returncode, check.stderr.count("in use")) == (0, 2)
    assert "ssppd is running with this config" in check.stderr
    second = run("ssppd", "--config", unit.config)
    assert second.returncode == 1
    assert f"{unit.ports[0]} is in use" in second.stderr


def test_one_port_under_two_names_is_refused(config, refusal, cable):
    config.with_name("alias").symlink_to(cable.a)
    use_ports(config, cable.a, "alias")
    assert "alias is the plaintext port too" in refusal()


@pytest.mark.parametrize(
    ("setting", "beside"),
    [
        ('keying = "kernel"', ""),
        ("carrier_sense = true", 'duplex = "half"'),
        ('dial_up = "dcd"', ""),
    ],
)
def test_what_needs_modem_lines_is_refused_on_a_pty(config, refusal, cable, setting, beside):
    use_ports(config, cable.a, cable.b)
    edit(config, "[ciphertext]", f"[ciphertext]\n{setting}\n{beside}")
    assert f"{cable.b} is a pseudo-terminal, which has no modem lines for `{setting}`" in refusal()


def test_a_file_is_no_port(config, refusal, cable):
    use_ports(config, cable.a, "link.key")
    assert "link.key is not a serial port" in refusal()


def test_a_device_that_is_no_uart_is_refused_by_name(run, config, cable):
    ports = ["--plaintext-port", cable.a, "--ciphertext-port", "/dev/null"]
    result = run("ssppd", "--config", config, *ports)
    assert result.returncode == 1
    assert "--ciphertext-port: /dev/null is not a serial port" in result.stderr


def test_a_pause_that_outlasts_the_delay_limit_is_refused(config, refusal):
    edit(config, 'framing = "8N1"', "frame_pause_ms = 1000")
    config.write_text(config.read_text() + "[session]\nmax_delay_ms = 1000\n")
    assert "session.max_delay_ms: this is shorter than the time" in refusal()


def test_an_unreadable_file_is_named_once_with_its_own_remedy(config, refusal, tmp_path):
    (tmp_path / "huge").write_bytes(b"#" * 2_000_000)
    for name in ("huge", "absent", "master"):
        assert refusal(tmp_path / name).count(str(tmp_path)) == 1
    config.with_name("link.key").unlink()
    os.mkfifo(config.with_name("link.key"))
    assert "link.key is not a regular file. Fix: copy the file from the other unit" in refusal()


@pytest.mark.parametrize(
    ("protocol", "lifetime_s"), [("dnp3", 42), ("modbus-rtu", 103), ("modbus-ascii", 189)]
)
def test_the_shortest_lifetime_of_the_last_release_is_taken(run, config, protocol, lifetime_s):
    text = config.read_text().replace("9600", "1200").replace("dnp3", protocol)
    config.write_text(f"{text}[session]\nlifetime_s = {lifetime_s}\n")
    assert run("ssppctl", "check", "--config", config).returncode == 0


def test_a_peer_with_no_address_is_not_given_our_own(config, refusal):
    edit(config, "address = 2", "")
    assert "like `address = 2`, under [[peer]]." in refusal()
