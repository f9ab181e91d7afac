"""The real clock. A machine can stall, so times are only held to what no stall can shorten."""

import threading
from dataclasses import replace

import pytest
from operating import clean_run

from sspp_rig import frames
from sspp_rig.link import open_link
from sspp_rig.sweep.case import Case
from sspp_rig.sweep.device import ROUND_ROBIN
from sspp_rig.sweep.plan import Port, Wiring
from sspp_rig.sweep.profiles import PROFILES
from sspp_rig.sweep.real.clock import RealClock
from sspp_rig.sweep.real.receiver import Receiver

SHORT = ("--baud", 9600, "--period", "round-robin", "--duration", 2)


def assert_protection_shows(bare, protected):
    for row in (bare, protected):
        assert row["pcph"] > 0
        assert row["lost_polls"] == 0
    assert (bare["clock"], bare["suite"]) == ("real", "none")
    # Holdback sends the markers, header and tag each way before the response can begin.
    assert protected["last_byte_min_s"] > (15 + 2 * 26) / 960


@pytest.mark.parametrize("device", ["fd2", "fd3", "opendnp3", "libmodbus"])
def test_each_kind_of_device_is_polled_through_daemons(sweep, device):
    def run():
        rows = sweep("--clock", "real", "--device", device, "--suite", "none,1", *SHORT)
        # A stall puts a gap in a frame, which only Modbus minds.
        return not any(r["lost_polls"] and r["protocol"] == "modbus-rtu" for r in rows) and rows

    bare, protected = clean_run(run, "polling with no loss")
    assert_protection_shows(bare, protected)
    per_poll = [row["line_bytes"] / row["polls"] for row in (bare, protected)]
    assert per_poll[1] - per_poll[0] == pytest.approx(52, abs=8)


def test_a_uart_holds_input_back_at_both_ports_of_each_unit():
    stop, exchange = threading.Event(), frames.small_exchange("modbus-rtu")
    with open_link("modbus-rtu", "1", 2400, uart="pl011") as link:
        characters = clean_run(lambda: link.devices.time(exchange, 2400, stop), "a poll")
    # The ideal wire takes 15 + 71, and each of the four receivers waits for a silence of 3.2.
    assert characters > 15 + 71 + 4 * 3


@pytest.mark.parametrize("device", ["fd2", "opendnp3"])
def test_whatever_is_between_two_ports_is_measured(new_link, sweep, device):
    link = new_link("dnp3", "1", 9600)
    ports = ("--master-port", link.master_port, "--rtu-port", link.rtu_port)
    bare, external = sweep("--device", device, *ports, *SHORT)
    assert len(link.data_messages_to_rtu()) >= external["polls"]
    assert_protection_shows(bare, external)
    assert (external["suite"], external["line_bytes"]) == ("external", None)
    assert "whatever was wired" in sweep.report()


def test_two_ports_with_nothing_between_them_lose_every_poll(sweep, cable):
    cable.cut("a")
    ports = ("--master-port", cable.a, "--rtu-port", cable.b)
    _, row = sweep("--device", "fd2", *ports, *SHORT)
    assert (row["pcph"], row["mean_s"], row["timeout_needed_s"]) == (0, None, None)
    assert row["lost_polls"] == row["polls"] > 0


def test_a_recording_is_replayed_whole(sweep, tmp_path):
    request, response = (frame.hex() for frame in frames.long_exchange("dnp3"))
    path = tmp_path / "capture.txt"
    path.write_text(f"O {response}\nM {request}\nM {request}\nO {response}\nO {response}\n")
    flags = ("--clock", "real", "--suite", 2, "--baud", 19200, "--duration", 0.1)
    (row,) = sweep("--frames", path, *flags)
    assert (row["polls"], row["lost_polls"]) == (4, 0)


def test_real_daemons_recover_from_each_fault(sweep):
    flags = ("--clock", "real", "--device", "fd2", "--suite", 1, "--baud", 9600)
    rows = sweep(*flags, "--test", "failover", table="failover")
    assert [(row["recovered"], row["lost_in_outages"] > 0) for row in rows] == [(1, True)] * 3


@pytest.mark.parametrize(("protocol", "is_heard"), [("dnp3", True), ("modbus-rtu", False)])
def test_a_pyserial_modbus_device_drops_a_frame_with_a_gap(protocol, is_heard):
    def hears(gap_s):
        receiver = Receiver(Wiring(protocol, "none", Port(1200), Port(1200)))
        list(receiver.hear(b"abcd", 1.0))
        list(receiver.hear(b"efgh", 1.0 + 4 / 120 + gap_s))
        return receiver.has_just_heard(b"abcdefgh") is not None

    assert hears(0.016)
    assert hears(0.05) == is_heard


@pytest.mark.parametrize("device", ["fd2", "opendnp3"])
def test_noise_begins_once_the_link_is_up(device):
    case = Case(PROFILES[device], 19200, "1", seed=1)
    plan = case.plan(case.device.polls, ROUND_ROBIN, timeout_s=1)
    # No handshake could cross this.
    noisy = replace(plan, wiring=replace(plan.wiring, bit_error_rate=0.1), min_cycles=1)
    assert RealClock(threading.Event()).run(noisy).lost == 1
