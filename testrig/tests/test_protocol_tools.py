"""What `ssppctl` makes and shows for IEC 101 and transparent mode."""

from contextlib import closing
from subprocess import PIPE

import pytest
import serial
from operating import command, ctl, problem, status
from units import keys_of, provision, read, refusal, ssppctl

from sspp_rig import binaries, frames
from sspp_rig.cable import Cable
from sspp_rig.daemon import Daemon
from sspp_rig.devices import cross
from sspp_rig.errors import PATIENCE_S, wait_until
from sspp_rig.link import make_pair

HEADER = "site,scada_addresses,mode\n"
PASSWORD = b"OTTER-tail\r"
# For link address 300. With one byte of address it would be a frame for 44.
COMMAND = bytes.fromhex("68 05 05 68 53 2c 01 2d 01 ae 16")
POLL = bytes.fromhex("10 5b 2c 01 88 16")


@pytest.mark.parametrize(
    ("flags", "row", "words"),
    [
        ("transparent", "A,1,", "transparent mode cannot be on a multi-drop line"),
        ("iec101 --link-address-bytes 0", "A,1,", "no link address cannot be on a multi-drop"),
        ("iec101", "A,1,\nB,2,clear", "row 3: IEC 101 cannot be on a mixed line"),
        ("iec101", "A,300,", "0 to 254, like 5, 10-12, or use link addresses of 2 bytes"),
        ("iec101", "A,250-255,", "255 is for broadcasts"),
        ("iec101 --link-address-bytes 2", "A,65535,", "65535 is for broadcasts"),
        ("iec101 --link-address-bytes 2", 'A,"1,200",', "could be one number"),
    ],
)
def test_a_site_list_that_the_protocol_cannot_have(tmp_path, flags, row, words):
    (sites := tmp_path / "sites.csv").write_text(HEADER + row)
    link = ["--protocol", *flags.split(), "--baud", 9600]
    assert words in refusal(tmp_path, "provision", sites, *link, "--out", tmp_path / "line")


def test_the_highest_link_addresses_get_units_of_their_own(tmp_path):
    sites = HEADER + "A,65532,\nB,65533,\nC,65534,\nD,0,"
    line = provision(tmp_path / "line", "--link-address-bytes", 2, sites=sites, protocol="iec101")
    units = [read(line / site / "ssppd.toml")["address"] for site in "ABCD"]
    assert units == [65534, 65533, 65532, 2]


def test_a_lines_link_addresses_are_lengthened_and_a_new_site_follows(tmp_path):
    line = provision(tmp_path / "line", sites=HEADER + "A,1,", protocol="iec101")
    keys, update = keys_of(line / "master"), ["provision", tmp_path / "line.csv", "--keep-keys"]
    update += ["--out", line]
    add = ["site", "add", "B", "--config", line / "master/ssppd.toml", "--out", line / "B"]
    assert "255 is for broadcasts" in refusal(line, *add, "--scada-addresses", 255)
    assert "no link address" in refusal(line, *update, "--link-address-bytes", 0)
    assert "transparent mode cannot" in refusal(line, *update, "--protocol", "transparent")

    ssppctl(*update, "--link-address-bytes", 2, "--frame-pause-ms", 40)
    assert keys_of(line / "master") == keys
    ssppctl(*add, "--scada-addresses", 255)
    (tmp_path / "line.csv").write_text(HEADER + "A,1,\nB,255,")
    ssppctl(*update, "--protocol", "iec101")
    configs = [line / name / "ssppd.toml" for name in ("master", "A", "B")]
    for config in map(read, configs):
        assert config["iec101"]["link_address_bytes"] == 2
        assert config["plaintext"]["frame_pause_ms"] == 40
    assert "0 to 254" in refusal(line, *update, "--link-address-bytes", 1)

    ssppctl(*update, "--protocol", "dnp3")
    assert [read(config)["iec101"] for config in configs] == [{}] * 3


class Pair:
    """With `swapped`, that unit has its two cables the wrong way round."""

    def __init__(self, stack, folder, protocol, *flags, suite="1", swapped=None):
        make_pair(folder, protocol, suite, 115200, *flags)
        self.line, *cables = (stack.enter_context(closing(Cable(115200))) for _ in range(3))
        self.master, self.rtu = (stack.enter_context(serial.Serial(it.a)) for it in cables)
        self.units = {}
        for role, cable, line in (("field", cables[1], "b"), ("master", cables[0], "a")):
            ports = (cable.b, getattr(self.line, line))[:: -1 if role == swapped else 1]
            self.units[role] = Daemon(folder / role / "ssppd.toml", *ports)
            stack.callback(self.units[role].kill)
        if not swapped:
            self.units["field"].wait_for_log("session opened")

    def problem_text(self, role, code):
        wait_until(lambda: problem(self.units[role]) == code, code)
        return status(self.units[role])["problem"]["text"]


@pytest.mark.parametrize(
    ("frame", "code", "heard", "words"),
    [
        (bytes.fromhex("0a0300100001b484"), "crc_swapped", None, 'protocol = "transparent"'),
        (b"METER 1\r\n", "device_noise", None, "a pause of 20 ms"),
        (POLL, "device_noise", "iec101", '"iec101" and iec101.link_address_bytes = 2'),
        (frames.small_exchange("dnp3")[0], "device_noise", "dnp3", "They look like DNP3"),
    ],
    ids=["swapped CRC", "text", "IEC 101", "DNP3"],
)
def test_status_says_what_to_do_about_bytes_that_are_not_modbus(
    stack, tmp_path, frame, code, heard, words
):
    pair = Pair(stack, tmp_path, "modbus-rtu")
    unit = pair.units["master"]

    def is_diagnosed():
        pair.master.write(frame)
        noise_len = status(unit)["counters"]["device_noise_bytes"] + len(frame)
        wait_until(lambda: status(unit)["counters"]["device_noise_bytes"] >= noise_len, "noise")
        return problem(unit) == code

    wait_until(is_diagnosed, code)
    assert words in ctl(unit, "status")
    assert status(unit)["device_protocol"] == heard


def test_a_stream_may_be_idle_or_one_way_and_its_loss_is_shown(stack, tmp_path):
    pair = Pair(stack, tmp_path, "transparent")
    master, field = pair.units["master"], pair.units["field"]
    cross(pair.rtu, pair.master, b"first")
    assert [problem(master), problem(field)] == [None, None]
    pair.line.cut("b")
    pair.line.forget()
    pair.rtu.write(b"lost")
    wait_until(lambda: pair.line.carried("b").endswith(b"\xfa\x8c"), "the message to go")
    pair.line.mend("b")
    cross(pair.rtu, pair.master, b"third")
    assert (problem(master), status(master)["messages_lost"]) == ("data_lost", 1)
    assert "1 in all, last" in ctl(master, "status")
    assert 'sspp_messages_lost_total{line="master"} 1' in ctl(master, "status", "--prometheus")


@pytest.mark.long
def test_status_finds_out_that_a_quiet_streams_far_unit_is_off(stack, tmp_path):
    pair = Pair(stack, tmp_path, "transparent")
    cross(pair.master, pair.rtu, b"first")
    pair.units["field"].kill()
    assert "far unit is off" in pair.problem_text("master", "line_silent")


@pytest.mark.parametrize("swapped", ["master", "field"])
def test_swapped_cables_leak_nothing_and_are_named(stack, tmp_path, swapped):
    pair = Pair(stack, tmp_path, "transparent", swapped=swapped)
    for device in (pair.master, pair.rtu):
        device.write(PASSWORD)
    assert "two cables" in pair.problem_text(swapped, "cables_swapped")
    assert status(pair.units[swapped])["counters"]["line_noise_bytes"] >= len(PASSWORD)
    heard = [device.read(device.in_waiting) for device in (pair.master, pair.rtu)]
    assert not any(b"OTTER" in it for it in (*heard, *map(pair.line.carried, "ab")))


@pytest.mark.parametrize(
    ("link", "request_", "response", "words"),
    [
        (
            ["iec101", "--link-address-bytes", 2],
            COMMAND,
            b"\xe5",
            ["link address 300, primary function 3", "single character E5"],
        ),
        (["transparent"], POLL, b"\x1b[2J\xcf\xcb\x9b", ['".[,..."', '".[2JOK."']),
    ],
    ids=["iec101", "transparent"],
)
def test_monitor_and_decode_show_what_crossed(stack, tmp_path, link, request_, response, words):
    pair = Pair(stack, tmp_path, *link)
    arguments = command(pair.units["master"], "monitor", "--count", 2, "--plaintext")
    with binaries.running(arguments, stdout=PIPE, stderr=PIPE, text=True) as monitor:
        assert "watching" in monitor.stderr.readline()
        cross(pair.master, pair.rtu, request_)
        cross(pair.rtu, pair.master, response)
        shown = monitor.communicate(timeout=PATIENCE_S)[0]
    for end in "ab":
        (tmp_path / end).write_bytes(pair.line.carried(end))
    key = tmp_path / "field/link.key"
    listing = ssppctl("decode", tmp_path / "a", tmp_path / "b", "--key", key)
    for expected in (*words, request_.hex(" "), response.hex(" ")):
        assert expected in shown
        assert expected in listing
