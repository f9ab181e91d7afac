"""`ssppctl ports`, `check` and `survey` on a real kernel's UARTs and FTDI driver, in one boot."""

import json
import re
from contextlib import ExitStack, closing

import pytest
import serial
from guest import image
from guest.machine import Machine

from sspp_rig import frames
from sspp_rig.cable import Cable
from sspp_rig.link import make_pair

pytestmark = [pytest.mark.timeout(600), pytest.mark.long]

WANTED_UNITS = "/etc/systemd/system/getty.target.wants"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """A guest with a line on ttyS1 and an adapter, and the line's other end."""
    folder = tmp_path_factory.mktemp("guest")
    ports = ["--plaintext-port", "/dev/ttyUSB0", "--ciphertext-port", "/dev/ttyS1"]
    make_pair(folder / "pair", "modbus-rtu", "1", 19200, *ports)
    with ExitStack() as stack:
        line, spare = (stack.enter_context(closing(Cable(19200))) for _ in range(2))
        files = image.build(folder, folder / "pair" / "field")
        guest = stack.enter_context(closing(Machine(files, [line.b])))
        guest.wait_for_boot()
        guest.load_usb_drivers()
        guest.plug("FT0AAAAA", spare.b)
        guest.wait_for("test -e /dev/ttyUSB0")
        yield guest, stack.enter_context(serial.Serial(line.a))


def test_ports_lists_the_real_uarts_and_their_users(bench):
    guest, _ = bench
    guest.run("mkdir -p /dev/serial/by-id; ln -sf ../../ttyUSB0 /dev/serial/by-id/ftdi")
    guest.run("sleep 600 </dev/ttyUSB0 & holder=$!")
    guest.wait_for("grep -q sleep /proc/$holder/comm")
    console, free, adapter = json.loads(guest.run("ssppctl ports --json"))["ports"]
    guest.run("kill $holder; wait $holder")
    assert "ttyS3" in guest.run("ls /sys/class/tty")
    assert "/dev/ttyS0 is a kernel console" in console["warnings"][0]["cause"]
    assert (free["stable_name"], free["used_by"], free["warnings"]) == ("/dev/ttyS1", [], [])
    assert (adapter["stable_name"], adapter["driver"]) == ("/dev/serial/by-id/ftdi", "ftdi_sio")
    assert re.fullmatch("USB adapter 0403:6001, .*serial number FT0AAAAA", adapter["description"])
    assert [user["program"] for user in adapter["used_by"]] == ["sleep"]


def test_check_warns_until_each_remedy_is_applied(bench):
    guest, _ = bench
    check = "ssppctl check --config /etc/sspp/ssppd.toml"
    guest.run("echo 16 >/sys/class/tty/ttyUSB0/device/latency_timer")
    guest.run(f"mkdir -p {WANTED_UNITS}; touch {WANTED_UNITS}/serial-getty@ttyS1.service")
    warnings = guest.run(check)
    assert re.search("enabled to start.*systemctl mask --now serial-getty@ttyS1`", warnings)
    remedy = re.search("latency timer of 16 ms.*?`(.*?)`", warnings)[1]
    guest.run(remedy.replace("sudo ", ""))
    guest.run("ln -s /dev/null /etc/systemd/system/serial-getty@ttyS1.service")
    assert not re.search("getty|latency", guest.run(check))


def test_survey_sends_nothing_and_keys_nothing(bench):
    guest, line = bench
    assert "has no serial hardware" in guest.run("ssppctl survey /dev/ttyS3")
    assert "is a kernel console" in guest.run("ssppctl survey /dev/ttyS0")
    guest.run("ssppctl survey /dev/ttyS1 --baud 19200 --framing 8E1 >/tmp/out 2>&1 & survey=$!")
    guest.wait_for("grep -q Listening /tmp/out")
    octets = b"".join(frames.exchange_of("modbus-rtu", b"\xff\x00\r\x03")) * 2
    line.write(octets)
    guest.wait_for(f"grep -q '^1:.* rx:{len(octets)}' /proc/tty/driver/serial")
    uart = guest.run("grep ^1: /proc/tty/driver/serial")
    assert " tx:0 " in uart
    assert not re.search("RTS|DTR", uart)
    assert {"19200", "parenb", "parmrk"} <= set(guest.run("stty -F /dev/ttyS1 -a").split())
    report = guest.run("kill $survey; wait $survey; cat /tmp/out")
    assert re.search(r"^17 +2 +2 .* 8 +9$", report, re.MULTILINE)
