"""Real daemons against a second implementation of management requests, at either end."""

import json
import struct
import subprocess
from contextlib import ExitStack, closing, contextmanager

import pytest
import serial
from management_peer import (
    CLIENT,
    COMMIT,
    PING,
    PROPOSE,
    SERVER,
    STATUS,
    UNKNOWN_REQUEST,
    Client,
    Server,
)
from operating import command, key_file, status

from sspp_rig.cable import Cable
from sspp_rig.daemon import Daemon
from sspp_rig.link import make_pair
from sspp_rig.reference import Settings, char_ns_at
from sspp_rig.reference.settings import SUITES

BAUD = 115200
# The most that is allowed, so that a stall makes no message late.
MAX_DELAY_S = 60
BOTH_FRAMINGS = ["1", "compact"]
STATUS_RESPONSE = struct.Struct(">c3sB9I")
NEVER = 0xFFFFFFFF
MASTER_SILENT, RTU_SILENT = 3, 11


@contextmanager
def facing(folder, role, suite):
    """Gives a daemon in this role, and the Python end across the line from it."""
    make_pair(folder, "dnp3", suite, BAUD)
    config = folder / role / "ssppd.toml"
    config.write_text(f"{config.read_text()}\n[session]\nmax_delay_ms = {MAX_DELAY_S * 1000}\n")
    end, address = (Client, CLIENT) if role == "field" else (Server, SERVER)
    settings = Settings(
        address, SUITES[suite], char_ns=char_ns_at(BAUD), max_delay_ns=MAX_DELAY_S * 10**9
    )
    with ExitStack() as stack:
        line, device_cable = (stack.enter_context(closing(Cable(BAUD))) for _ in range(2))
        port = stack.enter_context(serial.Serial(line.a, timeout=0))
        unit = Daemon(config, device_cable.a, line.b)
        stack.callback(unit.kill)
        yield unit, end(settings, bytes.fromhex(key_file(unit)["key"]), port)
        assert device_cable.carried("a") == b""


def serve(server, unit, *arguments):
    """What `ssppctl` prints, with the Python end answering meanwhile."""
    process = subprocess.Popen(command(unit, *arguments), stdout=subprocess.PIPE, text=True)
    try:
        server.run_until(lambda: process.poll() is not None, f"ssppctl {arguments[0]}")
    finally:
        process.kill()
        output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


@pytest.mark.parametrize("suite", BOTH_FRAMINGS)
def test_a_field_unit_answers_requests_made_from_the_document(tmp_path, suite):
    with facing(tmp_path, "field", suite) as (unit, client):
        assert client.ask(PING) == PING
        assert client.ask(PING + b"a later field") == PING
        assert client.ask(b"\x7f") == client.ask(PROPOSE + bytes(35)) == UNKNOWN_REQUEST

        code, release, diagnosis, _, device_age_s, *counts = STATUS_RESPONSE.unpack(
            client.ask(STATUS)
        )
        assert (code, diagnosis, device_age_s) == (STATUS, MASTER_SILENT, NEVER)
        assert ".".join(map(str, release)) == status(unit)["version"]
        assert counts[:3] == [0, 0, 0]

        old_key = client.far.key
        new_key = client.propose(date_s=1_700_000_000)
        assert key_file(unit)["key"] == old_key.hex()
        assert client.ask(COMMIT) == COMMIT
        assert client.far.key == new_key != old_key
        stored = key_file(unit)
        assert (stored["key"], stored["made"]) == (new_key.hex(), "2023-11-14T22:13:20Z")

        client.open_new_session()
        assert client.ask(COMMIT) == COMMIT
        *_, rotations = STATUS_RESPONSE.unpack(client.ask(STATUS))[:6]
        assert rotations == 1


@pytest.mark.parametrize("suite", BOTH_FRAMINGS)
def test_a_master_unit_sends_the_requests_that_the_document_describes(tmp_path, suite):
    with facing(tmp_path, "master", suite) as (unit, server):
        assert "answered" in serve(server, unit, "ping")
        assert set(server.requests) == {PING}

        server.status_response = STATUS_RESPONSE.pack(
            STATUS, b"\x09\x08\x07", RTU_SILENT, *range(1, 10)
        )
        far = json.loads(serve(server, unit, "status", "field", "--json"))
        assert (far["version"], far["problem"]["code"]) == ("9.8.7", "rtu_silent")
        assert (far["uptime_s"], far["last_device_frame_age_s"], far["key_rotations"]) == (1, 2, 3)
        assert far["counters"] == {
            "frames_from_device": 4,
            "frames_to_device": 5,
            "messages_refused": 6,
            "frames_dropped": 7,
            "device_noise_bytes": 8,
            "line_noise_bytes": 9,
        }

        old_key = server.far.key
        assert serve(server, unit, "rotate") == "field: rotated\nrotated 1 of 1 keys\n"
        stored = key_file(unit)
        assert stored["key"] == server.far.key.hex() != old_key.hex()
        assert "next_key" not in stored
        assert "answered" in serve(server, unit, "ping")
