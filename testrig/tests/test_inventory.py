"""`ssppctl inventory` at real daemons."""

import csv
import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from journal import fingerprint
from management_peer import Server
from operating import PATIENT_SESSION, attempt, command, ctl, edit, key_file, status
from test_management_interop import serve

from sspp_rig import binaries
from sspp_rig.reference.management import STATUS, STATUS_RESPONSE


def test_every_site_has_a_row_in_each_format(new_link):
    started = datetime.now(UTC).timestamp()
    limit = "\n[session]\nmax_delay_ms = 1000\n"
    link = new_link(suite="compact", sites=(10, 20, 30, 40), clear=[40], start=False)
    master, same, other, down = link.units
    edit(master.config, '"s10"', '"=cmd(), \\"ü\\""')
    master.config.write_text(master.config.read_text() + limit)
    same.config.write_text(same.config.read_text() + limit)
    edit(same.config, "[plaintext]", "[plaintext]\nframe_gap_ms = 5")
    other.config.write_text(other.config.read_text() + "\n[alarms]\nquiet_s = 5\n")
    for unit in (same, other, master):
        unit.start()

    report = json.loads(ctl(master, "inventory", "--json"))
    rows = report["sites"]
    assert [row["state"] for row in rows] == ["ok", "ok", "unreachable", "clear"]
    version = binaries.output_of("ssppd", "--version")
    for row, unit in zip(rows, (same, other, down), strict=False):
        assert row["key_fingerprint"] == fingerprint(key_file(unit)["key"])
        assert (row["suite"], row["key_age_s"] < 600) == ("compact", True)
    for own in (report, status(same), *rows[:2]):
        assert version == f"ssppd {own['version']} (commit {own['build']})\n"
    for end in (master, same):
        assert status(end)["sites"][0]["key_fingerprint"] == rows[0]["key_fingerprint"]
    assert datetime.fromisoformat(rows[0]["last_contact"]).timestamp() >= started - 2
    assert (rows[0]["differences"], rows[0]["settings"]["plaintext.frame_gap_ms"]) == ([], "5")
    assert rows[1]["differences"] == [
        {"setting": "session.max_delay_ms", "site": "3000", "master": "1000"},
        {"setting": "alarms.quiet_s", "site": "5", "master": "120"},
    ]
    unknown = [rows[2][name] for name in ("version", "build", "differences", "last_contact")]
    assert (unknown, rows[2]["reason"]) == ([None] * 4, "no answer")

    first, second = csv.DictReader(ctl(master, "inventory", 12, "S20", "--csv").splitlines())
    assert set(first) == set(rows[0]) - {"settings"}
    assert (first["site"], first["differences"]) == ('\'=cmd(), "ü"', "")
    differences = "session.max_delay_ms=3000 (master 1000); alarms.quiet_s=5 (master 120)"
    assert (second["unit"], second["differences"]) == ("22", differences)

    _, heading, row = ctl(master, "inventory", "s20").splitlines()
    assert row[heading.index("key fingerprint") :].startswith(rows[1]["key_fingerprint"])
    assert row[heading.index("differences") :] == differences

    assert 'there is no site "s50"' in attempt(master, "inventory", "s50").stderr
    assert "only the master unit" in attempt(same, "inventory").stderr
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(command(master, "inventory", 12), stdout=full)
    assert result.returncode == 1


def test_a_site_that_does_not_know_the_request_gives_its_version(new_link, monkeypatch):
    link = new_link(extra_config=PATIENT_SESSION, start=False)
    unit, server = link.master_unit, Server(link.field_unit)
    status_response = STATUS_RESPONSE.pack(STATUS, b"\x09\x08\x07", 0, *range(9))
    responses = {b"\x07": b"\x82", STATUS: status_response}
    monkeypatch.setattr(server, "_respond", lambda request, _: responses[request])
    unit.start()
    (row,) = json.loads(serve(server, unit, "inventory", "--json"))["sites"]
    assert (row["state"], row["version"], row["build"]) == ("old_release", "9.8.7", None)
    assert row["key_fingerprint"] == fingerprint(key_file(unit)["key"])
