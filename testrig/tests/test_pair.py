"""`ssppctl pair`."""

import re
import shutil
import stat
from unittest.mock import ANY

import pytest
from units import attempt, contents, read, refusal, ssppctl

IEC_101 = ["--protocol", "iec101", "--baud", "9600"]
TRANSPARENT = ["--protocol", "transparent", "--baud", "9600"]
LINK = ["--protocol", "dnp3", "--baud", "9600"]


def test_both_units_get_a_config_and_the_same_private_key(tmp_path):
    ssppctl("pair", *LINK, "--out", tmp_path, umask=0)
    modes = {name: stat.S_IMODE((tmp_path / name).stat().st_mode) for name in contents(tmp_path)}
    assert modes == {
        "master/ssppd.toml": 0o644,
        "master/link.key": 0o600,
        "field/ssppd.toml": 0o644,
        "field/link.key": 0o600,
    }
    master_key, field_key = (tmp_path / role / "link.key" for role in ("master", "field"))
    assert master_key.read_bytes() == field_key.read_bytes()


def test_a_new_pair_is_compact_and_a_config_with_no_suite_is_1(tmp_path):
    ssppctl("pair", *LINK, "--out", tmp_path)
    for config in tmp_path.glob("*/ssppd.toml"):
        assert "suite compact," in ssppctl("check", "--config", config)
    config.write_text(config.read_text().replace('suite = "compact"', ""))
    assert "suite 1," in ssppctl("check", "--config", config)


def test_the_key_is_new_each_time_and_never_printed(tmp_path):
    keys = set()
    for name in "ab":
        result = attempt("pair", *LINK, "--out", tmp_path / name)
        key = read(tmp_path / name / "field/link.key")["key"]
        assert key not in result.stdout + result.stderr
        keys.add(key)
    assert len(keys) == 2


@pytest.mark.parametrize("kept", ["master/link.key", "field/link.key", "field/ssppd.toml"])
def test_nothing_is_written_if_any_file_exists_unless_forced(tmp_path, kept):
    (tmp_path / kept).parent.mkdir()
    (tmp_path / kept).write_text("precious")
    message = refusal(tmp_path, "pair", *LINK, "--out", tmp_path)
    assert kept in message
    assert "--force" in message

    ssppctl("pair", *LINK, "--out", tmp_path, "--force")
    assert len(contents(tmp_path)) == 4
    assert stat.S_IMODE((tmp_path / "field/link.key").stat().st_mode) == 0o600


def test_a_failure_at_one_unit_leaves_the_other_as_it_was(config, tmp_path):
    shutil.rmtree(tmp_path / "field")
    (tmp_path / "field").write_text("not a folder")
    refusal(tmp_path, "pair", *LINK, "--out", tmp_path, "--force")


def test_the_flags_reach_the_config_and_the_folder_can_be_moved(tmp_path):
    odd_port = 'ports/"x"\\ $(y)\n'
    flags = [
        *("--protocol", "Modbus-RTU", "--suite", "2", "--baud", "1200", "--broadcast", "off"),
        *("--plaintext-baud", "19200", "--plaintext-framing", "8e1", "--delivery", "batched"),
        *("--plaintext-port", odd_port),
    ]
    ssppctl("pair", *flags, "--out", tmp_path)
    moved = (tmp_path / "field").rename(tmp_path / "else where") / "ssppd.toml"
    checked = ssppctl("check", "--config", moved, cwd="/")
    summary = "field unit 2, peer 1, modbus-rtu, suite 2, plaintext 19200 8E1, ciphertext 1200 8N1"
    assert checked.strip().endswith(f"ok: {summary}")
    settings = read(moved)
    assert settings["plaintext"]["port"] == odd_port
    assert settings["ciphertext"]["delivery"] == "batched"


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", {}),
        ("--broadcast per-site", {}),
        ("--broadcast signed", {}),
        ("--dial-up result-codes", {"dial_up": "result-codes"}),
        (
            "--keying Kernel --echo --duplex half",
            {"keying": "kernel", "echo": True, "duplex": "half"},
        ),
        ("--duplex half --carrier-sense", {"duplex": "half", "carrier_sense": True}),
        (
            "--keying rts --rts-lead-ms 150 --rts-tail-ms 0 --cts-timeout-ms 500",
            {"keying": "rts", "rts_lead_ms": 150, "rts_tail_ms": 0, "cts_timeout_ms": 500},
        ),
    ],
)
def test_only_the_line_flags_that_are_given_are_written(tmp_path, flags, settings):
    ssppctl("pair", *LINK, *flags.split(), "--out", tmp_path)
    usual = {"port": ANY, "baud": 9600, "framing": "8N1", "delivery": "steady"}
    for config in (tmp_path / role / "ssppd.toml" for role in ("master", "field")):
        written = read(config)
        assert written["ciphertext"] == usual | settings
        assert "broadcast" not in written
        ssppctl("check", "--config", config)


def test_both_units_get_the_settings_of_transparent_mode(tmp_path):
    flags = "--delimiter 0x0D --flow-control rts-cts --frame-pause-ms 50 --plaintext-framing 7O1"
    ssppctl("pair", *TRANSPARENT, *flags.split(), "--out", tmp_path)
    port = {"baud": 9600, "framing": "7O1", "frame_pause_ms": 50, "flow_control": "rts-cts"}
    for config in (tmp_path / role / "ssppd.toml" for role in ("master", "field")):
        written = read(config)
        assert written["plaintext"] == port | {"port": ANY}
        assert written["transparent"] == {"delimiter": 13}
        ssppctl("check", "--config", config)


def test_modbus_ascii_may_have_a_7_bit_device_and_modbus_rtu_may_not(tmp_path):
    flags = ["--baud", "9600", "--plaintext-framing", "7-e-1", "--out", tmp_path]
    message = refusal(tmp_path, "pair", "--protocol", "modbus-rtu", *flags, status=2)
    assert "--plaintext-framing" in message
    ssppctl("pair", "--protocol", "modbus-ascii", *flags)
    config = tmp_path / "field/ssppd.toml"
    written = read(config)
    assert (written["plaintext"]["framing"], written["ciphertext"]["framing"]) == ("7E1", "8N1")
    ssppctl("check", "--config", config)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ([*LINK, "--suite", "3-unkeyed"], "--danger-allow-unkeyed"),
        ([*LINK, "--suite", "4"], "1, 2, 3, 3-unkeyed"),
        ([*LINK, "--plaintext-baud", "230400"], "300 to 115200"),
        ([*LINK, "--framing", "7E1"], "7-bit"),
        ([*LINK, "--plaintext-port", "/x", "--ciphertext-port", "/x"], "two different ports"),
        (["--protocol", "modbus-ascii", "--baud", "9600", "--framing", "7E1"], "7-bit"),
        ([*LINK, "--rts-lead-ms", "20"], "--rts-lead-ms: this setting has no effect"),
        ([*LINK, "--keying", "rts", "--rts-lead-ms", "1001"], "0 to 1000"),
        ([*LINK, "--keying", "kernel", "--rts-tail-ms", "101"], "--rts-tail-ms: "),
        ([*LINK, "--cts-timeout-ms", "100"], "--cts-timeout-ms: "),
        ([*LINK, "--carrier-sense"], "--carrier-sense: "),
        ([*LINK, "--dial-up", "dcd", "--duplex", "half"], "--dial-up: "),
        ([*LINK, "--dial-up", "dcd", "--framing", "8E1"], "--framing: "),
        (["--protocol", "df1", "--baud", "9600"], "dnp3, modbus-rtu"),
        ([*LINK, "--link-address-bytes", "2"], "--link-address-bytes: this is only for"),
        ([*LINK, "--delimiter", "13"], "--delimiter: this is only for transparent mode"),
        ([*LINK, "--flow-control", "rts-cts"], "--flow-control: this is only for transparent"),
        ([*IEC_101, "--link-address-bytes", "3"], "0 to 2"),
        ([*IEC_101, "--plaintext-framing", "7E1"], "--plaintext-framing: a 7-bit"),
        ([*IEC_101, "--master-timeout-ms", "500"], "is for Modbus"),
        ([*TRANSPARENT, "--delimiter", "CR"], "like 13 or 0x0D"),
        ([*TRANSPARENT, "--flow-control", "xon-xoff"], "none, rts-cts"),
        ([*TRANSPARENT, "--frame-pause-ms", "0"], "1 to 2000"),
        ([*TRANSPARENT, "--framing", "7E1"], "only the plaintext ports"),
        ([*TRANSPARENT, "--plaintext-framing", "7N1"], "7E1, 7O1"),
    ],
)
def test_bad_flags_are_named_and_write_nothing(tmp_path, flags, named):
    result = attempt("pair", *flags, "--out", tmp_path / "new")
    assert result.returncode != 0
    assert named in result.stderr
    assert not (tmp_path / "new").exists()


def test_an_echo_needs_half_duplex(tmp_path):
    assert re.search("--echo.*half", refusal(tmp_path, "pair", *LINK, "--echo", "--out", tmp_path))
