"""`ssppctl survey` on real stacks' traffic, and its files in the commands that it prints."""

import os
import random
import select
import shlex
import signal
import subprocess
import termios
import tomllib
import tty
from contextlib import closing

import pytest
import serial
from operating import run_rig

from sspp_rig import binaries, frames
from sspp_rig.background import in_background
from sspp_rig.cable import Cable
from sspp_rig.dnp3_stack import dnp3_line
from sspp_rig.errors import PATIENCE_S, wait_until
from sspp_rig.modbus_stack import ModbusError, modbus_devices

EXCHANGE = b"".join(frames.small_exchange("modbus-rtu"))
QUICK_SWEEP = ["--suite", "none,1", "--test", "polling", "--duration", "2", "--jobs", "1"]


class Pty:
    """It starts out echoing, as a real port does."""

    def __init__(self, stack):
        self.wire, self.terminal = (
            stack.enter_context(os.fdopen(end, "r+b", buffering=0)) for end in os.openpty()
        )
        self.path = os.ttyname(self.terminal.fileno())

    def deliver(self, octets):
        """Returns once they have been read."""
        self.wire.write(octets)
        wait_until(lambda: not is_readable(self.terminal), "the survey to read")


def is_readable(file):
    return bool(select.select([file], [], [], 0)[0])


class Survey:
    def __init__(self, stack, *arguments):
        command = [binaries.find("ssppctl"), "survey", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self._process = stack.enter_context(binaries.running(command, bufsize=0, **pipes))
        self.progress = ""
        wait_until(lambda: self.has_said("Listening at"), "the survey to listen")

    def has_said(self, words):
        if is_readable(self._process.stderr):
            self.progress += self._process.stderr.read(4096).decode()
        return words in self.progress

    def end(self, by=signal.SIGINT, status=0):
        if by:
            self._process.send_signal(by)
        report, progress = self._process.communicate(timeout=PATIENCE_S)
        self.progress += progress.decode()
        assert self._process.returncode == status, self.progress
        return report.decode()


@pytest.fixture
def read_capture(run, tmp_path):
    def read_capture(octets, *flags):
        (tmp_path / "capture").write_bytes(octets)
        return run("ssppctl", "survey", "--capture", tmp_path / "capture", *flags)

    return read_capture


def four_wire_line(master, outstations, request_tap, response_tap):
    """Each tap is read before the far end hears, so a stall cannot change the order of events."""
    routes = {master.wire: (request_tap, outstations)}
    routes |= {outstation.wire: (response_tap, [master]) for outstation in outstations}
    for end in (master, *outstations):
        tty.setraw(end.terminal)

    def carry(stop):
        while not stop.is_set():
            for wire in select.select(list(routes), [], [], 0.05)[0]:
                (tap, hearers), octets = routes[wire], wire.read(4096)
                tap.deliver(octets)
                for hearer in hearers:
                    hearer.wire.write(octets)

    return in_background(carry)


def sites_in(report):
    """By address: requests, answers, and the sizes of each."""
    table = report.partition("response bytes\n")[2].partition("\n\n")[0]
    rows = [line.split() for line in table.splitlines()]
    return {int(row[0]): (int(row[1]), int(row[2]), row[-2], row[-1]) for row in rows}


def follow_next_steps(report, out):
    """Runs both printed commands. Returns the scenario and the master unit's config."""
    sweep, provision = (shlex.split(line) for line in report.splitlines() if line.startswith("  "))
    assert (sweep[0], provision[0]) == ("sspp-rig", "ssppctl")
    binaries.output_of(*provision)
    assert run_rig(*sweep[1:], *QUICK_SWEEP).returncode == 0
    assert (out / "results" / "results.csv").read_text().count("Surveyed line") == 2
    files = ("scenario.toml", "line/master/ssppd.toml")
    return [tomllib.loads((out / name).read_text()) for name in files]


def test_opendnp3_with_a_port_for_each_direction(stack, tmp_path):
    master, first, second, *taps = (Pty(stack) for _ in range(5))
    out = tmp_path / "it's $here"
    survey = Survey(stack, *(tap.path for tap in taps), "--baud", 19200, "--out", out)
    with (
        four_wire_line(master, [first, second], *taps),
        dnp3_line(master.path, {1024: first.path, 20: second.path}, points=20) as devices,
    ):
        for _ in range(6):
            assert [device.class_1_poll() for device, _ in devices.values()] == [[], []]
    report = survey.end()
    assert "Protocol: dnp3 Line: 19200 8N1" in " ".join(report.split())
    assert "and 0 noise bytes Master: 1 " in " ".join(report.split())
    sites = sites_in(report)
    assert sites.keys() == {20, 1024}
    for requests, answered, _, response_sizes in sites.values():
        assert requests >= answered > 6
        # The integrity poll's response is several frames.
        assert int(response_sizes.removeprefix("17-")) > 3 * frames.DNP3_MAX_FRAME_LEN
    assert not any(is_readable(tap.wire) for tap in taps)

    scenario, config = follow_next_steps(report, out)
    cycle = [poll for poll in scenario["poll"] if "every_s" not in poll]
    sizes = [(poll["address"], poll["request_bytes"], poll["response_bytes"]) for poll in cycle]
    assert sizes == [(1024, 18, 17), (20, 18, 17)]
    assert [peer["scada_addresses"] for peer in config["peer"]] == ["20", "1024"]


def test_libmodbus_on_a_two_wire_bus(stack, tmp_path):
    bus = stack.enter_context(closing(Cable(19200, drops=2, two_wire=True)))
    survey = Survey(stack, bus.drop_ports[1], "--baud", 19200, "--out", tmp_path)
    broadcast = frames.modbus(bytes.fromhex("0006000a0001"))
    with modbus_devices(bus.a, bus.b, timeout_s=PATIENCE_S) as client:
        for _ in range(3):
            # FF is doubled on its way to the survey.
            client.write_registers(0, [0xFF00, 0xCAFE])
            assert client.read_registers(0, 20)[:2] == [0xFF00, 0xCAFE]
        with pytest.raises(ModbusError, match="Illegal data address"):
            client.read_registers(500, 1)
    with serial.Serial(bus.a) as master:
        master.write(frames.modbus(bytes.fromhex("120300640002")) * 2 + broadcast)
        wait_until(lambda: bus.carried("a").endswith(broadcast), "the broadcast")
    report = survey.end(signal.SIGTERM)
    assert sites_in(report) == {17: (7, 7, "8-13", "5-45"), 18: (2, 0, "8", "-")}
    assert "1, of 8 bytes" in report
    assert "Polled, but never answered: 18." in report
    assert "Polls that were never answered are left out" in report
    assert bus.carried("c") == b""

    scenario, config = follow_next_steps(report, tmp_path)
    assert (scenario["duplex"], config["ciphertext"]["duplex"]) == ("half", "half")
    assert [peer["site"] for peer in config["peer"]] == ["site-17", "site-18"]
    text = report.replace(str(tmp_path), "") + (tmp_path / "scenario.toml").read_text()
    assert not any(value in text.lower() for value in ("cafe", "ca fe", str(0xCAFE)))


@pytest.mark.long
def test_a_capture_beyond_the_rigs_limits_still_feeds_both_commands(read_capture, tmp_path):
    def even_parity(text):
        return bytes(octet | (octet.bit_count() % 2) << 7 for octet in text)

    messages = [
        bytes([address, 3, *data])
        for address in range(255, 0, -1)
        for count in (1, 127)
        for data in ([0, 0, 0, count], [2 * count, *bytes(2 * count)])
    ]
    capture = even_parity(b"".join(map(frames.modbus_ascii, messages)))
    report = read_capture(capture, "--baud", "115200", "--out", tmp_path).stdout
    assert "115200 7E1" in report
    assert "It has 255 of the 510 polls heard." in report
    scenario, config = follow_next_steps(report, tmp_path)
    assert (scenario["protocol"], len(config["peer"])) == ("modbus-ascii", 255)
    assert config["plaintext"]["framing"] == "7E1"


@pytest.mark.parametrize(
    ("exchange", "length", "topology"),
    [
        ("10 5b 2c 01 88 16 e5 10 5b 05 00 60 16 10 09 05 00 0e 16", 2, "multi-drop"),
        ("10 5b 5b 16 e5", 0, None),
    ],
)
def test_iec_101_and_its_link_addresses(stack, tmp_path, exchange, length, topology):
    tap = Pty(stack)
    survey = Survey(stack, tap.path, "--baud", 9600, "--framing", "8E1", "--out", tmp_path)
    tap.deliver(bytes.fromhex(exchange) * 3)
    scenario, config = follow_next_steps(survey.end(), tmp_path)
    assert scenario["protocol"] == config["protocol"] == "iec101"
    assert config["iec101"] == {"link_address_bytes": length}
    assert config["plaintext"]["framing"] == "8E1"
    assert config["ciphertext"].get("topology") == topology


def test_the_command_for_an_unknown_protocol_works(run, stack, tmp_path):
    tap = Pty(stack)
    survey = Survey(stack, tap.path, "--baud", 1200, "--framing", "8N1")
    tap.deliver(bytes.fromhex("0a 03 00 10 00 01 b4 84 0a 03 02 12 34") * 5)
    survey.end(status=1)
    assert run(*shlex.split(survey.progress.split("`")[1]), cwd=tmp_path).returncode == 0
    config = tomllib.loads((tmp_path / "line/field/ssppd.toml").read_text())
    assert (config["protocol"], config["plaintext"]["frame_pause_ms"]) == ("transparent", 34)


def test_the_port_follows_the_search_for_a_speed(stack):
    tap = Pty(stack)
    survey = Survey(stack, tap.path)

    def is_found():
        is_right = termios.tcgetattr(tap.terminal)[4] == termios.B2400
        tap.deliver(EXCHANGE if is_right else b"\x80\x00\xf8" * 50)
        return survey.has_said("The line reads at")

    wait_until(is_found, "the survey to find the speed")
    assert "2400 8N1" in survey.end()
    assert "Trying 1200 8N1." in survey.progress


@pytest.mark.parametrize("suite", ["1", "3", "compact"])
def test_a_protected_line_is_named_and_hides_no_clear_drop(new_link, read_capture, suite):
    link = new_link("modbus-rtu", suite)
    for number in range(3):
        link.poll(number)
    line = link.line.carried("a") + link.line.carried("b")
    refusal = read_capture(line)
    assert refusal.returncode == 1
    assert "the line is already protected" in refusal.stderr
    clear = frames.modbus(bytes.fromhex("2806000a0001")) * 2
    report = read_capture(clear + line).stdout
    assert sites_in(report).keys() == {40}
    assert "Part of the line is already protected" in report


def test_a_silent_line_writes_nothing(stack, tmp_path):
    survey = Survey(stack, Pty(stack).path, "--duration", 1, "--out", tmp_path / "out")
    assert survey.end(by=None, status=1) == ""
    assert "the line is silent" in survey.progress
    assert not (tmp_path / "out").exists()


def test_a_lost_port_keeps_what_was_heard(stack):
    tap = Pty(stack)
    survey = Survey(stack, tap.path, "--baud", 1200, "--framing", "8e1")
    tap.deliver(EXCHANGE * 2)
    tap.wire.close()
    assert sites_in(survey.end(by=None)) == {17: (2, 2, "8", "7")}
    assert "the survey ended early: lost /dev/pts/" in survey.progress


@pytest.mark.parametrize("name", ["sites.csv", "scenario.toml"])
def test_no_file_is_overwritten_even_if_it_appears_meanwhile(run, stack, tmp_path, name):
    tap = Pty(stack)
    survey = Survey(stack, tap.path, "--out", tmp_path)
    tap.deliver(EXCHANGE * 2)
    (tmp_path / name).write_text("mine")
    assert sites_in(survey.end(status=1)).keys() == {17}
    again = run("ssppctl", "survey", tap.path, "--out", tmp_path)
    assert f"{name} exists, so nothing was written" in again.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "mine"}


@pytest.mark.parametrize(
    ("octets", "words"),
    [
        (b"", "the capture is empty"),
        (random.Random(1).randbytes(20_000), "20000 bytes hold no DNP3, Modbus or IEC 101 traffic"),
        (EXCHANGE.hex(" ").encode(), "is text"),
        (EXCHANGE[:8], "too few frames (1)"),
    ],
    ids=["empty", "noise", "hex", "one frame"],
)
def test_a_capture_with_no_sites_says_why(read_capture, octets, words):
    result = read_capture(octets)
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr


def test_a_bad_command_line_names_its_fault(run, stack, tmp_path):
    free, taken = Pty(stack).path, Pty(stack).path
    stack.enter_context(serial.Serial(taken, exclusive=True))
    (file := tmp_path / "file").touch()
    for arguments, status, words in [
        ([], 2, "<PORT>"),
        ([free, free, free], 2, "unexpected value"),
        ([free, "--capture", file], 2, "cannot be used with"),
        ([free, "--framing", "9N1"], 2, "is not a character format"),
        (["--capture", file, "--out", tmp_path], 2, "--out needs --baud"),
        ([free, free], 1, "the two ports are the same"),
        ([free, taken], 1, "is in use by another program"),
        ([file], 1, "put --capture before it"),
        ([tmp_path], 1, "is not a serial port"),
        ([tmp_path / "\x1b[2J"], 1, "\\u{1b}[2J: No such file"),
        (["--capture", free], 1, "leave out --capture"),
        (["--capture", tmp_path], 1, "Is a directory"),
        ([free, "--out", file / "below"], 1, "is not a folder"),
    ]:
        result = run("ssppctl", "survey", *arguments)
        assert (result.returncode, words in result.stderr) == (status, True), result.stderr
