"""Real `ssppd` processes under faults. Exact timing is tested on the virtual clock."""

import fcntl
import os
import random
import re
import subprocess
import time

import pytest
from operating import PATIENT_SESSION
from processes import frozen

from sspp_rig import binaries, frames
from sspp_rig.daemon import Daemon
from sspp_rig.errors import wait_until
from sspp_rig.link import PROTOCOLS


def intercept(link, frame):
    link.line.cut("a")
    link.forget_traffic()
    link.devices.master.write(frame)
    wait_until(link.data_messages_to_rtu, "the message")
    link.line.mend("a")
    return link.data_messages_to_rtu()[0]


def with_bad_tag(message):
    return message[: message.index(b"\xfa\x92") + 2] + b"\x11" * 10 + b"\xfa\x8c"


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("suite", ["1", "3"])
def test_bad_bytes_on_the_line_put_nothing_out(new_link, protocol, suite):
    link = new_link(protocol, suite, 19200)
    command, _ = frames.small_exchange(protocol, 0xBAD)

    def refused(end, octets, unit, why):
        link.line.inject(end, octets)
        # Anything that the bad bytes put out would come ahead of this.
        link.poll()
        unit.wait_for_log(why)

    field = link.field_unit
    refused("a", command, field, "do not form a message")
    refused("a", with_bad_tag(intercept(link, command)), field, "ALARM: refused")
    refused("a", intercept(link, command)[:-1], field, "truncated")
    refused("b", intercept(link, command), link.master_unit, "reflected")
    refused("a", link.data_messages_to_rtu()[-1], field, "replayed")
    delayed = intercept(link, command)
    time.sleep(3.2)
    refused("a", delayed, field, "late message")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_suite_2_raises_the_alarm_and_gives_no_frame_twice(new_link, protocol):
    link = new_link(protocol, "2", 1200, extra_config=PATIENT_SESSION)
    command, _ = frames.small_exchange(protocol, 0xBAD)
    message = intercept(link, command)
    # The trailer is kept back until the frame is out, however this machine stalls.
    trailer_at = message.index(b"\xfa\x92")
    link.line.inject("a", message[:trailer_at])
    assert link.devices.rtu.read(len(command)) == command
    link.line.inject("a", with_bad_tag(message)[trailer_at:] + message)
    link.field_unit.wait_for_log("ALARM: refused a message with a bad MAC")
    link.field_unit.wait_for_log("replayed")
    link.poll()


@pytest.mark.parametrize("killed", [(0,), (1,), (0, 1)], ids=["master", "field", "both"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_traffic_resumes_after_kill_9(new_link, protocol, killed):
    link = new_link(protocol, "1", 9600)
    link.poll()
    for action in (Daemon.kill, Daemon.start):
        for index in killed:
            action(link.units[index])
    assert {2, 3} <= link.devices.poll_each_second(protocol, 4).keys()


def test_a_command_sent_while_the_unit_was_down_is_not_carried(link):
    stale, _ = frames.small_exchange("dnp3", 0xBAD)
    link.master_unit.kill()
    link.devices.master.write(stale)
    wait_until(lambda: link.master_cable.carried("a") == stale, "the command to arrive")
    link.master_unit.start()
    link.master_unit.wait_for_log("session opened")
    link.poll()


def test_rekeying_loses_no_frame(new_link):
    link = new_link(baud=19200, extra_config="[session]\nlifetime_s = 10\n")
    polls = 0
    while link.field_unit.log().count("session opened") < 2:
        polls += 1
        link.poll(polls)
    link.poll()
    assert polls > 1


@pytest.mark.parametrize(("baud", "plaintext_baud"), [(300, 115200), (115200, 300), (2400, 9600)])
def test_each_port_has_its_own_speed(new_link, baud, plaintext_baud):
    link = new_link("modbus-rtu", "1", baud, plaintext_baud)
    link.poll()
    assert f"plaintext {plaintext_baud} 8N1, ciphertext {baud} 8N1" in link.field_unit.log()


def test_sigterm_closes_the_session_and_exits_cleanly(link):
    assert link.field_unit.stop() == 0
    link.master_unit.wait_for_log("session closed by unit 2")


def test_a_flood_leaves_a_short_log_with_no_secret_in_it(link):
    message = intercept(link, frames.small_exchange("dnp3", 0xBAD)[0])
    noise = random.Random(1).randbytes(20)
    link.line.inject("a", (with_bad_tag(message) + noise) * 500 + b"\xfa\xa1\xff\xfa\x8c")
    link.field_unit.wait_for_log("abandoned")
    link.poll()
    link.field_unit.stop()
    log = link.field_unit.log()
    assert len(log.splitlines()) < 40
    assert re.search(r"bad MAC.*\(4\d\d times", log)
    assert not re.search("[0-9a-f]{16}", log, re.IGNORECASE)


def test_a_log_that_nobody_reads_does_not_stall_traffic(new_link):
    link = new_link(start=False)
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    plaintext, ciphertext = link.master_unit.ports
    command = [binaries.find("ssppd"), "--config", link.master_unit.config]
    command += ["--plaintext-port", plaintext, "--ciphertext-port", ciphertext]
    with binaries.running(command, stderr=writer):
        link.field_unit.start()
        link.field_unit.wait_for_log("session opened")
        link.poll()
    os.close(reader)
    os.close(writer)


def test_a_port_is_made_raw_whatever_its_last_user_left(new_link):
    link = new_link(start=False)
    subprocess.run(["stty", "-F", link.line.a, "sane", "crtscts", "ixoff", "istrip"], check=True)
    link.master_unit.start()
    modes = subprocess.check_output(["stty", "-F", link.line.a, "-a"], text=True).split()
    cleared = {"crtscts", "ixon", "ixoff", "istrip", "icrnl", "opost", "icanon", "echo", "isig"}
    assert {f"-{mode}" for mode in cleared} <= set(modes)


def test_a_command_sent_while_the_unit_was_frozen_is_not_carried(link):
    with frozen(link.master_unit.process.pid):
        link.devices.master.write(frames.small_exchange("dnp3", 0xBAD)[0])
        time.sleep(3.2)
    link.master_unit.wait_for_log("held up")
    link.poll()
