"""Real daemons against a second implementation of management requests, at either end."""

import json
import subprocess

import pytest
from management_peer import CLIENT, SERVER, Client, Server
from operating import PATIENT_SESSION, command, ctl, key_file, status

from sspp_rig.binaries import running
from sspp_rig.conformance.config import read_config
from sspp_rig.reference import Suite
from sspp_rig.reference.alarms import Kind
from sspp_rig.reference.management import (
    COMMIT,
    PING,
    PROPOSE,
    STATUS,
    STATUS_RESPONSE,
    UNKNOWN_REQUEST,
    fingerprint,
)
from sspp_rig.reference.runner import Runner
from sspp_rig.reference.server import Server as ChangingServer

NEVER = 0xFFFFFFFF
MASTER_SILENT, RTU_SILENT = 3, 11


@pytest.fixture(params=["1", "compact"])
def link(new_link, request):
    link = new_link(suite=request.param, extra_config=PATIENT_SESSION, start=False)
    yield link
    assert link.master_cable.carried("b") == link.rtu_cable.carried("a") == b""


def serve(server, unit, *arguments):
    """What `ssppctl` prints, with the Python end answering meanwhile."""
    with running(command(unit, *arguments), stdout=subprocess.PIPE, text=True) as process:
        server.run_until(lambda: process.poll() is not None, f"ssppctl {arguments[0]}")
        output = process.stdout.read()
    assert process.returncode == 0, output
    return output


@pytest.mark.parametrize("fragments", [False, True], ids=["whole", "in fragments"])
def test_a_field_unit_answers_requests_made_from_the_document(link, fragments):
    unit, client = link.field_unit, Client(link.master_unit, fragments=fragments)
    unit.start()
    assert client.ask(PING) == PING
    assert client.ask(PING + b"a later field") == PING
    assert client.ask(b"\x7f") == client.ask(PROPOSE + bytes(35)) == UNKNOWN_REQUEST

    code, release, diagnosis, _, device_age_s, *counts = STATUS_RESPONSE.unpack(client.ask(STATUS))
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

    client.open_new_session(SERVER)
    assert client.ask(COMMIT) == COMMIT
    *_, rotations = STATUS_RESPONSE.unpack(client.ask(STATUS))[:6]
    assert rotations == 1


def test_a_master_unit_sends_the_requests_that_the_document_describes(link):
    unit, server = link.master_unit, Server(link.field_unit)
    unit.start()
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


def test_a_master_unit_moves_the_reference_to_another_suite(link):
    unit, config = link.master_unit, read_config(link.field_unit.config)
    settings, keys = config.reference_settings(SERVER), {CLIENT: config.key}
    options = {"at_master": False, "baud": config.line.baud, "module_class": ChangingServer}
    with Runner(settings, keys, *link.field_unit.ports, **options) as site:
        unit.start()
        assert "field: kept" in ctl(unit, "set", "suite=compact-delta", "tag_bytes=12")
        assert site.module.alarms.values[Kind.CONFIG_CHANGED] == 1
        [row] = json.loads(ctl(unit, "inventory", "--json"))["sites"]
    stored = site.module.changes.stored
    assert (stored.suite, stored.data_tag_octets) == (Suite.COMPACT_DELTA, 12)
    assert (row["suite"], row["key_fingerprint"]) == (
        "compact-delta",
        fingerprint(config.key).hex(),
    )
