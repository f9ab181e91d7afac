"""How long a control takes (the study's 4.6): DNP3's select before operate, or one command."""

from dataclasses import replace

import numpy as np

from ...link import DELTA
from .. import traffic
from ..case import Case
from ..device import Poll, Schedule
from .clocks import Clocks
from .measurement import Measurement, statistics

_CONTROLS, _REAL_CONTROLS = 200, 5
# Far enough apart that each finds the line idle, as an operator's does.
_PERIOD_S, _REAL_PERIOD_S = 10, 2


def measure(clocks: Clocks, case: Case) -> Measurement:
    device = case.device
    address = device.polls[0].address
    # A real control is too rare to go as a reference to the one before.
    steps = traffic.control(device.protocol, address, _CONTROLS if case.suite == DELTA else 1)
    polls = [Poll("control", step, device.polls[0].turnaround, address=address) for step in steps]
    count, period_s = (_REAL_CONTROLS, _REAL_PERIOD_S) if clocks.is_real else (_CONTROLS, _PERIOD_S)
    plan = case.plan(polls, Schedule(period_s), None)
    outcome = clocks.clock.run(replace(plan, min_cycles=count))
    succeeded = outcome.answered.reshape(count, -1).all(axis=1)
    began, delivered, ended = (
        (outcome.began_s + after_s).reshape(count, -1)[succeeded]
        for after_s in (0, outcome.delivered_s, outcome.last_byte_s)
    )
    columns = {
        "controls": count,
        "failed": int(np.count_nonzero(~succeeded)),
        # From the first request's first byte until the device has the whole command.
        **statistics(delivered[:, -1] - began[:, 0], "acted_", ("mean_s", "max_s", "added_s")),
        # From the same until the master has the whole last response.
        **statistics(ended[:, -1] - began[:, 0], "confirmed_", ("mean_s", "max_s", "added_s")),
        # At the device, whose select timer must be longer.
        **statistics(delivered[:, 1:] - delivered[:, :1], "select_to_operate_", ("max_s",)),
    }
    return Measurement("control", case, columns)
