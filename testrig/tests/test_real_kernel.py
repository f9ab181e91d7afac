"""The field unit on a real kernel's drivers, with QEMU's 16550 UARTs and FTDI adapters.

libserialport cannot open a pseudo-terminal, so these tests boot Debian's kernel.
"""

import json
import random
import re
from contextlib import closing
from functools import partial

import pytest
from guest import image
from guest.machine import Machine
from operating import PATIENT_SESSION, configure

from sspp_rig import frames
from sspp_rig.cable import Cable
from sspp_rig.devices import cross

pytestmark = pytest.mark.timeout(600)

PROTOCOL = "modbus-rtu"
ASYNC_LOW_LATENCY = 1 << 13
PLAINTEXT_WIRINGS = {
    "plain": "",
    "keyed": 'keying = "rts"\nrts_lead_ms = 1000\nrts_tail_ms = 1000',
    "inverted": 'keying = "rts"\nrts_lead_ms = 1000\nrts_tail_ms = 1000\nrts_inverted = true',
    "rs485": 'keying = "kernel"',
}
RTS_IS_ON = "grep -q '^1:.*RTS' /proc/tty/driver/serial"


class PairWithGuest:
    """A master unit on this machine, and the guest in the field unit's place."""

    def __init__(self, link, folder, stack):
        self._stack, field = stack, link.field_unit.config
        self.line, self.rtu_cable, self.master_unit = link.line, link.rtu_cable, link.master_unit
        self.devices, self.poll = link.devices, link.poll
        for name, wiring in PLAINTEXT_WIRINGS.items():
            text = field.read_text().replace("[plaintext]", f"[plaintext]\n{wiring}")
            field.with_stem(name).write_text(text)
        self._image = image.build(folder, field.parent)
        self.master_unit.start()

    def boot(self, uarts=None, **options):
        uarts = [self.rtu_cable.a, self.line.b] if uarts is None else uarts
        self.guest = self._stack.enter_context(closing(Machine(self._image, uarts, **options)))
        self._stack.callback(lambda: print(self.guest.console()))
        self.guest.wait_for_boot()
        return self.guest

    def ssppd(self, wiring="plain", plaintext="ttyS1", ciphertext="ttyS2"):
        ports = f"--plaintext-port /dev/{plaintext} --ciphertext-port /dev/{ciphertext}"
        return f"ssppd --config /etc/sspp/{wiring}.toml {ports}"

    def start(self, *arguments):
        """Starts the guest's daemon without privileges, and waits for its session."""
        sessions = self.master_unit.log().count("session opened")
        self.guest.run("chown sspp /dev/ttyS[12] /dev/ttyUSB? 2>/dev/null; : >/tmp/log")
        self.guest.run(f"su sspp -c 'exec {self.ssppd(*arguments)}' 2>/tmp/log & daemon=$!")
        self.wait_for_log("session opened")
        self.master_unit.wait_for_log("session opened", sessions + 1)

    def wait_for_log(self, text):
        self.guest.wait_for(f"grep -q '{text}' /tmp/log || ! test -e /proc/$daemon")
        log = self.guest.run("cat /tmp/log")
        assert text in log
        return log

    def plug(self, serial_number, cable, index):
        self.guest.plug(serial_number, cable)
        self.guest.wait_for(f"chown sspp /dev/ttyUSB{index} 2>/dev/null")

    def refusal(self, *arguments, user="sspp"):
        command = f"su {user} -c 'timeout 100 {self.ssppd(*arguments)}'; echo status $?"
        output = self.guest.run(command)
        assert output.endswith("status 1")
        return output


@pytest.fixture
def bench(new_link, tmp_path, stack):
    options = {"framings": ("8E1", "8E1"), "extra_config": PATIENT_SESSION, "start": False}
    return PairWithGuest(new_link(PROTOCOL, "1", 19200, 9600, **options), tmp_path, stack)


def test_traffic_crosses_uarts_with_parity_whatever_the_clock_says(bench):
    no_entropy = "random.trust_cpu=off random.trust_bootloader=off"
    guest = bench.boot(options=["-rtc", "base=2040-01-01"], cmdline=no_entropy)
    # On the quiet port: an XOFF from the line would leave stty waiting for its echo to drain.
    guest.run("stty -F /dev/ttyS1 300 sane cs7 cstopb crtscts ixoff -hupcl")
    guest.run("sed -i 's|/dev/.*PLAINTEXT-PORT|/dev/ttyS1|' /etc/sspp/plain.toml")
    assert guest.run("ssppctl tune --config /etc/sspp/plain.toml") == ""
    bench.start()
    log = guest.run("cat /tmp/log")
    assert re.findall(r"(ttyS.) \(receive trigger level (.)", log) == [
        ("ttyS1", "1"),
        ("ttyS2", "8"),
    ]
    assert re.search("waiting for the kernel's random generator.*is seeded.*ready:", log, re.DOTALL)
    assert re.search(rf"boot {guest.run('cat /proc/sys/kernel/random/boot_id')}, up \d+ s", log)

    # XON, XOFF, CR, LF and the rest of what a terminal would act on.
    bench.devices.exchange(*frames.long_exchange(PROTOCOL))
    for year in (2041, 1971, 2039):
        request, response = frames.small_exchange(PROTOCOL, year)
        bench.devices.master.write(request)
        assert guest.run(f"date -s {year}-06-01 >/dev/null; date +%Y") == str(year)
        assert bench.devices.rtu.read(len(request)) == request
        cross(bench.devices.rtu, bench.devices.master, response)
        bench.poll()

    for port, baud in (("ttyS1", 9600), ("ttyS2", 19200)):
        modes = guest.run(f"stty -F /dev/{port} -a")
        assert f"speed {baud} baud" in modes
        wanted = "cs8 parenb -parodd -cstopb hupcl clocal -crtscts -ixoff -icanon -echo -opost"
        assert set(wanted.split()) <= set(modes.split())
        assert int(guest.run(f"cat /sys/class/tty/{port}/flags"), 16) & ASYNC_LOW_LATENCY
        assert "resource busy" in guest.run(f"su sspp -c 'stty -F /dev/{port}'")
    assert guest.run("kill $daemon; wait $daemon; echo $?") == "0"
    bench.master_unit.wait_for_log("session closed")


def test_uarts_are_listed_and_one_that_is_taken_or_unfit_is_refused_by_name(bench):
    guest = bench.boot()
    refusal = partial(bench.refusal, user="root")
    devices = [port["device"] for port in json.loads(guest.run("ssppctl ports --json"))["ports"]]
    assert devices == ["/dev/ttyS0", "/dev/ttyS1", "/dev/ttyS2"]
    assert re.findall("^(/dev/[^:]+):", guest.run("ssppctl ports"), re.MULTILINE) == devices

    assert "kernel console. Fix: remove `console=ttyS0`" in refusal("plain", "ttyS0")
    assert '`keying = "kernel"`: its driver has no RS-485 mode' in refusal("rs485")

    guest.run("sleep 600 </dev/ttyS2 & holder=$!")
    guest.wait_for("grep -q sleep /proc/$holder/comm")
    assert "/dev/ttyS2 is in use by sleep" in refusal()
    guest.run("sed -i 's|/dev/.*CIPHERTEXT-PORT|/dev/ttyS2|' /etc/sspp/plain.toml")
    check = guest.run("ssppctl check --config /etc/sspp/plain.toml; echo status $?")
    assert re.search("warning: .*/dev/ttyS2 is in use by sleep.*status 0", check, re.DOTALL)

    guest.run("getty -L 9600 ttyS1 & getty=$!")
    guest.wait_for("grep -q '^1:.* tx:[1-9]' /proc/tty/driver/serial")
    assert "systemctl mask --now serial-getty@ttyS1" in refusal(user="sspp")


@pytest.mark.parametrize(
    ("wiring", "is_keyed"),
    [("keyed", RTS_IS_ON), pytest.param("inverted", f"! {RTS_IS_ON}", marks=pytest.mark.long)],
    ids=["usual", "inverted"],
)
def test_a_transmitter_is_on_only_around_a_burst_even_if_the_daemon_freezes(
    bench, wiring, is_keyed
):
    guest = bench.boot()
    request, response = frames.small_exchange(PROTOCOL)

    def uart():
        return guest.run("grep ^1: /proc/tty/driver/serial")

    def is_off():
        return guest.run(f"{is_keyed} || echo off") == "off"

    def send_request_and(action):
        """The guest watches from the start, since a command from here could come too late."""
        guest.run(f"(until {is_keyed}; do :; done; {action}) & watcher=$!")
        bench.devices.master.write(request)
        guest.run("wait $watcher")

    bench.start(wiring)
    assert "DTR" in uart()
    assert is_off()

    send_request_and(f"while {is_keyed}; do :; done")
    assert f"tx:{len(request)} " in uart()
    assert bench.devices.rtu.read(len(request)) == request
    cross(bench.devices.rtu, bench.devices.master, response)

    send_request_and("kill -STOP $daemon")
    assert guest.run("wait $daemon; echo $?").endswith("137")
    guest.wait_for("! grep -qs '(ssppd) [^Z]' /proc/[0-9]*/stat")
    assert is_off()

    bench.start(wiring)
    send_request_and("kill $daemon")
    assert guest.run("wait $daemon; echo $?") == "0"
    assert is_off()


@pytest.mark.long
def test_flow_control_drops_rts_while_a_stream_outruns_the_line(new_link, tmp_path, stack):
    link = new_link("transparent", "1", 9600, 115200, extra_config=PATIENT_SESSION, start=False)
    configure(link.field_unit, "plaintext", 'flow_control = "rts-cts"')
    bench = PairWithGuest(link, tmp_path, stack)
    guest = bench.boot()
    bench.start()
    assert "crtscts" in guest.run("stty -F /dev/ttyS1 -a").split()
    guest.wait_for(RTS_IS_ON)
    guest.run(f"(while {RTS_IS_ON}; do usleep 20000; done) & watcher=$!")
    # QEMU's UART ignores RTS, so this must fit in the kernel's buffers.
    bench.devices.rtu.write(data := random.Random(1).randbytes(24 * 1024))
    bench.devices.master.timeout = 120
    assert bench.devices.master.read(len(data)) == data
    guest.run("wait $watcher")
    guest.wait_for(RTS_IS_ON)


def test_without_landlock_keys_stay_hidden_and_swapped_adapters_are_found_again(bench):
    guest = bench.boot(uarts=[], cmdline="lsm=yama")
    guest.load_usb_drivers()
    cables = {"TO-THE-RTU": bench.rtu_cable.a, "TO-THE-LINE": bench.line.b}

    def plug(*serial_numbers):
        for index, serial_number in enumerate(serial_numbers):
            bench.plug(serial_number, cables[serial_number], index)

    plug("TO-THE-RTU", "TO-THE-LINE")
    # As a real adapter leaves the factory.
    timer = "/sys/class/tty/ttyUSB0/device/latency_timer"
    assert guest.run(f"echo 16 >{timer}; cat {timer}") == "16"
    bench.start("plain", "ttyUSB0", "ttyUSB1")
    log = guest.run("cat /tmp/log")
    assert "the plaintext port is /dev/ttyUSB0 (latency timer 1 ms)" in log
    assert "/dev/ttyUSB1 may name a different adapter" in log
    assert "not confined by Landlock" in log
    # The line process tries each key file, which its user owns.
    assert "could read" not in log
    guest.run("sed 's|/dev/.*PLAINTEXT-PORT|/dev/ttyUSB0|' -i /etc/sspp/rs485.toml")
    assert "driver has no RS-485 mode" in guest.run("ssppctl check --config /etc/sspp/rs485.toml")
    bench.poll(1)

    for serial_number in cables:
        guest.unplug(serial_number)
    bench.wait_for_log("lost the plaintext port")
    bench.wait_for_log("lost the ciphertext port")
    plug("TO-THE-LINE", "TO-THE-RTU")
    bench.wait_for_log("reopened the plaintext port: /dev/ttyUSB1")
    bench.wait_for_log("reopened the ciphertext port: /dev/ttyUSB0")
    bench.poll(2)
    assert {"9600", "parenb"} <= set(guest.run("stty -F /dev/ttyUSB1 -a").split())
    assert frames.small_exchange(PROTOCOL, 2)[0] not in bench.line.carried("b")


def test_after_a_restart_no_other_adapter_takes_a_ports_place(bench):
    guest = bench.boot(uarts=[])
    guest.load_usb_drivers()
    ports = ("plain", "ttyUSB0", "ttyUSB1")
    bench.plug("TO-THE-RTU", bench.rtu_cable.a, 0)
    bench.plug("TO-THE-LINE", bench.line.b, 1)
    # As when installed: the config's folder is closed to the daemon, and its store is not.
    guest.run("mkdir -p /var/lib/sspp; chown sspp /var/lib/sspp; chown root /etc/sspp")
    bench.start(*ports)
    guest.run("kill $daemon; wait $daemon")
    guest.unplug("TO-THE-RTU")
    guest.wait_for("! test -e /dev/ttyUSB0")
    with closing(Cable(9600, "8E1")) as other_line:
        bench.plug("OTHER-LINE", other_line.a, 0)
        assert "serial number TO-THE-RTU, which is not plugged in" in bench.refusal(*ports)
        bench.plug("TO-THE-RTU", bench.rtu_cable.a, 2)
        bench.start(*ports)
        assert "the plaintext port is /dev/ttyUSB2" in guest.run("cat /tmp/log")
        bench.poll(1)
        assert other_line.carried("a") == b""

        # The guest's store is in memory, so a boot would do this.
        guest.run("kill $daemon; wait $daemon; rm /var/lib/sspp/*")
        for _ in range(2):
            assert "plain.plaintext-adapter is in memory" in bench.refusal(*ports)
