"""The study on the virtual clock, against the report's tables and against arithmetic."""

import itertools
import re
import statistics
import subprocess

import pytest
from operating import read_csv

from sspp_rig.link import SUITES
from sspp_rig.sweep.case import Case
from sspp_rig.sweep.device import ROUND_ROBIN
from sspp_rig.sweep.experiments import polling
from sspp_rig.sweep.experiments.clocks import Clocks
from sspp_rig.sweep.plan import Outcome
from sspp_rig.sweep.profiles import PROFILES
from sspp_rig.sweep.published import PUBLISHED

BAUDS = (1200, 2400, 4800, 9600, 19200)
# The "Average" columns of PNNL-17117, for a cycle every 1, 2, 3 and 5 s.
TABLE_3 = {
    baud: [s] * 4 for baud, s in zip(BAUDS, (0.1708, 0.0954, 0.0577, 0.0388, 0.0294), strict=True)
}
TABLE_4 = {
    1200: (0.1056, 0.1061, 0.1062, 0.1058),
    2400: (0.0556, 0.0555, 0.0556, 0.0556),
    4800: (0.0304, 0.0303, 0.0305, 0.0304),
    9600: (0.0177, 0.0178, 0.0179, 0.0179),
    19200: (0.0116, 0.0117, 0.0116, 0.0116),
}
POLLING = ("--test", "polling")
# What protection adds can then be worked out by hand.
IDEAL = ("--uart", "ideal")


@pytest.mark.parametrize(
    ("device", "table", "requests"), [("fd2", TABLE_3, 1), ("fd3", TABLE_4, 3)]
)
def test_the_baselines_match_the_reports(sweep, device, table, requests):
    rows = sweep("--device", device, "--suite", "none", "--period", "1,2,3,5", *POLLING)
    assert len(rows) == 20
    for row in rows:
        assert row["pcph"] == requests * 3600 / row["period_s"]
        published_s = table[row["baud"]][(1, 2, 3, 5).index(row["period_s"])]
        assert row["mean_s"] == pytest.approx(published_s, rel=0.02)


def test_fd1_varies_and_loses_slots_to_class_0_as_in_table_2(sweep):
    rows = sweep("--device", "fd1", "--suite", "none", "--period", 1, *POLLING)
    assert [row["pcph"] for row in rows] == pytest.approx([3383, 3506, 3546, 3560, 3569], rel=0.01)
    assert [row["mean_s"] for row in rows] == pytest.approx(
        [0.431, 0.322, 0.286, 0.264, 0.248], rel=0.05
    )
    assert [row["stdev_s"] for row in rows] == pytest.approx([0.1] * 5, rel=0.1)


def test_a_cell_adds_up_and_agrees_with_its_samples(sweep):
    flags = ("--device", "fd2", "--baud", 2400, "--period", "2,round-robin", "--samples", *IDEAL)
    rows = {(r["suite"], r["scheme"]): r for r in sweep(*flags, "--suite", "none,1", *POLLING)}
    bare, protected = rows["none", "round-robin"], rows["1", "round-robin"]
    assert bare["pcph"] == pytest.approx(3600 / (35 / 240 + 0.02 + 0.1))
    assert bare["last_byte_mean_s"] == pytest.approx(35 / 240 + 0.02, abs=1e-6)
    assert bare["line_bytes"] == 35 * bare["polls"]
    assert protected["percent_of_baseline"] == pytest.approx(100 * protected["pcph"] / bare["pcph"])
    assert protected["added_s"] * 240 == pytest.approx(89, abs=1)
    assert protected["line_bytes"] / protected["polls"] == pytest.approx(35 + 2 * 26, abs=1)
    # The hour holds twelve class 0 polls, which are not cycles.
    assert (rows["1", "time-slice"]["polls"], rows["1", "time-slice"]["pcph"]) == (1812, 1800)

    times_s = sorted(
        float(row["first_byte_s"]) for row in read_csv(sweep.out / protected["samples"])
    )
    mean_s, stdev_s = statistics.mean(times_s), statistics.stdev(times_s)
    expected = (
        len(times_s),
        times_s[0],
        mean_s,
        times_s[-1],
        stdev_s,
        times_s[len(times_s) * 99 // 100],
    )
    columns = ("polls", "min_s", "mean_s", "max_s", "stdev_s", "p99_s")
    assert tuple(protected[column] for column in columns) == pytest.approx(expected, abs=2e-6)
    assert protected["rel_stdev_percent"] == pytest.approx(100 * stdev_s / mean_s, rel=1e-3)


@pytest.mark.parametrize(
    ("devices", "periods"),
    [("fd3", "round-robin"), pytest.param("fd1,fd2,fd3", "1,round-robin", marks=pytest.mark.long)],
)
def test_every_suite_loses_no_poll_in_an_hour_at_1200_baud(sweep, devices, periods):
    rows = sweep("--device", devices, "--baud", 1200, "--period", periods, *POLLING)
    assert {row["suite"] for row in rows} == {"none", *SUITES}
    assert {row["device"] for row in rows} == set(devices.split(","))
    assert [row for row in rows if row["lost_polls"] or row["duration_s"] < 3600] == []


def test_a_seed_repeats_its_sweep_exactly_and_another_does_not(sweep):
    flags = ("--device", "fd1", "--suite", 2, "--baud", 1200, "--duration", 20, "--period", 5)

    def files():
        return {path.name: path.read_bytes() for path in sweep.out.iterdir()}

    sweep(*flags)
    first = files()
    assert len(first) == 7
    # In another process, with other hashes.
    subprocess.run(sweep.command(*flags, "--jobs", 5), check=True)
    assert files() == first
    sweep(*flags, "--seed", 2, *POLLING)
    assert files()["results.csv"] != first["results.csv"]
    # The baseline is measured, but was not asked for.
    assert [(row["suite"], row["percent_of_baseline"]) for row in sweep.rows()] == [("2", 100)]


def test_a_control_takes_two_exchanges_in_dnp3_and_one_in_modbus(sweep):
    flags = ("--device", "fd2,fd3", "--suite", "none,1", "--baud", 2400, "--test", "control")
    bare, protected, _, modbus = sweep(*flags, *IDEAL, table="control")
    assert bare["acted_mean_s"] == pytest.approx((35 + 37 + 35) / 240 + 0.02, abs=1e-6)
    assert bare["confirmed_mean_s"] == pytest.approx(2 * ((35 + 37) / 240 + 0.02), abs=1e-6)
    assert bare["select_to_operate_max_s"] == pytest.approx((37 + 35) / 240 + 0.02, abs=1e-6)
    assert protected["confirmed_added_s"] * 240 == pytest.approx(2 * (35 + 37 + 2 * 27), abs=2)
    assert modbus["acted_added_s"] * 240 == pytest.approx(8 + 28, abs=1)
    assert (protected["failed"], modbus["failed"], modbus["select_to_operate_max_s"]) == (
        0,
        0,
        None,
    )


def test_the_window_is_the_longest_exchange(sweep):
    flags = ("--device", "fd2", "--suite", "none,1", "--baud", 2400, "--test", "window")
    bare, protected = sweep(*flags, *IDEAL, table="window")
    assert bare["window_s"] == 0.166
    assert 89 <= (protected["window_s"] - bare["window_s"]) * 240 <= 94


def test_every_fault_costs_polls_and_is_recovered_from(sweep):
    flags = ("--device", "fd2,fd3", "--baud", "1200,9600", "--test", "failover")
    rows = sweep(*flags, table="failover")
    assert {row["fault"] for row in rows} == {"cut line", "master unit power", "field unit power"}
    for row in rows:
        assert row["recovered"] == row["trials"] == 10
        assert row["lost_in_outages"] > 300
        assert row["most_lost_after_repair"] <= 2
        assert 0 < row["recovery_max_s"] < (10 if row["baud"] == 1200 else 3.5)


def test_noise_loses_polls_by_the_bits_that_each_puts_on_the_line(sweep):
    flags = ("--device", "fd2", "--suite", "none,1", "--duration", 1200)
    rows = sweep(*flags, "--test", "noise", table="noise")
    assert [row["bit_error_rate"] for row in rows] == [1e-6, 1e-5, 1e-4, 1e-3] * 2
    for row in rows:
        bits = 350 if row["suite"] == "none" else 872
        expected = row["polls"] * (1 - (1 - row["bit_error_rate"]) ** bits)
        assert expected > 15
        assert row["lost_polls"] == pytest.approx(expected, abs=4 * expected**0.5)
        assert f"({row['lost_polls']:.0f} of {row['polls']:.0f})" in sweep.report()


def test_each_noise_cell_has_its_own_random_stream():
    seeds = set()

    class Recorder:
        def run(self, plan):
            seeds.add(plan.seed)
            return Outcome.of([(0, 0, 1, 2, 3)], 4, 5)

    for suite, rate in itertools.product(("none", "1"), polling.BIT_ERROR_RATES):
        case = Case(PROFILES["fd2"], 9600, suite, seed=1)
        polling.measure(Clocks(Recorder(), Recorder(), 1), "noise", case, ROUND_ROBIN, rate)
    assert len(seeds) == 8


def test_published_figures_stand_beside_the_like_of_ours(sweep):
    flags = ("--device", "fd1,fd2", "--suite", "none,1", "--baud", "1200,2400", "--period", 1)
    sweep(*flags, "--test", "polling,control", "--duration", 10, *IDEAL)
    text = " ".join(sweep.result.stdout.split())
    assert "SCM-2 CTR (published) 69 % 100 % SCM-2 PE (published) 67 % 99 %" in text
    absolute, added = text.split("fd2: Control delay")[1].split("fd2: Time added to a control")
    assert "published" not in absolute
    assert re.search(r"suite 1 2\d{3} 105\d SCM-1 \(published\) - almost 1000", added)
    assert "both in suite 1 (CTR) and suite 2 (PE)" in sweep.report()
    assert PUBLISHED["fd1"].added_s[2400] == pytest.approx((3.3342 - 1.2895) / 4)


def test_the_report_stands_alone_with_the_headline_first(sweep):
    flags = ("--device", "fd2", "--suite", "1,compact", "--baud", "1200,2400", "--duration", 10)
    rows = sweep(*flags, "--test", "polling,noise")
    page = sweep.report()
    slow, quick = (
        f"{row['percent_of_baseline']:.0f} %"
        for row in rows
        if row["baud"] == 1200 and not row["period_s"]
    )
    headline = f"keeps {quick} in compact, {slow} in suite 1"
    assert page.replace("\u00a0", " ").index(headline) < page.index("<svg") < page.index("<table")
    assert headline in " ".join(sweep.result.stdout.split())
    assert "fd2 at 1200 baud, round-robin, with a 16550A UART" in page
    assert page.count("<svg") == 5
    assert "SCM-1 (published)" in page
    assert "No serial hardware" in page
    assert not re.findall(r"<script|<link|src=|href=\"[^#]|url\([^#]", page)
