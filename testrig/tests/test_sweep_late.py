"""A late response is a lost poll, on both clocks, however like the next one's it is."""

import threading

import pytest

from sspp_rig import frames
from sspp_rig.sweep.plan import Exchange, Plan, Port, Wiring
from sspp_rig.sweep.real.clock import RealClock
from sspp_rig.sweep.virtual import VirtualClock

REQUEST, RESPONSE = frames.small_exchange("dnp3")
WIRING = Wiring("dnp3", "none", Port(1200), Port(1200))
REQUEST_S = len(REQUEST) / 120


@pytest.mark.parametrize("clock", [VirtualClock, RealClock])
@pytest.mark.parametrize(
    ("timeout_s", "turnaround_s"),
    [(0.02, 0), (0.2, 0), (0.2, 0.4)],
    ids=["request under way", "response under way", "device still thinking"],
)
def test_a_poll_is_not_credited_with_the_one_before(clock, timeout_s, turnaround_s):
    hasty, patient = (
        Exchange(REQUEST, (RESPONSE,), 0, timeout_s),
        Exchange(REQUEST, (RESPONSE,), 1, 30),
    )
    plan = Plan(WIRING, [hasty, patient], [[turnaround_s], [1]], [[0, 1]], 0, 1, min_cycles=1)
    outcome = clock(threading.Event()).run(plan)
    assert outcome.answered[1]
    assert outcome.last_byte_s[1] > REQUEST_S + 1
    if clock is VirtualClock:
        assert not outcome.answered[0]
        assert outcome.delivered_s[1] >= REQUEST_S - 1e-6


def test_a_timeout_that_only_the_bare_cable_meets_loses_every_poll(sweep):
    line = "protocol = 'dnp3'\nbaud = 1200\ntimeout_ms = 1000\nperiod_s = 5"
    path = sweep.scenario(line, [(18, 17)] * 2)
    bare, protected = sweep("--scenario", path, "--suite", "none,1", "--test", "polling")
    assert (bare["lost_polls"], protected["lost_polls"]) == (0, protected["polls"])
    assert protected["added_s"] is None
