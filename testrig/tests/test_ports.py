"""Ports that are lost, swapped, silent or keyed, on pseudo-terminals behind symbolic links."""

import os
import signal
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
import serial
from operating import PATIENT_SESSION, configure
from processes import frozen, port_process

from sspp_rig import frames
from sspp_rig.cable import Cable
from sspp_rig.devices import cross, open_devices
from sspp_rig.errors import PATIENCE_S, wait_until
from sspp_rig.link import open_link
from sspp_rig.procfs import scheduling

BAUD = 19200
REQUEST, RESPONSE = frames.small_exchange("modbus-rtu")
STALE, _ = frames.small_exchange("modbus-rtu", 0xBAD)
# The links to each cable's ends `a` and `b`.
ENDS = {
    "master": ("master", "master-plaintext"),
    "line": ("master-ciphertext", "field-ciphertext"),
    "rtu": ("field-plaintext", "rtu"),
}


class Pair:
    """Its cables can be pulled and replaced."""

    def __init__(self, link, folder, stack):
        self._folder, self._stack, self.start = folder, stack, link.start
        self.master_unit, self.field_unit = link.units
        self.cables = {"master": link.master_cable, "line": link.line, "rtu": link.rtu_cable}
        for role, unit in zip(("master", "field"), link.units, strict=True):
            unit.ports = self.path(f"{role}-plaintext"), self.path(f"{role}-ciphertext")
        for name in ENDS:
            self._point_at(name)

    def path(self, link):
        return str(self._folder / link)

    def point(self, link, target):
        (self._folder / "new").symlink_to(target)
        (self._folder / "new").replace(self.path(link))

    def _point_at(self, name):
        self.point(ENDS[name][0], self.cables[name].a)
        self.point(ENDS[name][1], self.cables[name].b)

    def _wait_for_units(self, name, verb):
        for role, _, side in (link.partition("-") for link in ENDS[name] if "-" in link):
            getattr(self, f"{role}_unit").wait_for_log(f"{verb} the {side} port")

    def plug(self, name):
        self.cables[name] = self._stack.enter_context(closing(Cable(BAUD)))
        self._point_at(name)
        self._wait_for_units(name, "reopened")

    def unplug(self, name):
        for link in ENDS[name]:
            Path(self.path(link)).unlink()
        self.cables.pop(name).close()
        self._wait_for_units(name, "lost")

    def devices(self):
        return open_devices(self.path("master"), self.path("rtu"))

    def poll(self):
        with self.devices() as devices:
            devices.exchange(REQUEST, RESPONSE)

    def send(self, name, end, octets):
        cable = self.cables[name]
        with serial.Serial(getattr(cable, end)) as port:
            port.write(octets)
            wait_until(lambda: octets in cable.carried(end), "the bytes to cross")


@pytest.fixture
def pair(stack, tmp_path):
    link = stack.enter_context(open_link("modbus-rtu", "1", BAUD, start=False))
    return Pair(link, tmp_path, stack)


def is_asleep(daemon):
    before = scheduling(daemon.process.pid)
    time.sleep(2)
    return scheduling(daemon.process.pid) == before


def test_a_port_lost_in_mid_frame_is_awaited_quietly(pair):
    pair.start()
    pair.send("master", "a", STALE[:4])
    pair.unplug("master")
    assert "ALARM" in pair.master_unit.wait_for_log("lost the plaintext port")
    time.sleep(3)
    assert scheduling(pair.master_unit.process.pid)[0] < 0.5
    assert pair.master_unit.log().count("still waiting") <= 1
    pair.plug("master")
    pair.poll()
    assert pair.master_unit.log().count("session opened") == 1


def test_a_command_that_was_queued_when_a_port_was_lost_is_forgotten(pair):
    for unit in (pair.master_unit, pair.field_unit):
        unit.config.write_text(unit.config.read_text() + PATIENT_SESSION)
    master_unit = pair.master_unit
    master_unit.start()
    # With no session it waits, and as a broadcast it is not replaced by the next request.
    pair.send("master", "a", frames.modbus(bytes.fromhex("0006000a0001")) + b"AT\r")
    master_unit.wait_for_log("do not form a frame")
    pair.unplug("master")
    pair.plug("master")
    pair.field_unit.start()
    master_unit.wait_for_log("session opened")
    pair.poll()
    assert pair.cables["rtu"].carried("a") == REQUEST


def test_both_ports_come_back_in_the_other_order(pair):
    pair.start()
    pair.unplug("master")
    pair.unplug("line")
    pair.plug("line")
    pair.plug("master")
    pair.poll()
    assert REQUEST not in pair.cables["line"].carried("a")


def test_a_command_sent_while_the_line_was_unplugged_is_not_carried(pair):
    pair.start()
    pair.unplug("line")
    pair.send("master", "a", STALE)
    pair.plug("line")
    modes = subprocess.check_output(["stty", "-F", pair.cables["line"].a, "-a"], text=True)
    assert "hupcl" in modes.split()
    pair.poll()
    assert pair.cables["rtu"].carried("a") == REQUEST


def test_a_signal_stops_a_daemon_that_has_lost_both_ports(pair):
    pair.start()
    pair.unplug("master")
    pair.unplug("line")
    assert pair.master_unit.stop() == 0


def test_without_its_port_process_a_unit_runs_until_it_must_reopen_a_port(pair):
    pair.start()
    os.kill(port_process(pair.master_unit), signal.SIGKILL)
    pair.poll()
    pair.unplug("master")
    assert pair.master_unit.process.wait(PATIENCE_S) == 1
    assert "the port process has ended" in pair.master_unit.log()


def test_the_line_is_never_opened_as_the_plaintext_port(pair):
    pair.start()
    pair.unplug("rtu")
    pair.point("field-plaintext", pair.cables["line"].b)
    pair.field_unit.wait_for_log("has been the other port")
    pair.plug("rtu")
    pair.poll()
    assert REQUEST not in pair.cables["line"].carried("b")


def test_ports_that_are_swapped_at_a_restart_put_no_plaintext_on_the_line(pair):
    pair.start()
    line, rtu_cable = pair.cables["line"], pair.cables["rtu"]
    pair.field_unit.kill()
    pair.point("field-plaintext", line.b)
    pair.point("field-ciphertext", rtu_cable.a)
    line.forget()
    pair.field_unit.start()
    pair.send("master", "a", REQUEST)
    pair.send("rtu", "b", RESPONSE)
    pair.field_unit.wait_for_log("ignored bytes on the line")
    pair.field_unit.wait_for_log("discarded bytes at the plaintext port")
    assert line.carried("b") == b""


def test_a_port_that_returns_nothing_for_a_minute_is_named_and_reopened(pair):
    pair.start()
    pair.poll()
    with pair.devices() as devices:
        while "reopened" not in pair.field_unit.log():
            devices.master.write(REQUEST)
            time.sleep(1.1)
        assert "ALARM: the plaintext port is silent" in pair.field_unit.log()
        assert "ciphertext port is silent" not in pair.field_unit.log()
        pair.field_unit.wait_for_log("reopened the plaintext port")
        last, response = frames.small_exchange("modbus-rtu", 1)
        pair.master_unit.wait_for_log("reopened the ciphertext port")
        devices.master.write(last)
        assert devices.rtu.read_until(last).endswith(last)
        cross(devices.rtu, devices.master, response)


def test_a_modem_probe_on_the_plaintext_port_goes_no_further(pair):
    pair.start()
    pair.send("master", "a", b"AT\r")
    pair.master_unit.wait_for_log("do not form a frame")
    pair.poll()
    assert pair.cables["rtu"].carried("a") == REQUEST


def test_an_idle_daemon_does_not_wake(pair):
    configure(pair.field_unit, "plaintext", 'keying = "rts"')
    pair.start()
    pair.poll()
    wait_until(lambda: is_asleep(pair.field_unit), "the daemon to sleep")


def test_an_answer_that_comes_before_rts_is_off_is_kept(pair):
    configure(pair.field_unit, "plaintext", 'keying = "rts"\nrts_tail_ms = 500')
    pair.start()
    pair.poll()


def test_a_daemon_frozen_with_its_transmitter_on_is_killed(pair):
    configure(pair.master_unit, "ciphertext", 'keying = "rts"\nrts_tail_ms = 1000')
    configure(pair.master_unit, "ciphertext", "max_key_down_ms = 2000")
    with serial.Serial(pair.path("field-ciphertext"), timeout=PATIENCE_S) as far_end:
        daemon = pair.master_unit
        daemon.start()
        # A stall here can miss a burst, but the handshake is tried again.
        while daemon.process.poll() is None:
            far_end.reset_input_buffer()
            daemon.process.send_signal(signal.SIGCONT)
            assert far_end.read(1)
            daemon.process.send_signal(signal.SIGSTOP)
            with suppress(subprocess.TimeoutExpired):
                daemon.process.wait(3)
    assert daemon.process.returncode == -signal.SIGKILL


def test_a_daemon_frozen_with_its_transmitter_off_is_left_alive(pair):
    configure(pair.master_unit, "ciphertext", 'keying = "rts"\nmax_key_down_ms = 2000')
    pair.start()
    pair.poll()
    wait_until(lambda: is_asleep(pair.master_unit), "the daemon to sleep")
    with frozen(pair.master_unit.process.pid):
        time.sleep(3.2)
    pair.master_unit.wait_for_log("held up")
    pair.poll()
