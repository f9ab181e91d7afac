"""Real programs, and protocols that have no framer, through two daemons in transparent mode."""

import os
import random
import subprocess
from functools import partial

import pytest
from fastcrc import crc16
from operating import PATIENT_SESSION, configure, edit, problem, status

from sspp_rig import binaries, frames
from sspp_rig.devices import cross
from sspp_rig.errors import wait_until
from sspp_rig.link import BARE, COMPACT, open_link

KB = 1024
BUFFER_LEN = 128 * KB
PASSWORD = b"OTTER-tail-51P"
LOGIN = """stty sane; read -rsp 'Password: ' word; echo
[ "$word" = "$0" ] && PS1='relay> ' exec bash --norc --noediting -i"""


@pytest.fixture
def new_pair(stack):
    def new_pair(suite=COMPACT, baud=115200, **options):
        options["extra_config"] = PATIENT_SESSION
        return stack.enter_context(open_link("transparent", suite, baud, **options))

    return new_pair


def noise(length):
    return random.Random(length).randbytes(length)


def assert_nothing_was_dropped(link):
    assert [status(unit)["drops"] for unit in link.units] == [[]] * len(link.units)


def opened(stack, port):
    descriptor = os.open(port, os.O_RDWR | os.O_NOCTTY)
    stack.callback(os.close, descriptor)
    return descriptor


@pytest.mark.parametrize("suite", [BARE, COMPACT, pytest.param("1", marks=pytest.mark.long)])
def test_a_shell_behind_a_password(new_pair, stack, suite):
    link = new_pair(suite, 9600)
    terminal = link.devices.master

    def expect(text):
        assert terminal.read(len(text)) == text

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), opened(stack, link.rtu_port))
    command = ["setsid", "--ctty", "env", "-i", "HISTFILE=", "bash", "-c", LOGIN, PASSWORD]
    shell = stack.enter_context(binaries.running(command, **streams))
    expect(b"Password: ")
    terminal.write(PASSWORD + b"\r")
    expect(b"\r\nrelay> ")
    for key in b"echo $((6*8":
        terminal.write([key])
        expect(bytes([key]))
    terminal.write(b"\x7f")
    expect(b"\b \b")
    terminal.write(b"7))\r")
    expect(b"7))\r\n42\r\nrelay> ")
    terminal.write(b"\x03")
    expect(b"^C\r\nrelay> ")
    terminal.write(b"exit 7\r")
    assert shell.wait() == 7
    on_line = link.line.carried("a") + link.line.carried("b")
    for secret in (PASSWORD[:5], PASSWORD[-5:], b"Password", b"relay>"):
        assert (secret in on_line) == (suite == BARE)
    assert_nothing_was_dropped(link)


def transfer(suite, protocol, length, *marks, **options):
    name = "-".join(map(str, [suite, protocol, length, *options.values()]))
    return pytest.param(suite, protocol, length, options, marks=marks, id=name)


@pytest.mark.parametrize(
    ("suite", "protocol", "length", "options"),
    [
        transfer(BARE, "zmodem", 16 * KB),
        transfer(BARE, "xmodem", 2 * KB),
        transfer(COMPACT, "zmodem", 16 * KB),
        transfer(COMPACT, "xmodem", 2 * KB),
        transfer(COMPACT, "ymodem", 16 * KB, pytest.mark.long),
        transfer("1", "zmodem", 64 * KB, pytest.mark.long),
        transfer(COMPACT, "xmodem", 4 * KB, pytest.mark.long, is_half_duplex=True),
        transfer(COMPACT, "zmodem", 16 * KB, pytest.mark.long, is_half_duplex=True),
        transfer(COMPACT, "zmodem", 64 * KB, pytest.mark.long, baud=9600, uart="16550a"),
        transfer(COMPACT, "zmodem", 4 * KB, pytest.mark.long, baud=1200, uart="pl011"),
        transfer(COMPACT, "ymodem", 1 * KB, pytest.mark.long, baud=1200, uart="ftdi"),
    ],
)
def test_lrzsz_sends_a_file(new_pair, stack, tmp_path, suite, protocol, length, options):
    link = new_pair(suite, **options)
    sent, received = tmp_path / "events.bin", tmp_path / "in" / "events.bin"
    sent.write_bytes(noise(length))
    received.parent.mkdir()

    def start(port, *command):
        """Between pipes: lrzsz flushes a terminal as it ends, and on a pseudo-terminal, which
        cannot be drained, that loses its last bytes."""
        run = partial(
            binaries.running, stdout=subprocess.PIPE, pipesize=4 * KB, cwd=received.parent
        )
        terminal = opened(stack, port)
        reader = stack.enter_context(run(["cat"], stdin=terminal))
        program = stack.enter_context(run(command, stdin=reader.stdout))
        stack.enter_context(run(["cat"], stdin=program.stdout, stdout=terminal))
        return program

    # Only XMODEM does not send the name.
    name = [received.name] * (protocol == "xmodem")
    sender = start(link.rtu_port, "sz", f"--{protocol}", sent)
    receiver = start(link.master_port, "rz", f"--{protocol}", *name)
    assert receiver.wait() == 0
    assert received.read_bytes() == sent.read_bytes()
    assert sender.wait() == 0
    assert_nothing_was_dropped(link)


def df1(data):
    """A DLE in the data is doubled, and the CRC covers the ETX."""
    crc = crc16.arc(data + b"\x03").to_bytes(2, "little")
    return b"\x10\x02" + data.replace(b"\x10", b"\x10\x10") + b"\x10\x03" + crc


@pytest.mark.parametrize("suite", [COMPACT, pytest.param("1", marks=pytest.mark.long)])
def test_df1_and_modbus_dialects(new_pair, suite):
    link = new_pair(suite, 19200)
    ack = bytes.fromhex("10 06")
    # A read of 16 bytes, and its reply.
    command = df1(bytes.fromhex("07 11 01 00 53 B9 00 01 10"))
    reply = df1(bytes.fromhex("11 07 41 00 53 B9") + bytes(range(2, 18)))
    link.devices.exchange(command, ack + reply)
    cross(link.devices.master, link.devices.rtu, ack)
    # One CRC is swapped, and the other is left out.
    link.devices.exchange(bytes.fromhex("0A 03 00 10 00 01 B4 84"), bytes.fromhex("0A 03 02 12 34"))
    # A vendor's record comes ahead of the reply.
    poll, answer = frames.small_exchange("modbus-rtu")
    link.devices.exchange(poll, noise(300) + answer)
    assert [problem(unit) for unit in link.units] == [None, None]


@pytest.mark.parametrize(("framing", "is_odd"), [("7E1", False), ("7O1", True)])
def test_7_data_bits_and_a_delimiter(new_pair, framing, is_odd):
    """A pseudo-terminal has no parity, so each octet is what an 8N1 UART reads of the character."""
    link = new_pair(start=False)
    for unit in link.units:
        edit(unit.config, 'framing = "8N1"', f'framing = "{framing}"\nframe_pause_ms = 2000')
        unit.config.write_text(unit.config.read_text() + "[transparent]\ndelimiter = 13\n")
    link.start()
    lines = bytes(code | (code.bit_count() + is_odd) % 2 << 7 for code in b"ACC\rMETER\r")
    link.devices.exchange(lines, lines)
    assert len(link.data_messages_to_rtu()) == 2


@pytest.fixture
def pour(new_pair, stack, tmp_path):
    def pour(data, flow_control):
        """The RTU's port is a pseudo-terminal with no cable. It takes the data as fast as the unit
        reads, and holds the writer back when the unit does not, as RTS would."""
        link = new_pair(start=False)
        rtu, port = (stack.enter_context(os.fdopen(end, "wb")) for end in os.openpty())
        link.field_unit.ports = (os.ttyname(port.fileno()), link.line.b)
        configure(link.field_unit, "plaintext", f'flow_control = "{flow_control}"')
        link.start()
        link.devices.master.timeout = 120
        (source := tmp_path / "stream").write_bytes(data)
        stack.enter_context(binaries.running(["cat", source], stdout=rtu))
        return link

    return pour


def test_with_flow_control_a_stream_longer_than_the_buffer_crosses_whole(pour):
    link = pour(data := noise(BUFFER_LEN + 12 * KB), "rts-cts")
    assert link.devices.master.read(len(data)) == data
    assert_nothing_was_dropped(link)


@pytest.mark.long
def test_without_it_a_bufferful_crosses_and_the_loss_is_counted_and_shown(pour):
    link = pour(data := noise(2 * BUFFER_LEN), "none")
    assert link.devices.master.read(BUFFER_LEN) == data[:BUFFER_LEN]

    def all_accounted_for():
        sender, receiver = (status(unit)["counters"] for unit in reversed(link.units))
        lost = sender["frames_dropped"]
        return lost and sender["frames_from_device"] == lost + receiver["frames_to_device"]

    wait_until(all_accounted_for, "each message to have crossed or been counted")
    assert [drop["code"] for drop in status(link.field_unit)["drops"]] == ["overload"]
    assert problem(link.field_unit) == "overload"
