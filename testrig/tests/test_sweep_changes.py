"""`compact-delta` in the sweep: traffic that changes, and a verdict that does not flatter it."""

import itertools
import threading
from dataclasses import replace

import pytest
from operating import ROOT, clean_run

from sspp_rig import frames
from sspp_rig.link import COMPACT, DELTA
from sspp_rig.sweep.case import Case
from sspp_rig.sweep.device import ROUND_ROBIN
from sspp_rig.sweep.experiments import timeout
from sspp_rig.sweep.experiments.clocks import Clocks
from sspp_rig.sweep.plan import EXTERNAL, Fault
from sspp_rig.sweep.recording import read_recording, recording_of
from sspp_rig.sweep.scenario import read_scenario
from sspp_rig.sweep.virtual import VirtualClock

PLANT = ROOT.parent / "shared/traffic/modbus-plant-conversation.txt"
FAST_PORTS = "baud = 1200\nplaintext_baud = 19200\n"
MODBUS = "protocol = 'modbus-rtu'\n" + FAST_PORTS
SIMULATOR = VirtualClock(threading.Event())


def plan_of(device, suite=DELTA, **changes):
    case = Case(device, 1200, suite, seed=1)
    return replace(case.plan(case.polls(ROUND_ROBIN), ROUND_ROBIN, None), **changes)


def in_order(plan):
    """Once round, and on into the next time."""
    return [plan.exchanges[index] for cycle in (*plan.cycles, plan.cycles[0]) for index in cycle]


def said(sweep):
    return " ".join(sweep.result.stdout.split())


@pytest.mark.parametrize("suite", [DELTA, EXTERNAL])
@pytest.mark.parametrize(
    ("setting", "count"), [("", 100), ("changing_percent = 0", 0), ("changing_percent = 10", 10)]
)
def test_so_many_points_change_in_every_turn(sweep, suite, setting, count):
    device = read_scenario(sweep.scenario(MODBUS + setting, [(8, 205)] * 2))
    exchanges = in_order(plan_of(device, suite))
    assert [each.request for each in exchanges] == [e.request for e in exchanges[:2]] * 65
    assert exchanges[0].request != exchanges[1].request
    for before, after in itertools.pairwise(each.response[0] for each in exchanges[::2]):
        assert frames.is_modbus(after)
        assert sum(before[at : at + 2] != after[at : at + 2] for at in range(3, 203, 2)) == count


def test_the_flag_holds_over_a_polls_share_and_that_over_the_scenarios(sweep):
    path = sweep.scenario(MODBUS + "changing_percent = 50", [(8, 205)] * 2)
    path.write_text(path.read_text() + "changing_percent = 0\n")

    def is_constant(device):
        exchanges = in_order(plan_of(device))
        return [len({each.response for each in exchanges[at::2]}) == 1 for at in (0, 1)]

    assert is_constant(read_scenario(path)) == [False, True]
    assert is_constant(replace(read_scenario(path), changing_percent=0)) == [True, True]


def test_a_devices_counters_run_on_from_poll_to_poll(sweep):
    def conversation(protocol, polls):
        line = f"protocol = '{protocol}'\n{FAST_PORTS}changing_percent = 0"
        return in_order(plan_of(read_scenario(sweep.scenario(line, polls))))

    exchanges = conversation("dnp3", [(18, 400, 1), (18, 17, 2), (24, 17, 1), (18, 30, 1)])
    own = [each for each in exchanges if each.request[4] == 1]
    for count, each in enumerate(own):
        assert all(map(frames.is_dnp3, (each.request, *each.response)))
        assert each.request[10] % 64 == count % 64
        assert each.request[11] % 16 == each.response[0][11] % 16 == count % 16
    segments = [frame[10] % 64 for each in own for frame in each.response]
    assert segments == [count % 64 for count in range(4 * 65)]

    exchanges = conversation("iec101", [(5, 1, 1), (5, 40, 2)])
    for address in (1, 2):
        toggling = [frames.iec101(0x5B | count % 2 << 5, address) for count in range(65)]
        assert [each.request for each in exchanges[address - 1 :: 2]] == toggling


@pytest.mark.parametrize(
    ("protocol", "sizes"),
    [
        ("dnp3", (18, 242)),
        ("modbus-rtu", (8, 205)),
        ("modbus-ascii", (17, 411)),
        ("iec101", (12, 208)),
    ],
)
def test_the_line_carries_more_as_more_of_200_bytes_change_even_on_a_timer(sweep, protocol, sizes):
    path = sweep.scenario(f"protocol = '{protocol}'\n{FAST_PORTS}", [sizes] * 2)
    path.write_text(path.read_text() + "every_s = 1\n")

    def bytes_per_poll(percent):
        device = replace(read_scenario(path), changing_percent=percent)
        outcome = SIMULATOR.run(plan_of(device, min_cycles=40))
        assert not outcome.lost
        return outcome.line_bytes / outcome.exchange.size

    none, tenth, every = map(bytes_per_poll, (0, 10, 100))
    assert none + 20 < tenth < 100
    assert 228 < every < 260


def test_a_recording_keeps_its_order_and_its_responses_gain_nothing_by_going_round():
    read = frames.exchange_of("modbus-rtu", bytes(100))[0]
    replies = [frames.exchange_of("modbus-rtu", bytes([n]) + bytes(99))[1] for n in range(3)]
    sent = [each for reply in replies for each in ((True, read), (False, reply))]
    device = replace(recording_of("", sent), plaintext_baud=19200)
    plan = plan_of(device, min_cycles=4)
    assert [each.response[0] for each in in_order(plan)[:3]] == replies
    is_whole = SIMULATOR.run(plan).last_byte_s > 100 / 120
    assert list(is_whole) == [True, False, False] * 4


@pytest.mark.skipif(not PLANT.exists(), reason="there is no ../shared/traffic")
def test_the_plants_conversation_is_replayed_as_it_was_recorded():
    lines = (line.split() for line in PLANT.read_text().splitlines() if line[0] != "#")
    recorded = [bytes.fromhex(frame) for _, frame in lines]
    plan = plan_of(read_recording(PLANT))
    exchanges = (plan.exchanges[index] for index in plan.cycles[0])
    assert [frame for each in exchanges for frame in (each.request, *each.response)] == recorded


def test_the_verdict_shows_a_gain_with_its_warning_and_what_it_assumed(sweep):
    line = sweep.scenario(MODBUS, [(8, 105)])
    flags = ("--scenario", line, "--suite", f"{COMPACT},{DELTA}", "--test", "polling")
    compact, delta = sweep(*flags, "--duration", 60, "--changing-percent", 5)
    assert delta["scan_s"] < compact["scan_s"] / 2
    assert delta["timeout_needed_s"] > compact["last_byte_max_s"]
    assert "Suite to choose: compact " in said(sweep)
    for words in (
        f"a scan of {delta['scan_s']:.2f} s, in place of {compact['scan_s']:.2f} s",
        f"whole reply, as on a first poll or after a loss: {delta['restart_timeout_s'] * 1000:.0f}",
        "shows an eavesdropper how much has changed",
        "5 % of points in each poll",
    ):
        assert words in said(sweep)
        assert words in sweep.report()


@pytest.mark.long
def test_a_scenario_is_swept_in_it_by_default_and_at_its_worst(sweep):
    rows = sweep("--scenario", sweep.scenario(MODBUS, [(8, 255)]), "--duration", 60)
    assert DELTA in {row["suite"] for row in rows}
    assert "100 % of points in each poll Where changing_percent is not set" in said(sweep)
    assert f"If you choose {DELTA}" not in said(sweep)
    acted_s = {row["suite"]: row["acted_mean_s"] for row in sweep.rows("control")}
    assert acted_s[DELTA] >= acted_s[COMPACT]


@pytest.mark.parametrize("shared", ["", "topology = 'multi-drop'\nduplex = 'half'"])
def test_the_timeout_covers_a_burst_of_change_and_a_loss_and_is_not_far_too_long(sweep, shared):
    # With slow ports, it costs most to wait for a reply that then proves all new.
    line = f"protocol = 'modbus-rtu'\nbaud = 1200\nplaintext_baud = 2400\n{shared}"
    quiet = read_scenario(sweep.scenario(f"{line}\nchanging_percent = 0", [(8, 205)]))
    clocks = Clocks(SIMULATOR, SIMULATOR, 0)
    longest_s = timeout.measure(clocks, Case(quiet, 1200, DELTA, seed=1)).longest_s
    plan = plan_of(replace(quiet, changing_percent=100), master_timeout_s=longest_s)
    bursts = [cycle for cycle in plan.cycles[:8] for _ in range(6)]
    faults = [Fault(20, "line", False), Fault(25, "line", True)]
    outcome = SIMULATOR.run(replace(plan, cycles=bursts, faults=faults, min_cycles=len(bursts)))
    assert outcome.lost
    assert outcome.longest_s <= longest_s < 1.15 * outcome.longest_s


@pytest.mark.long
def test_real_daemons_send_only_what_changed(sweep):
    line = sweep.scenario("protocol = 'dnp3'\nbaud = 9600\nplaintext_baud = 115200", [(18, 292)])
    line.write_text(line.read_text() + line.read_text().partition("115200")[2] + "every_s = 1\n")
    flags = ("--scenario", line, "--clock", "real", "--suite", DELTA, "--duration", 5)

    def bytes_per_poll(percent):
        (row,) = sweep(*flags, "--changing-percent", percent)
        return not row["lost_polls"] and row["line_bytes"] / row["polls"]

    tenth, every = (clean_run(lambda p=p: bytes_per_poll(p), "polling") for p in (10, 100))
    assert 2 * tenth < 270 < every
