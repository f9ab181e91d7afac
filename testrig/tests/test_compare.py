"""`sspp-rig compare`, as a user runs it."""

import os
import signal
import threading

import pytest
from operating import RIG, read_csv, run_rig
from processes import children, left_behind, started

from sspp_rig import frames
from sspp_rig.compare import ser2net, tls
from sspp_rig.devices import cross
from sspp_rig.errors import RigError, wait_until

RUN = ["bare cable", "ser2net with TLS", "suite 1", "suite 2", "compact", "compact-cut-through"]


def test_six_designs_are_measured_and_two_are_marked_computed(tmp_path):
    result = run_rig("compare", "--count", 1, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    rows = read_csv(tmp_path / "compare.csv")
    bases = {**dict.fromkeys(RUN, "measured"), "SSP21": "computed", "YASIR": "computed"}
    assert [(row["design"], row["basis"], row["response_bytes"]) for row in rows] == [
        (*design, size) for design in bases.items() for size in ("17", "292", "7", "255")
    ]
    assert all(row["samples"] == ("1" if row["design"] in RUN else "") for row in rows)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert {"SSP21 computed 117 392 97 345", "YASIR computed 36 36 36 36"} <= set(lines)
    assert "not charged for TCP, IP or PPP headers" in " ".join(lines)


def test_a_frame_that_ser2net_sends_in_two_records_does_not_count():
    request, response = exchange = frames.small_exchange("dnp3")
    with ser2net.tls_link(19200, threading.Event()) as link:
        devices = link.devices
        for part in (request[:9], request[9:]):
            cross(devices.master, devices.rtu, part)
        cross(devices.rtu, devices.master, response)
        assert not link.carried_whole(exchange)


def test_a_line_that_is_not_tls_is_an_error():
    with pytest.raises(RigError, match="not TLS"):
        tls.record_types(frames.small_exchange("dnp3")[0])


def test_a_missing_ser2net_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name, path: None if name == "ser2net" else name)
    with pytest.raises(RigError, match=r"cannot find ser2net: run `\./setup\.sh compare`"):
        ser2net.version()


@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["from a terminal", "to the rig alone"])
def test_ctrl_c_leaves_nothing_behind(tmp_path, send):
    with started([*RIG, "compare"], env={**os.environ, "TMPDIR": str(tmp_path)}) as rig:
        seen = {}

        def both_kinds_run():
            seen.update(children(rig.pid))
            return {"ser2net", "ssppd"} <= set(seen.values())

        try:
            wait_until(both_kinds_run, "ser2net and ssppd to start")
        finally:
            send(rig.pid, signal.SIGINT)
        assert (rig.communicate()[1], rig.returncode) == (b"", 130)
    assert left_behind(seen) == []
    assert list(tmp_path.iterdir()) == []
