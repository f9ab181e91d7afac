"""`ssppctl decode`, on captures of real daemons and of the reference."""

import os
import random
import re
import subprocess
import tomllib

import pytest
from operating import ctl

from sspp_rig import binaries, frames
from sspp_rig.bits import flipped
from sspp_rig.reference import Line, Module, Settings, Suite

REQUEST, RESPONSE = frames.small_exchange("dnp3")
MS = 1_000_000


def conversation(config, suite=Suite.CTR, **master_settings):
    """OPN, ACK, BEG, a request, its response, any broadcast, and CLS."""
    key = bytes.fromhex(tomllib.loads((config.parent / "link.key").read_text())["key"])
    octets = random.Random(1).randbytes
    master = Module(Settings(1, suite, char_ns=0, **master_settings), {2: key}, octets)
    field = Module(Settings(2, suite, char_ns=0), {1: key}, octets)
    messages = []

    def carry(message, to):
        messages.append(message)
        to.receive(message, 10 * MS * len(messages))

    master.open(2)
    for sender, receiver in [(master, field), (field, master), (master, field)]:
        carry(sender.poll(10 * MS * len(messages)), receiver)
    carry(master.send(2, master.pack(REQUEST), 30 * MS), field)
    carry(field.send(1, field.pack(RESPONSE), 40 * MS), master)
    if master.settings.group_sender:
        carry(master.broadcast(master.pack(REQUEST), 50 * MS), field)
    master.close(2)
    return [*messages, master.poll(70 * MS)]


@pytest.fixture
def decode(run, tmp_path):
    def decode(content, *flags):
        path = tmp_path / "capture"
        path.write_bytes(content)
        result = run("ssppctl", "decode", path, *flags)
        assert result.returncode == 0, result.stderr
        return result

    return decode


def kinds(listing):
    return re.findall(r"^ *\d+  ([A-Z]+)\b", listing, re.MULTILINE)


@pytest.mark.parametrize("suite", [Suite.CTR, Suite.PE, Suite.CLEAR, Suite.UNKEYED])
def test_every_message_is_listed_and_decrypted(decode, config, suite):
    messages = conversation(config, suite, group_sender=True, line=Line.SHARED_MASTER)
    for flags in (["--config", config], ["--key", config.parent / "link.key"]):
        listing = decode(b"".join(messages), *flags).stdout
        assert kinds(listing) == ["OPN", "ACK", "BEG", "DTA", "DTA", "DTA", "CLS"]
        assert (listing.count(REQUEST.hex(" ")), listing.count(RESPONSE.hex(" "))) == (2, 1)
        assert "DTA 1 -> all" in listing
        assert "7 verified, 0 not checked" in listing


@pytest.mark.parametrize(
    ("suite", "is_readable"), [(Suite.CTR, False), (Suite.CLEAR, True), (Suite.UNKEYED, True)]
)
def test_without_a_key_only_cleartext_shows_and_nothing_is_verified(
    decode, config, suite, is_readable
):
    listing = decode(b"".join(conversation(config, suite))).stdout
    assert (REQUEST.hex(" ") in listing) == is_readable
    assert "0 verified, 6 not checked" in listing


@pytest.mark.parametrize("suite", [Suite.COMPACT, Suite.COMPACT_CUT_THROUGH])
def test_the_key_opens_a_compact_handshake_and_not_its_frames(decode, config, suite):
    messages = conversation(config, suite, group_sender=True, line=Line.SHARED_MASTER)
    listing = decode(b"".join(messages), "--config", config).stdout
    assert "suite compact" in listing
    assert "DTA master -> 2" in listing
    assert listing.count("cannot be decrypted") == 3
    assert "4 verified, 3 not checked, 0 abandoned, 0 damaged" in listing


def test_the_two_directions_of_real_daemons_may_come_in_either_order(new_link, tmp_path):
    link = new_link("modbus-rtu")
    link.field_unit.restart()
    link.field_unit.wait_for_log("session opened")
    link.master_unit.wait_for_log("session opened", count=2)
    link.poll()
    for end in "ab":
        (tmp_path / end).write_bytes(link.line.carried(end))
    for order in ("ab", "ba"):
        listing = ctl(link.master_unit, "decode", *(tmp_path / end for end in order))
        assert all(frame.hex(" ") in listing for frame in frames.small_exchange("modbus-rtu"))
        assert "Modbus RTU, address" in listing


def test_it_goes_on_after_damage_and_says_where(decode, config):
    opn, ack, beg, request, response, cls = conversation(config)
    altered = flipped(request, 20, bit=6)
    parts = [
        (b"\x00\xff", "NOISE (2 bytes, from line 1)"),
        (opn, "OPN"),
        (ack, "ACK"),
        (beg[:30], "DAMAGED (30 bytes, from line 4): a message cut short by the next"),
        (altered, "DAMAGED (44 bytes, from line 5): DTA 1 -> 2"),
        (request[:15] + b"\xfa\x00" + request[15:], "DAMAGED (46 bytes, from line 6)"),
        (request[:15] + b"\xfa\x8c", "a message that its sender abandoned"),
        (REQUEST, "PLAINTEXT (18 bytes, from line 8): DNP3 from"),
        (b"\xfa\xa1\x43" + request[3:], "DAMAGED (44 bytes, from line 9): a message of unknown"),
        (response, "DTA 2 -> 1"),
        (response, "DTA 2 -> 1"),
        (cls[:-1], "DAMAGED"),
    ]
    text = "\n".join(octets.hex(" ") for octets, _ in parts)
    listing = decode(text.encode(), "--config", config).stdout
    offset = 0
    for octets, said in parts:
        said = re.sub(r"\(4[46] bytes", f"({len(octets)} bytes", said)
        assert f"{offset:8}  {said}" in listing
        offset += len(octets)
    escape_at = sum(len(octets) for octets, _ in parts[:5]) + 16
    assert f"a bad escape at offset {escape_at}" in listing
    assert (listing.count("REPLAYED"), listing.count(RESPONSE.hex(" "))) == (1, 2)


def test_another_key_is_named_as_a_cause_and_no_secret_is_shown(decode, run, config, tmp_path):
    capture = b"".join(conversation(config))
    key = tomllib.loads((config.parent / "link.key").read_text())["key"]
    listing = "".join(decode(capture, "--config", config).stdout.split())
    share = random.Random(1).randbytes(64).hex()
    assert not any(secret[at : at + 12] in listing for secret in (key, share) for at in range(52))
    run("ssppctl", "pair", "--protocol", "dnp3", "--baud", "9600", "--out", tmp_path / "other")
    listing = decode(capture, "--key", tmp_path / "other/field/link.key").stdout
    assert listing.count("or another key") == 4


def rows(octets, length=16):
    return [(at, octets[at : at + length]) for at in range(0, len(octets), length)]


def as_text(row):
    return "".join(chr(octet) if 32 <= octet < 127 else "." for octet in row)


def each(form, separator=" "):
    return lambda octets: "\n".join(separator.join(map(form.format, r)) for _, r in rows(octets))


def each_row(form):
    return lambda octets: "\n".join(form(at, row) for at, row in rows(octets))


def tool(*command):
    return lambda octets: subprocess.run(command, input=octets, capture_output=True).stdout.decode()


def xxd(length):
    return lambda octets: "\n".join(
        f"{at:08x}: {row.hex(' ', -2):{length * 5 // 2}} {as_text(row)}"
        for at, row in rows(octets, length)
    )


PASTES = {
    "one run": bytes.hex,
    "wrapped mid-byte": lambda octets: "\n".join(row for _, row in rows(octets.hex(), 75)),
    "upper case": each("{:02X}"),
    "no leading zeros": each("{:x}"),
    "colons": each("{:02x}", ":"),
    "dashes": each("{:02X}", "-"),
    "C": each_row(lambda _, row: "{" + ", ".join(map(hex, row)) + "}, // a row"),
    "escapes": each("\\x{:02x}", ""),
    "libmodbus": each("[{:02X}]", ""),
    "assembler": each("{:02X}h", "\t"),
    "non-breaking spaces": each("{:02x}", "\xa0"),
    "Python": each_row(lambda _, row: f"got {row!r}"),
    "log": each_row(lambda at, row: f"2026-01-02 10:11:12.{at:03} COM3 TX: {row.hex(' ')}"),
    "terminal": each_row(lambda _, row: f"[10:11:12] RX {row.hex(' ')} # face"),
    "colours": each_row(lambda _, row: f"\x1b[1;32m{row.hex(' ')}\x1b[0m"),
    "xxd": each_row(lambda at, row: f"{at:08x}: {row.hex(' ', -2):40} {as_text(row)}"),
    "Wireshark": each_row(lambda at, row: f"{at:04x}   {row.hex(' '):47}   {as_text(row)}"),
    "hexdump -C": tool("busybox", "hexdump", "-C"),
    "hexdump": tool("busybox", "hexdump"),
    "od": tool("od", "-t", "x1"),
    "od with text": tool("od", "-A", "x", "-t", "x1z"),
    "od in decimal": tool("od", "-A", "d", "-t", "x1"),
    "od with long rows": tool("od", "-t", "x1", "-w64"),
    "od with long words": tool("od", "-t", "x4"),
    "od -x": tool("od", "-x"),
    "hexdump -x": tool("busybox", "hexdump", "-x"),
    "xxd -c 12": xxd(12),
    "xxd -c 24": xxd(24),
    "xxd -c 32": xxd(32),
    "direction last": each_row(lambda _, row: f"{row.hex(' ')} TX"),
    "time and length last": lambda octets: f"{octets.hex(' ')} 10:11:12 (len: 16)",
    "a short read before the rest": each_row(
        lambda _, row: f"RX: {row[:2].hex(' ')} RX: {row[2:].hex(' ')}"
    ),
    "Python list": each_row(lambda _, row: f"{[row[:5], row[5:]]}"),
    "Python in a comment": each_row(lambda _, row: f"{row.hex(' ')}  # b'x'"),
}


def test_a_last_read_of_one_byte_is_kept(decode):
    assert decode(b"RX: fa a1 RX: 21").stdout == decode(b"fa a1 21").stdout


@pytest.mark.parametrize("paste", PASTES)
def test_hex_as_people_paste_it_reads_as_the_raw_bytes_do(decode, config, paste):
    messages = conversation(config)
    # The zeros make dumps leave rows out.
    for octets in (b"".join([*messages[:3], bytes(99), *messages[3:]]), messages[3][:15]):
        expected, text = decode(octets, "--config", config).stdout, PASTES[paste](octets)
        windows = "\ufeff" + text.replace("\n", "\r\n")
        for saved in (text.encode(), windows.encode(), windows.encode("utf-16-le")):
            result = decode(saved, "--config", config)
            assert (re.sub(r", from line \d+", "", result.stdout), result.stderr) == (expected, "")


def test_a_line_may_hold_both_directions(decode, config):
    request, response = (message.hex(" ") for message in conversation(config)[3:5])
    assert kinds(decode(f"1767348672 TX: {request} RX: {response}".encode()).stdout) == ["DTA"] * 2


def test_a_word_that_is_not_hex_is_named_as_text_and_skipped(decode, config):
    request = conversation(config)[3].hex(" ")
    result = decode(f"{request}\n{request[:60]}g\x1b{request[62:]}\n{request}".encode())
    assert 'line 2: skipped "g\\u{1b}"' in result.stderr
    assert kinds(result.stdout) == ["DTA"] * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "cannot be read"), (b"", "holds no bytes"), (b"no luck\n", "holds no bytes")],
)
def test_a_file_with_nothing_to_list_is_refused(run, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "capture").write_bytes(content)
    result = run("ssppctl", "decode", tmp_path / "capture")
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


def test_input_past_the_limit_is_refused(run, tmp_path):
    (tmp_path / "dump").write_text(f"00000000  {'00 ' * 16}\n*\nfffffff0\n")
    for path in ("/dev/zero", tmp_path / "dump"):
        assert "more than 16 MiB" in run("ssppctl", "decode", path).stderr


def test_noise_on_standard_input_is_listed_to_a_reader_that_leaves_early(tmp_path):
    (tmp_path / "noise").write_bytes(bytes(random.Random(2).choices(b"\xfa\xa1\xd0\x8c#", k=10**6)))
    read_end, write_end = os.pipe()
    with (tmp_path / "noise").open("rb") as noise:
        command = [binaries.find("ssppctl"), "decode"]
        process = subprocess.Popen(command, stdin=noise, stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    with os.fdopen(read_end, "rb") as listing:
        assert b"DAMAGED" in listing.read(4096)
    assert (process.communicate()[1], process.returncode) == (b"", 0)
