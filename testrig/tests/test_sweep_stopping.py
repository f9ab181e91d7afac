"""Every wait ends: when the sweep is told to stop, and when what it waits for never comes."""

import os
import signal
import termios
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from processes import children, left_behind, signal_each, started

from sspp_rig.dnp3_stack import dnp3_devices
from sspp_rig.errors import RigError, StoppedError, wait_until
from sspp_rig.sweep.case import Case
from sspp_rig.sweep.device import ROUND_ROBIN
from sspp_rig.sweep.plan import Port
from sspp_rig.sweep.profiles import PROFILES
from sspp_rig.sweep.real.clock import RealClock
from sspp_rig.sweep.real.ports import OpenPort


@pytest.mark.parametrize(
    ("clock", "duration_s", "send", "number"),
    [
        ("real", 3, os.killpg, signal.SIGINT),
        ("real", 3, os.kill, signal.SIGTERM),
        ("virtual", 20_000, os.killpg, signal.SIGINT),
    ],
)
def test_a_stop_keeps_finished_cells_and_leaves_no_process(sweep, clock, duration_s, send, number):
    flags = ("--clock", clock, "--duration", duration_s, "--samples", "--jobs", 1)
    command = sweep.command(
        "--device", "fd2", "--baud", 9600, "--period", 1, "--test", "polling", *flags
    )
    with started(command) as rig:
        try:
            wait_until(lambda: len(list(sweep.out.glob("samples/*"))) >= 2, "two cells", 120)
            seen = wait_until(lambda: children(rig.pid), "the next cell")
        finally:
            send(rig.pid, number)
        complaint = rig.communicate()[1].decode()
    assert rig.returncode == 128 + number
    assert "stopped after" in complaint
    assert "Traceback" not in complaint
    assert left_behind(seen) == []
    assert 1 <= len(sweep.rows()) < 5
    assert "stopped early" in sweep.report()


def test_a_second_signal_ends_a_stop_that_hangs_and_leaves_no_process(sweep):
    flags = ("--clock", "real", "--device", "fd2", "--suite", 1, "--baud", 9600, "--period", 1)
    command = sweep.command(*flags, "--duration", 600)

    def is_polling():
        return list(children(rig.pid).values()).count("ssppd") == 2

    def has_obeyed():
        rig.send_signal(signal.SIGINT)
        return rig.poll() is not None

    with started(command) as rig:
        try:
            wait_until(is_polling, "both daemons", 120)
            seen = children(rig.pid)
            # An orderly stop waits for each cable to end, which these now never do.
            signal_each(seen, signal.SIGSTOP)
            wait_until(has_obeyed, "the rig to end")
        finally:
            if rig.poll() is None:
                signal_each([*children(rig.pid), rig.pid], signal.SIGKILL)
    assert rig.returncode == 128 + signal.SIGINT
    assert left_behind(seen) == []


@pytest.mark.parametrize("device", ["fd2", "opendnp3", "libmodbus"])
def test_a_stop_ends_the_wait_for_a_device_that_never_answers(cable, device):
    cable.cut("a")
    case, stop = Case(PROFILES[device], 9600, "external", seed=1), threading.Event()
    # Longer than a test may take.
    plan = replace(case.plan(case.device.polls, ROUND_ROBIN, timeout_s=600), min_cycles=1)
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(RealClock(stop, (cable.a, cable.b)).run, plan)
        try:
            wait_until(lambda: cable.carried("a"), "the first request")
        finally:
            stop.set()
        assert isinstance(run.exception(), StoppedError)


def test_a_stop_ends_the_wait_for_a_session(new_link):
    link, stop = new_link(start=False), threading.Event()
    link.line.cut("a")
    with ThreadPoolExecutor(1) as pool:
        start = pool.submit(link.start, stop)
        wait_until(lambda: link.line.carried("a"), "the master unit's OPN")
        stop.set()
        assert isinstance(start.exception(), StoppedError)


def test_opendnp3_gives_up_on_an_outstation_that_never_answers(cable):
    cable.cut("a")
    with (
        pytest.raises(RigError, match="did not answer"),
        dnp3_devices(cable.a, cable.b, timeout_s=0.05),
    ):
        pass


@pytest.mark.parametrize(("is_stopped", "error"), [(True, StoppedError), (False, RigError)])
def test_a_write_to_a_port_that_does_not_drain_ends(cable, is_stopped, error):
    stop = threading.Event()
    if is_stopped:
        stop.set()
    with closing(OpenPort(cable.a, Port(115200), stop)) as port:
        termios.tcflow(port, termios.TCOOFF)
        with pytest.raises(error, match=None if is_stopped else "has taken no output for 5 s"):
            port.write(b"request")
