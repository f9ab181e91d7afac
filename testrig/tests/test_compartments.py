"""The daemon's three processes. What each is forbidden is tried beside the code that forbids it."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from operating import ctl, key_file
from processes import frozen, has_ended, key_process, port_process, thread_names, threads

from sspp_rig import frames
from sspp_rig.errors import PATIENCE_S, wait_until

FORGED_OPN = bytes.fromhex("FAA1 21 0001 0002 00" + "11" * 14 + "FA92" + "11" * 10 + "FA8C")
# Its number on x86-64.
RECVFROM = "45"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can look inside ssppd")


def memory(pid):
    # A thread that ends takes its signal stack away.
    wait_until(lambda: "client" not in thread_names(pid), "ssppd to finish with ssppctl")
    regions = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as file:
        spans = ((int(start, 16), int(end, 16)) for start, end in regions)
        return b"".join(os.pread(file.fileno(), end - start, start) for start, end in spans)


def stored_key(unit):
    return bytes.fromhex(key_file(unit)["key"])


@needs_root
def test_no_long_term_key_is_ever_outside_the_key_process(link):
    first = stored_key(link.master_unit)
    ctl(link.master_unit, "rotate")
    second = stored_key(link.master_unit)
    for unit in link.units:
        ctl(unit, "reload")
        assert second in memory(key_process(unit))
        seen = memory(unit.process.pid) + memory(port_process(unit))
        assert str(unit.config).encode() in seen
        for key in (first, second):
            assert key[:16] not in seen
            assert key[16:] not in seen
            assert key.hex()[32:].encode() not in seen


@needs_root
def test_only_the_line_process_has_a_port_and_every_thread_is_filtered(link):
    unit = link.field_unit

    def terminals(pid):
        opened = (path for path in Path(f"/proc/{pid}/fd").iterdir() if int(path.name) > 2)
        return sum(str(path.readlink()).startswith("/dev/pts/") for path in opened)

    processes = (unit.process.pid, key_process(unit), port_process(unit))
    assert list(map(terminals, processes)) == [2, 0, 0]
    for pid in processes:
        for thread in threads(pid):
            assert "Seccomp:\t2" in (thread / "status").read_text()
    assert "by seccomp" not in unit.log()
    assert "could read" not in unit.log()


def test_frames_pass_without_the_key_process_being_asked(new_link):
    link = new_link("dnp3", "compact")
    with frozen(*map(key_process, link.units)):
        for _ in range(20):
            link.poll()


@needs_root
def test_a_command_sent_while_the_key_process_held_the_unit_up_is_not_carried(link):
    unit = link.master_unit
    link.poll()
    with frozen(key_process(unit)):
        link.line.inject("b", FORGED_OPN)
        call = Path(f"/proc/{unit.process.pid}/syscall")
        wait_until(lambda: call.read_text().split()[0] == RECVFROM, "the unit to ask for a key")
        link.devices.master.write(frames.small_exchange("dnp3", 0xBAD)[0])
        time.sleep(3.2)
    unit.wait_for_log("held up")
    link.poll()


def test_either_process_ends_with_the_other_and_a_restart_mends_it(link):
    unit = link.master_unit
    os.kill(key_process(unit), signal.SIGKILL)
    assert unit.process.wait(PATIENCE_S) == 1
    assert "the key process has ended" in unit.log()
    unit.start()
    others = key_process(unit), port_process(unit)
    unit.kill()
    wait_until(lambda: all(map(has_ended, others)), "the other processes to end")
    unit.start()
    unit.wait_for_log("session opened")
    link.poll()


def test_a_stop_signal_to_both_processes_still_closes_the_session(link):
    os.kill(key_process(link.master_unit), signal.SIGTERM)
    assert link.master_unit.stop() == 0
    link.field_unit.wait_for_log("session closed by unit 1")
