"""Real `ssppd` processes under faults. Exact timing is tested on the virtual clock."""

import fcntl
import os
import random
import re
import signal
import subprocess
import time
from contextlib import closing, contextmanager

import pytest
import serial

from sspp_rig import binaries, frames
from sspp_rig.cable import Cable
from sspp_rig.daemon import Daemon
from sspp_rig.devices import cross, open_devices
from sspp_rig.errors import wait_until
from sspp_rig.link import PROTOCOLS, protected_link


@contextmanager
def link_and_devices(*arguments, **options):
    with (
        protected_link(*arguments, **options) as link,
        open_devices(link.master_port, link.rtu_port) as devices,
    ):
        yield link, devices


def intercept(link, devices, frame):
    link.line.cut("a")
    link.forget_traffic()
    devices.master.write(frame)
    wait_until(link.data_messages_to_rtu, "the message")
    link.line.mend("a")
    return link.data_messages_to_rtu()[0]


def with_bad_tag(message):
    return message[: message.index(b"\xfa\x92") + 2] + b"\x11" * 10 + b"\xfa\x8c"


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("suite", ["1", "3"])
def test_bad_bytes_on_the_line_put_nothing_out(protocol, suite):
    with link_and_devices(protocol, suite, 19200) as (link, devices):
        command, _ = frames.small_exchange(protocol, 0xBAD)

        def refused(end, octets, unit, why):
            link.line.inject(end, octets)
            # Anything that the bad bytes put out would come ahead of this.
            devices.exchange(*frames.small_exchange(protocol))
            unit.wait_for_log(why)

        field = link.field_unit
        refused("a", command, field, "no message")
        refused("a", with_bad_tag(intercept(link, devices, command)), field, "ALARM: refused")
        refused("a", intercept(link, devices, command)[:-1], field, "truncated")
        refused("b", intercept(link, devices, command), link.master_unit, "reflected")
        refused("a", link.data_messages_to_rtu()[-1], field, "replayed")
        delayed = intercept(link, devices, command)
        time.sleep(3.2)
        refused("a", delayed, field, "late message")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_suite_2_raises_the_alarm_and_gives_no_frame_twice(protocol):
    config = "[session]\nmax_delay_ms = 20000\n"
    with link_and_devices(protocol, "2", 1200, extra_config=config) as (link, devices):
        command, _ = frames.small_exchange(protocol, 0xBAD)
        message = intercept(link, devices, command)
        # The trailer is kept back until the frame is out, however this machine stalls.
        trailer_at = message.index(b"\xfa\x92")
        link.line.inject("a", message[:trailer_at])
        assert devices.rtu.read(len(command)) == command
        link.line.inject("a", with_bad_tag(message)[trailer_at:] + message)
        link.field_unit.wait_for_log("ALARM: refused a message with a bad MAC")
        link.field_unit.wait_for_log("replayed")
        devices.exchange(*frames.small_exchange(protocol))


@pytest.mark.parametrize("killed", [(0,), (1,), (0, 1)], ids=["master", "field", "both"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_traffic_resumes_after_kill_9(protocol, killed):
    with link_and_devices(protocol, "1", 9600) as (link, devices):
        devices.exchange(*frames.small_exchange(protocol))
        for action in (Daemon.kill, Daemon.start):
            for index in killed:
                action(link.units[index])
        assert {2, 3} <= devices.poll_each_second(protocol, 4).keys()


def test_a_command_sent_while_the_unit_was_down_is_not_carried():
    with link_and_devices("dnp3", "1", 19200) as (link, devices):
        stale, _ = frames.small_exchange("dnp3", 0xBAD)
        link.master_unit.kill()
        devices.master.write(stale)
        wait_until(lambda: link.master_cable.carried("a") == stale, "the command to arrive")
        link.master_unit.start()
        link.master_unit.wait_for_log("session opened")
        cross(devices.master, devices.rtu, frames.small_exchange("dnp3")[0])


def test_rekeying_loses_no_frame():
    config = "[session]\nlifetime_s = 10\n"
    with link_and_devices("dnp3", "1", 19200, extra_config=config) as (link, devices):
        polls = 0
        while link.field_unit.log().count("session opened") < 2:
            polls += 1
            devices.exchange(*frames.small_exchange("dnp3", polls))
        devices.exchange(*frames.small_exchange("dnp3"))
        assert polls > 1


@pytest.mark.parametrize(("baud", "plaintext_baud"), [(300, 115200), (115200, 300), (2400, 9600)])
def test_each_port_has_its_own_speed(baud, plaintext_baud):
    with link_and_devices("modbus-rtu", "1", baud, plaintext_baud) as (link, devices):
        devices.exchange(*frames.small_exchange("modbus-rtu"))
        assert f"plaintext {plaintext_baud} 8N1, ciphertext {baud} 8N1" in link.field_unit.log()


def test_sigterm_closes_the_session_and_exits_cleanly():
    with protected_link("dnp3", "1", 19200) as link:
        assert link.field_unit.stop() == 0
        link.master_unit.wait_for_log("session closed by unit 2")


def test_a_flood_leaves_a_short_log_with_no_secret_in_it():
    with link_and_devices("dnp3", "1", 115200) as (link, devices):
        message = intercept(link, devices, frames.small_exchange("dnp3", 0xBAD)[0])
        noise = random.Random(1).randbytes(20)
        link.line.inject("a", (with_bad_tag(message) + noise) * 500 + b"\xfa\xa1\xff\xfa\x8c")
        link.field_unit.wait_for_log("abandoned")
        devices.exchange(*frames.small_exchange("dnp3"))
        link.field_unit.stop()
        log = link.field_unit.log()
        assert len(log.splitlines()) < 40
        assert re.search(r"bad MAC.*\(4\d\d times", log)
        assert not re.search("[0-9a-f]{16}", log, re.IGNORECASE)


def test_a_log_that_nobody_reads_does_not_stall_traffic(config, cable):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with closing(Cable(115200)) as line, serial.Serial(line.b, timeout=30) as far_end:
        ports = ["--plaintext-port", cable.a, "--ciphertext-port", line.a]
        command = [binaries.find("ssppd"), "--config", config, *ports]
        with subprocess.Popen(command, stderr=writer) as daemon:
            opening = far_end.read(3)
            daemon.kill()
    os.close(reader)
    os.close(writer)
    assert opening == b"\xfa\xa1\x21"


def test_a_port_is_made_raw_whatever_its_last_user_left(config, cable):
    with closing(Cable(115200)) as line:
        subprocess.run(["stty", "-F", line.a, "sane", "crtscts", "ixoff", "istrip"], check=True)
        daemon = Daemon(config, cable.a, line.a)
        modes = subprocess.check_output(["stty", "-F", line.a, "-a"], text=True).split()
        daemon.kill()
    cleared = {"crtscts", "ixon", "ixoff", "istrip", "icrnl", "opost", "icanon", "echo", "isig"}
    assert {f"-{mode}" for mode in cleared} <= set(modes)


def test_a_command_sent_while_the_unit_was_frozen_is_not_carried():
    with link_and_devices("dnp3", "1", 19200) as (link, devices):
        link.master_unit.process.send_signal(signal.SIGSTOP)
        os.waitpid(link.master_unit.process.pid, os.WUNTRACED)
        devices.master.write(frames.small_exchange("dnp3", 0xBAD)[0])
        time.sleep(3.2)
        link.master_unit.process.send_signal(signal.SIGCONT)
        link.master_unit.wait_for_log("held up")
        devices.exchange(*frames.small_exchange("dnp3"))
