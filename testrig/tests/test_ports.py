"""Ports that are lost, swapped, silent or keyed, on pseudo-terminals behind symbolic links."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
import serial

from sspp_rig import frames
from sspp_rig.cable import Cable
from sspp_rig.daemon import Daemon
from sspp_rig.devices import cross, open_devices
from sspp_rig.errors import PATIENCE_S, wait_until
from sspp_rig.link import make_pair

BAUD = 19200
REQUEST, RESPONSE = frames.small_exchange("modbus-rtu")
STALE, _ = frames.small_exchange("modbus-rtu", 0xBAD)
# The links to each cable's ends `a` and `b`.
ENDS = {
    "master": ("master", "master-plaintext"),
    "line": ("master-ciphertext", "field-ciphertext"),
    "rtu": ("field-plaintext", "rtu"),
}


class Site:
    """A pair whose cables can be pulled and replaced."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self.cables = {}
        make_pair(folder / "pair", "modbus-rtu", "1", BAUD)
        for name in ENDS:
            self.plug(name)

    def path(self, link):
        return str(self._folder / link)

    def point(self, link, target):
        (self._folder / "new").symlink_to(target)
        (self._folder / "new").replace(self.path(link))

    def new_cable(self):
        return self._stack.enter_context(closing(Cable(BAUD)))

    def plug(self, name):
        cable = self.cables[name] = self.new_cable()
        for link, target in zip(ENDS[name], (cable.a, cable.b), strict=True):
            self.point(link, target)

    def unplug(self, name):
        for link in ENDS[name]:
            Path(self.path(link)).unlink()
        self.cables.pop(name).close()

    def configure(self, role, section, settings):
        config = self._folder / "pair" / role / "ssppd.toml"
        before, _, after = config.read_text().partition(f"[{section}]")
        config.write_text(f"{before}[{section}]\n{settings}{after}")

    def start_unit(self, role):
        ports = (self.path(f"{role}-{side}") for side in ("plaintext", "ciphertext"))
        daemon = Daemon(self._folder / "pair" / role / "ssppd.toml", *ports)
        self._stack.callback(daemon.kill)
        return daemon

    def start(self):
        self.field_unit, self.master_unit = map(self.start_unit, ("field", "master"))
        for unit in (self.field_unit, self.master_unit):
            unit.wait_for_log("session opened")

    @contextmanager
    def devices(self):
        with open_devices(self.path("master"), self.path("rtu")) as devices:
            yield devices

    def poll(self):
        with self.devices() as devices:
            devices.exchange(REQUEST, RESPONSE)

    def send(self, name, end, octets):
        cable = self.cables[name]
        with serial.Serial(getattr(cable, end)) as port:
            port.write(octets)
            wait_until(lambda: octets in cable.carried(end), "the bytes to cross")


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


def wake_ups(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.MULTILINE)[1])


def is_asleep(daemon):
    before = wake_ups(daemon)
    time.sleep(2)
    return wake_ups(daemon) == before


def cpu_time_s(daemon):
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def test_a_port_lost_in_mid_frame_is_awaited_quietly(site):
    site.start()
    site.send("master", "a", STALE[:4])
    site.unplug("master")
    assert "ALARM" in site.master_unit.wait_for_log("lost the plaintext port")
    time.sleep(3)
    assert cpu_time_s(site.master_unit) < 0.5
    assert site.master_unit.log().count("still waiting") <= 1
    site.plug("master")
    site.master_unit.wait_for_log("reopened the plaintext port")
    site.poll()
    assert site.master_unit.log().count("session opened") == 1


def test_a_command_that_was_queued_when_a_port_was_lost_is_forgotten(site):
    site.configure("master", "session", "max_delay_ms = 60000")
    site.configure("field", "session", "max_delay_ms = 60000")
    master_unit = site.start_unit("master")
    # With no session it waits, and as a broadcast it is not replaced by the next request.
    site.send("master", "a", frames.modbus(bytes.fromhex("0006000a0001")) + b"AT\r")
    master_unit.wait_for_log("no frame")
    site.unplug("master")
    site.plug("master")
    master_unit.wait_for_log("reopened the plaintext port")
    site.start_unit("field")
    master_unit.wait_for_log("session opened")
    site.poll()
    assert site.cables["rtu"].carried("a") == REQUEST


def test_both_ports_come_back_in_the_other_order(site):
    site.start()
    for name, side in (("master", "plaintext"), ("line", "ciphertext")):
        site.unplug(name)
        site.master_unit.wait_for_log(f"lost the {side} port")
    for name, side in (("line", "ciphertext"), ("master", "plaintext")):
        site.plug(name)
        site.master_unit.wait_for_log(f"reopened the {side} port")
    site.field_unit.wait_for_log("reopened the ciphertext port")
    site.poll()
    assert REQUEST not in site.cables["line"].carried("a")


def test_a_command_sent_while_the_line_was_unplugged_is_not_carried(site):
    site.start()
    site.unplug("line")
    site.master_unit.wait_for_log("lost the ciphertext port")
    site.field_unit.wait_for_log("lost the ciphertext port")
    site.send("master", "a", STALE)
    site.plug("line")
    for unit in (site.master_unit, site.field_unit):
        unit.wait_for_log("reopened the ciphertext port")
    modes = subprocess.check_output(["stty", "-F", site.cables["line"].a, "-a"], text=True)
    assert "hupcl" in modes.split()
    site.poll()
    assert site.cables["rtu"].carried("a") == REQUEST


def test_a_signal_stops_a_daemon_that_has_lost_both_ports(site):
    site.start()
    for name, side in (("master", "plaintext"), ("line", "ciphertext")):
        site.unplug(name)
        site.master_unit.wait_for_log(f"lost the {side} port")
    assert site.master_unit.stop() == 0


def test_the_line_is_never_opened_as_the_plaintext_port(site):
    site.start()
    site.unplug("rtu")
    site.field_unit.wait_for_log("lost the plaintext port")
    site.point("field-plaintext", site.cables["line"].b)
    site.field_unit.wait_for_log("has been the other port")
    site.plug("rtu")
    site.field_unit.wait_for_log("reopened the plaintext port")
    site.poll()
    assert REQUEST not in site.cables["line"].carried("b")


def test_ports_that_are_swapped_at_a_restart_put_no_plaintext_on_the_line(site):
    site.start()
    line, rtu_cable = site.cables["line"], site.cables["rtu"]
    site.field_unit.kill()
    site.point("field-plaintext", line.b)
    site.point("field-ciphertext", rtu_cable.a)
    line.forget()
    site.field_unit.start()
    site.send("master", "a", REQUEST)
    site.send("rtu", "b", RESPONSE)
    site.field_unit.wait_for_log("ignored bytes on the line")
    site.field_unit.wait_for_log("discarded bytes at the plaintext port")
    assert line.carried("b") == b""


def test_a_port_that_returns_nothing_for_a_minute_is_named_and_reopened(site):
    site.start()
    site.poll()
    with site.devices() as devices:
        while "reopened" not in site.field_unit.log():
            devices.master.write(REQUEST)
            time.sleep(1.1)
        assert "ALARM: the plaintext port is silent" in site.field_unit.log()
        assert "ciphertext port is silent" not in site.field_unit.log()
        site.field_unit.wait_for_log("reopened the plaintext port")
        last, response = frames.small_exchange("modbus-rtu", 1)
        site.master_unit.wait_for_log("reopened the ciphertext port")
        devices.master.write(last)
        assert devices.rtu.read_until(last).endswith(last)
        cross(devices.rtu, devices.master, response)


def test_a_modem_probe_on_the_plaintext_port_goes_no_further(site):
    site.start()
    site.send("master", "a", b"AT\r")
    time.sleep(0.05)
    site.poll()
    assert site.cables["rtu"].carried("a") == REQUEST


def test_an_idle_daemon_does_not_wake(site):
    site.configure("field", "plaintext", 'keying = "rts"')
    site.start()
    site.poll()
    wait_until(lambda: is_asleep(site.field_unit), "the daemon to sleep")


def test_an_answer_that_comes_before_rts_is_off_is_kept(site):
    site.configure("field", "plaintext", 'keying = "rts"\nrts_tail_ms = 500')
    site.start()
    site.poll()


def test_a_daemon_frozen_with_its_transmitter_on_is_killed(site):
    site.configure("master", "ciphertext", 'keying = "rts"\nrts_tail_ms = 1000')
    site.configure("master", "ciphertext", "max_key_down_ms = 2000")
    with serial.Serial(site.path("field-ciphertext"), timeout=PATIENCE_S) as far_end:
        daemon = site.start_unit("master")
        # A stall here can miss a burst, but the handshake is tried again.
        while daemon.process.poll() is None:
            far_end.reset_input_buffer()
            daemon.process.send_signal(signal.SIGCONT)
            assert far_end.read(1)
            daemon.process.send_signal(signal.SIGSTOP)
            time.sleep(3)
    assert daemon.process.returncode == -signal.SIGKILL


def test_a_daemon_frozen_with_its_transmitter_off_is_left_alive(site):
    site.configure("master", "ciphertext", 'keying = "rts"\nmax_key_down_ms = 2000')
    site.start()
    site.poll()
    wait_until(lambda: is_asleep(site.master_unit), "the daemon to sleep")
    site.master_unit.process.send_signal(signal.SIGSTOP)
    time.sleep(3.2)
    site.master_unit.process.send_signal(signal.SIGCONT)
    site.master_unit.wait_for_log("held up")
    site.poll()


def test_the_list_of_ports_is_the_same_in_words_and_in_json(run):
    """Of whatever this machine has. Mock trees and the QEMU guest supply known ports."""
    words, data = run("ssppctl", "ports"), run("ssppctl", "ports", "--json")
    assert (words.returncode, data.returncode) == (0, 0)
    devices = [port["device"] for port in json.loads(data.stdout)["ports"]]
    assert re.findall("^(/dev/[^:]+):", words.stdout, re.MULTILINE) == devices
    assert not any(re.fullmatch(r"/dev/(tty\d*|console|ptmx)", device) for device in devices)
