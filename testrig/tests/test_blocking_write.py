"""A field unit whose driver does not return from a write to the RTU until the test lets it."""

import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
from operating import PATIENT_SESSION, ctl

from sspp_rig import frames
from sspp_rig.devices import cross
from sspp_rig.errors import PATIENCE_S

FIRST, SECOND, THIRD = (frames.small_exchange("dnp3", number)[0] for number in range(3))
_, RESPONSE = frames.small_exchange("dnp3")


@pytest.fixture
def blocked_link(new_link, tmp_path, stack):
    def blocked_link(session, *variables):
        """Returns a link that is in its first write, and the file whose closing ends that."""
        library, pipe = tmp_path / "blocking_write.so", tmp_path / "gate"
        source = Path(__file__).with_name("blocking_write.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        os.mkfifo(pipe)
        gate = stack.enter_context(pipe.open("r+b", buffering=0))
        link = new_link("dnp3", "compact", extra_config=session, start=False)
        unit = link.field_unit
        variables += (f"LD_PRELOAD={library}", f"SLOW_PORT={unit.ports[0]}", f"GATE={pipe}")
        unit.start(["env", *variables])
        link.master_unit.start()
        link.master_unit.wait_for_log("session opened")
        cross(link.devices.master, link.devices.rtu, FIRST)
        return link, gate

    return blocked_link


def test_the_line_is_served_meanwhile_and_what_waits_is_written_afterwards(blocked_link):
    link, gate = blocked_link(PATIENT_SESSION)
    link.devices.master.write(SECOND)
    # Only a timer tells the unit that no more of this will come.
    link.devices.rtu.write(RESPONSE[:4])
    link.field_unit.wait_for_log("do not form a frame")
    cross(link.devices.rtu, link.devices.master, RESPONSE)
    ctl(link.master_unit, "ping")
    assert link.rtu_cable.carried("a") == FIRST
    gate.close()
    assert link.devices.rtu.read(len(SECOND)) == SECOND
    assert link.field_unit.stop() == 0


def test_a_command_that_waits_too_long_behind_it_is_dropped(blocked_link):
    link, gate = blocked_link("")
    link.devices.master.write(SECOND)
    # It follows the command over the line.
    ctl(link.master_unit, "ping")
    time.sleep(3.2)
    gate.close()
    link.field_unit.wait_for_log("not taking output")
    cross(link.devices.master, link.devices.rtu, THIRD)


@pytest.mark.long
def test_a_write_that_never_returns_is_left_to_the_watchdog(blocked_link, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "n"))
        link, gate = blocked_link("", f"NOTIFY_SOCKET={tmp_path / 'n'}", "WATCHDOG_USEC=300000")
        systemd.settimeout(3)
        with pytest.raises(TimeoutError):
            [systemd.recv(64) for _ in range(600)]
        link.field_unit.wait_for_log("has not returned")
        gate.close()
        systemd.settimeout(PATIENCE_S)
        assert systemd.recv(64) == b"WATCHDOG=1"
