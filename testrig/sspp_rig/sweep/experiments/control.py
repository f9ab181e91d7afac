"""How long a control takes (the study's 4.6): DNP3's select before operate, or a Modbus write."""

from dataclasses import dataclass, replace

import numpy as np

from .. import traffic
from ..case import Case
from ..device import Poll, Schedule
from ..summary import Summary, summarise
from .setting import Setting

_CONTROLS, _REAL_CONTROLS = 200, 5
# Far enough apart that each finds the line idle, as an operator's does.
_PERIOD_S, _REAL_PERIOD_S = 10, 2


@dataclass(frozen=True)
class Control:
    case: Case
    controls: int
    failed: int
    acted: Summary | None
    """From the first request's first byte until the device has the whole command."""
    confirmed: Summary | None
    """From the same until the master has the whole last response."""
    select_to_operate: Summary | None
    """At the device, whose select timer must be longer."""


def measure(setting: Setting, case: Case) -> Control:
    device = case.device
    address = device.polls[0].address
    steps = (
        traffic.dnp3_select_and_operate(address)
        if device.protocol == "dnp3"
        else (traffic.modbus_coil_writes(device.protocol, address),)
    )
    polls = [Poll("control", step, device.polls[0].turnaround, address=address) for step in steps]
    count, period_s = (
        (_REAL_CONTROLS, _REAL_PERIOD_S) if setting.is_real else (_CONTROLS, _PERIOD_S)
    )
    plan = case.plan(polls, Schedule(period_s), None)
    outcome = setting.clock.run(replace(plan, min_cycles=count))
    succeeded = outcome.answered.reshape(count, -1).all(axis=1)
    began, delivered, ended = (
        (outcome.began_s + after_s).reshape(count, -1)[succeeded]
        for after_s in (0, outcome.delivered_s, outcome.last_byte_s)
    )
    return Control(
        case,
        controls=count,
        failed=int(np.count_nonzero(~succeeded)),
        acted=summarise(delivered[:, -1] - began[:, 0]),
        confirmed=summarise(ended[:, -1] - began[:, 0]),
        select_to_operate=summarise(delivered[:, -1] - delivered[:, 0]) if steps[1:] else None,
    )
