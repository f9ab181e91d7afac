"""The advice that opens the report of a user's own line."""

import re
import threading
from dataclasses import replace

import numpy as np
import pytest
from operating import ROOT

from sspp_rig.link import COMPACT, CUT_THROUGH, DELTA, SUITES
from sspp_rig.sweep.case import Case
from sspp_rig.sweep.device import ROUND_ROBIN, Schedule
from sspp_rig.sweep.experiments.scan import LatePoll, Scan
from sspp_rig.sweep.output import verdict
from sspp_rig.sweep.plan import Fault
from sspp_rig.sweep.profiles import PROFILES
from sspp_rig.sweep.scenario import read_scenario
from sspp_rig.sweep.virtual import VirtualClock

EXAMPLE = ROOT / "configs/scenarios/modbus-radio.toml"
simulate = VirtualClock(threading.Event()).run


def said(sweep):
    return " ".join(sweep.result.stdout.split())


def test_the_timeouts_in_the_verdict_are_enough_and_not_far_too_long(sweep):
    flags = ("--suite", "1,compact", "--test", "polling", "--duration", 600)
    slow, row = sweep("--scenario", EXAMPLE, *flags)
    rekey_s, restart_s = row["timeout_needed_s"], row["restart_timeout_s"]
    assert slow["lost_polls"] > 100
    assert slow["pcph_with_needed_timeout"] == 1440
    bare_s = (8 + 45 + 8 + 7 + 2 * 4) / 120 + 4 * 0.04 + 0.03 + 0.06
    page = sweep.report()
    for words in (
        f"{restart_s * 1000:.0f} ms",
        f"with its rekeys, needs {rekey_s * 1000:.0f} ms",
        "1000 ms must be raised",
        f"{bare_s:.2f} s before, {row['scan_s']:.2f} s after",
    ):
        assert page.index(words) < page.index("<table")
        assert words in said(sweep)
    assert "Suite to choose: compact " in said(sweep)
    assert "miss their period: none" in said(sweep)

    def lost(timeout_s, schedule, **changes):
        device = read_scenario(EXAMPLE)
        plan = Case(device, 1200, COMPACT, seed=7).plan(device.polls, schedule, timeout_s)
        return simulate(replace(plan, master_timeout_s=timeout_s, **changes)).lost

    # Three whole sessions.
    assert lost(rekey_s, ROUND_ROBIN, duration_s=9000) == 0
    assert lost(rekey_s / 2, ROUND_ROBIN, duration_s=600) > 0
    faults = [Fault(19, "master-unit", False), Fault(19.95, "master-unit", True)]
    restart = {"faults": faults, "duration_s": 30}
    assert lost(restart_s, Schedule(10), **restart) == 0
    assert lost(restart_s / 2, Schedule(10), **restart) > 0


def test_polls_that_fall_behind_are_named(sweep):
    path = sweep.scenario("protocol = 'dnp3'\nbaud = 1200\nperiod_s = 1", [(18, 17)] * 2)
    timed = "[[poll]]\nname = '<b>'\nrequest_bytes = 18\nresponse_bytes = 17\nevery_s = {}\n"
    path.write_text(path.read_text() + timed.format(30) + timed.format(1))
    flags = ("--suite", "none,1", "--test", "polling", "--duration", 100)
    bare, protected = sweep("--scenario", path, *flags)
    assert (bare["polls_missing_period"], protected["polls_missing_period"]) == (0, 3)
    assert bare["scan_s"] == pytest.approx(2 * (35 / 120 + 0.02), abs=1e-6)
    words = r"3 of 4 Due every 1 s, “poll 1”, “poll 2”, “<b>” would miss (\d+) of (\d+) turns"
    missed, turns = map(int, re.search(words, said(sweep)).groups())
    assert missed / turns == pytest.approx(1 - 1 / (1.5 * protected["scan_s"]), abs=0.02)
    assert "<b>" not in sweep.report()


def suite_finding(suites, behind=(), losing=()):
    def option(suite):
        late = [LatePoll(0, "events", 1, 5, 10)] * (suite in behind)
        row = {"timeout_needed_s": None, "period_s": 1}
        scan = Scan(1, late, 10, int(suite in losing))
        return verdict.Option(Case(PROFILES["fd2"], 1200, suite, 1), row, scan)

    return verdict.findings([option(suite) for suite in ("none", *suites)])[0]


@pytest.mark.parametrize(
    ("behind", "losing", "chosen"),
    [
        ((), (), COMPACT),
        ((*SUITES, DELTA), (), COMPACT),
        (("none", "1", COMPACT), (), COMPACT),
        (("1", COMPACT), (), CUT_THROUGH),
        (("1", "2", "3", COMPACT), (CUT_THROUGH,), DELTA),
        (("1", "2", "3", COMPACT), (CUT_THROUGH, DELTA), COMPACT),
    ],
)
def test_the_default_suite_is_chosen_unless_another_keeps_the_periods(behind, losing, chosen):
    assert suite_finding((*SUITES, DELTA), behind, losing).answer == chosen


def test_no_other_suite_is_chosen_without_a_warning_and_the_unkeyed_never():
    findings = {suite: suite_finding([suite]) for suite in (*SUITES, DELTA)}
    assert findings.pop("3-unkeyed").answer == "none of these"
    assert [suite for suite, finding in findings.items() if not finding.warning] == [COMPACT]


def test_leaving_out_the_time_between_rekeys_finds_the_same_slowest_poll():
    case = Case(replace(PROFILES["fd2"], duplex="half"), 1200, COMPACT, seed=1)
    plan = case.plan(case.device.polls[:1], Schedule(None), None)
    quick, whole = simulate(replace(plan, min_rekeys=2)), simulate(replace(plan, duration_s=6000))
    assert quick.rekeys == whole.rekeys == 2
    assert quick.exchange.size < whole.exchange.size / 10
    assert quick.longest_s == pytest.approx(whole.longest_s, abs=8 / 120)
    assert quick.longest_s > np.median(quick.last_byte_s) + 8 / 120


@pytest.mark.parametrize(("suite", "gapped"), [("none", 0), (COMPACT, 3)])
def test_the_simulator_counts_gaps_in_what_a_device_hears(sweep, suite, gapped):
    # Each frame of the response leaves a fast port long before the next has crossed the line.
    line = sweep.scenario("protocol = 'dnp3'\nbaud = 1200\nplaintext_baud = 9600", [(18, 400)])
    case = Case(read_scenario(line), 1200, suite, seed=1)
    plan = replace(case.plan(case.device.polls, ROUND_ROBIN, None), min_cycles=3)
    assert simulate(plan).gapped_frames == gapped
