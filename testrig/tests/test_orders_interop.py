"""Real daemons against a second implementation of orders, at either end."""

import json
import struct
import subprocess
from contextlib import ExitStack, closing, contextmanager

import pytest
import serial
from operating import command, key_file, status
from orders_peer import COMMIT, GIVER, OBEYER, PING, PROPOSE, STATUS, UNKNOWN_ORDER, Giver, Obeyer

from sspp_rig.cable import Cable
from sspp_rig.daemon import Daemon
from sspp_rig.link import make_pair
from sspp_rig.reference import Settings, Suite, char_ns_at

BAUD = 115200
# The most that is allowed, so that a stall makes no message late.
MAX_DELAY_S = 60
SUITES = {"1": Suite.CTR, "compact": Suite.COMPACT}
STATUS_REPORT = struct.Struct(">c3sB9I")
NEVER = 0xFFFFFFFF
MASTER_SILENT, RTU_SILENT = 3, 11


@contextmanager
def facing(folder, role, suite):
    """Gives a daemon in this role, and the Python end across the line from it."""
    make_pair(folder, "dnp3", suite, BAUD)
    config = folder / role / "ssppd.toml"
    config.write_text(f"{config.read_text()}\n[session]\nmax_delay_ms = {MAX_DELAY_S * 1000}\n")
    end, address = (Giver, GIVER) if role == "field" else (Obeyer, OBEYER)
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


def obey(obeyer, unit, *arguments):
    """What `ssppctl` prints, with the Python end answering meanwhile."""
    process = subprocess.Popen(command(unit, *arguments), stdout=subprocess.PIPE, text=True)
    try:
        obeyer.run_until(lambda: process.poll() is not None, f"ssppctl {arguments[0]}")
    finally:
        process.kill()
        output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


@pytest.mark.parametrize("suite", SUITES)
def test_a_field_unit_obeys_orders_made_from_the_document(tmp_path, suite):
    with facing(tmp_path, "field", suite) as (unit, giver):
        assert giver.ask(PING) == PING
        assert giver.ask(PING + b"a later field") == PING
        assert giver.ask(b"\x7f") == giver.ask(PROPOSE + bytes(35)) == UNKNOWN_ORDER

        code, release, diagnosis, _, device_age_s, *counts = STATUS_REPORT.unpack(giver.ask(STATUS))
        assert (code, diagnosis, device_age_s) == (STATUS, MASTER_SILENT, NEVER)
        assert ".".join(map(str, release)) == status(unit)["version"]
        assert counts[:3] == [0, 0, 0]

        old_key = giver.far.key
        new_key = giver.propose(date_s=1_700_000_000)
        assert key_file(unit)["key"] == old_key.hex()
        assert giver.ask(COMMIT) == COMMIT
        assert giver.far.key == new_key != old_key
        stored = key_file(unit)
        assert (stored["key"], stored["made"]) == (new_key.hex(), "2023-11-14T22:13:20Z")

        giver.open_new_session()
        assert giver.ask(COMMIT) == COMMIT
        *_, rotations = STATUS_REPORT.unpack(giver.ask(STATUS))[:6]
        assert rotations == 1


@pytest.mark.parametrize("suite", SUITES)
def test_a_master_unit_gives_the_orders_that_the_document_describes(tmp_path, suite):
    with facing(tmp_path, "master", suite) as (unit, obeyer):
        assert "answered" in obey(obeyer, unit, "ping")
        assert set(obeyer.orders) == {PING}

        obeyer.status_report = STATUS_REPORT.pack(
            STATUS, b"\x09\x08\x07", RTU_SILENT, *range(1, 10)
        )
        far = json.loads(obey(obeyer, unit, "status", "field", "--json"))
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

        old_key = obeyer.far.key
        assert obey(obeyer, unit, "rotate") == "field: rotated\nrotated 1 of 1 keys\n"
        stored = key_file(unit)
        assert stored["key"] == obeyer.far.key.hex() != old_key.hex()
        assert "next_key" not in stored
        assert "answered" in obey(obeyer, unit, "ping")
