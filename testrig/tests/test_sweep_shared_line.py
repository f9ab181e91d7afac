"""The sweep on shared and half-duplex lines, and with Modbus ASCII, IEC 101 and streams."""

import pytest

from sspp_rig import frames
from sspp_rig.errors import InputError
from sspp_rig.sweep.scenario import read_scenario

MULTI_DROP = ("--suite", "none,1", "--test", "multi-drop")


def scenario(sweep, settings, addresses=(3, 200, 3)):
    return sweep.scenario(settings, [(17, 25, address) for address in addresses])


def test_a_shared_line_is_set_against_the_same_line_bare(sweep):
    flags = ("--device", "fd2,fd3", "--baud", 2400, "--duration", 60, "--samples", "--uart=ideal")
    rows = sweep(*flags, *MULTI_DROP, table="multi-drop")
    assert not (sweep.out / "results.csv").exists()
    assert {(row["drops"], row["lost_polls"]) for row in rows} == {(3, 0)}
    assert len({row["samples"] for row in rows}) == 8
    assert [row["duplex"] for row in rows] == ["full", "half"] * 4
    bare, _, full, half = rows[:4]
    assert bare["pcph"] == pytest.approx(3600 / (35 / 240 + 0.02 + 0.1))
    assert bare["line_bytes"] == 35 * bare["polls"]
    assert half["percent_of_baseline"] == pytest.approx(100 * half["pcph"] / bare["pcph"])
    assert 89 <= full["added_s"] * 240 < half["added_s"] * 240
    assert "on a shared line of 3" in sweep.report()
    # A handshake is over 100 characters, and none is among the polls or their bytes.
    assert (full["max_s"] - full["min_s"]) * 240 < 10
    assert full["line_bytes"] / full["polls"] == pytest.approx(35 + 2 * 26, abs=1)


def test_64_drops_are_each_polled_and_lose_nothing(sweep):
    flags = ("--device", "fd2", "--baud", 1200, "--drops", 64, "--duration", 1)
    rows = sweep(*flags, *MULTI_DROP, table="multi-drop")
    assert [(row["drops"], row["polls"], row["lost_polls"]) for row in rows] == [(64, 64, 0)] * 4


def test_a_shared_line_runs_on_the_real_clock(sweep):
    flags = ("--clock", "real", "--device", "fd2", "--baud", 9600, "--duration", 3)
    rows = sweep(*flags, *MULTI_DROP, table="multi-drop")
    assert [(row["clock"], row["drops"]) for row in rows] == [("real", 3)] * 4
    assert all(row["lost_polls"] == 0 and row["polls"] >= 3 for row in rows)
    assert all(row["last_byte_min_s"] > (35 + 2 * 26) / 960 for row in rows[2:])


@pytest.mark.parametrize("protocol", ["dnp3", "modbus-rtu", "modbus-ascii", "iec101"])
def test_a_multi_drop_scenario_runs_every_test(sweep, protocol):
    settings = f"protocol = '{protocol}'\nbaud = 9600\ntopology = 'multi-drop'\nduplex = 'half'"
    flags = ("--scenario", scenario(sweep, settings), "--suite", 1, "--duration", 30)
    (row,) = sweep(*flags)
    half = sweep.rows("multi-drop")[1]
    assert (half["drops"], half["duplex"], half["pcph"]) == (2, "half", row["pcph"])
    assert row["lost_polls"] == sweep.rows("control")[0]["failed"] == 0
    assert row["last_byte_max_s"] < sweep.rows("window")[0]["window_s"] + 0.01
    assert row["last_byte_max_s"] < row["timeout_needed_s"]
    for fault in sweep.rows("failover"):
        assert (fault["recovered"], fault["lost_in_outages"] > 300) == (10, True)


def test_half_duplex_slows_a_pair_on_both_clocks(sweep):
    def fastest_s(duplex, clock):
        # With a slower port, a half-duplex burst would starve if it began at once.
        line = f"protocol = 'dnp3'\nbaud = 4800\nplaintext_baud = 2400\nduplex = '{duplex}'"
        path = scenario(sweep, line, [3])
        flags = ("--suite", 1, "--test", "polling", "--duration", 1, "--clock", clock)
        return sweep("--scenario", path, *flags)[0]["last_byte_min_s"]

    slowed_s = fastest_s("full", "virtual") + 5 / 480
    assert fastest_s("half", "virtual") > slowed_s
    assert fastest_s("half", "real") > slowed_s


def test_modbus_ascii_frames_have_the_sizes_asked_for(sweep):
    assert frames.modbus_ascii(bytes.fromhex("1103006b0003")) == b":1103006B00037E\r\n"
    device = read_scenario(scenario(sweep, "protocol = 'modbus-ascii'\nbaud = 1200"))
    exchange = device.polls[0].variants[0]
    assert exchange.request == frames.modbus_ascii(bytes.fromhex("030300000003"))
    assert [len(frame) for frame in exchange.response] == [25]


def test_iec_101_frames_have_the_sizes_asked_for(sweep):
    sizes = [(4, 1), (5, 5), (6, 9), (261, 261)]
    path = sweep.scenario("protocol = 'iec101'\nbaud = 1200", [(*each, 1) for each in sizes])
    polls = read_scenario(path).polls
    made = [(len(p.variants[0].request), len(p.variants[0].response[0])) for p in polls]
    assert made == [(5, 1), (5, 5), (8, 9), (261, 261)]
    assert [each.request.hex() for each in polls[0].variants[:2]] == ["105b015c16", "107b017c16"]
    assert polls[0].variants[0].response == (b"\xe5",)
    assert polls[2].variants[3].response[0].hex() == "680303680801030c16"


@pytest.mark.parametrize("protocol", ["iec101", "transparent"])
def test_a_poll_that_one_byte_answers_runs_on_both_clocks(sweep, protocol):
    path = sweep.scenario(f"protocol = '{protocol}'\nbaud = 4800", [(5, 1, 3)])
    flags = ("--scenario", path, "--suite", "compact", "--test", "polling", "--duration", 1)
    virtual, real = (sweep(*flags, "--clock", clock)[0] for clock in ("virtual", "real"))
    assert virtual["lost_polls"] == real["lost_polls"] == 0
    assert min(virtual["last_byte_min_s"], real["last_byte_min_s"]) > 0.02 + (6 + 30) / 480


def test_transparent_mode_carries_a_long_response_and_has_no_controls_or_drops(sweep):
    settings = "protocol = 'transparent'\nbaud = 9600"
    path = sweep.scenario(settings, [(1, 3000, 3)])
    (row,) = sweep("--scenario", path, "--suite", "compact", "--test", "polling", "--duration", 30)
    assert (row["lost_polls"], row["last_byte_min_s"] > (3000 + 1024) / 960) == (0, True)
    assert "control" not in read_scenario(path).tests
    with pytest.raises(InputError, match=":2: topology: transparent mode has no address"):
        read_scenario(scenario(sweep, f"topology = 'multi-drop'\n{settings}"))


def test_too_many_sites_are_refused(sweep):
    path = scenario(sweep, "topology = 'multi-drop'\nprotocol = 'dnp3'\nbaud = 1200", range(101))
    with pytest.raises(InputError, match=":2: topology: the polls name 101 sites"):
        read_scenario(path)
