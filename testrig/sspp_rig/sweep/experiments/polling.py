"""Polling cycles per hour and response times (the study's 4.4 and 4.5), also under noise."""

import random
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..case import Case
from ..device import Schedule
from ..plan import Outcome, Plan
from ..summary import Summary, summarise
from .setting import Setting

BIT_ERROR_RATES = (1e-6, 1e-5, 1e-4, 1e-3)
_NOISE_BAUD = 9600
# A simulated noise cell goes on until it can expect this many errors, or its share of them if the
# duration is under an hour. Chance then moves its count of lost polls by about a seventh.
_BIT_ERRORS = 50


@dataclass(frozen=True)
class Cell:
    test: str
    case: Case
    schedule: Schedule
    bit_error_rate: float
    span_s: float
    polls: int
    lost_polls: int
    pcph: float
    """Answered requests of the cycle in an hour. Polls on their own timer do not count."""
    patient_pcph: float
    """The same with a timeout that is long enough."""
    line_bytes: int | None
    first_byte: Summary | None
    last_byte: Summary | None
    first_byte_s: NDArray[np.float32]
    """For a histogram. Every cell keeps these to the end, so they are kept small."""
    longest_s: float | None
    """Of any exchange, in the cycle or not."""


def noise_baud(bauds: tuple[int, ...]) -> int:
    """The chance of an error in a frame does not depend on the speed, so one is enough."""
    return min(bauds, key=lambda baud: abs(baud - _NOISE_BAUD))


def _with_noise(setting: Setting, case: Case, plan: Plan, bit_error_rate: float) -> Plan:
    line = plan.wiring.line
    bits = _BIT_ERRORS * min(setting.duration_s / 3600, 1) / bit_error_rate
    # With one stream, every cell would be lucky or unlucky together.
    stream = random.Random(f"{case.seed} {case.device.name} {case.suite} {bit_error_rate}")
    return replace(
        plan,
        wiring=replace(plan.wiring, bit_error_rate=bit_error_rate),
        min_line_bytes=0 if setting.is_real else round(bits / (line.character_s * line.baud)),
        seed=stream.getrandbits(32),
    )


def _run(setting: Setting, plan: Plan) -> tuple[Outcome, NDArray[np.bool_], float]:
    """Also returns which polls were the cycle's, and the PCPH."""
    outcome = setting.clock.run(replace(plan, duration_s=setting.duration_s))
    in_cycle = ~np.isin(outcome.exchange, [extra.exchange for extra in plan.extras])
    answered = int(np.count_nonzero(outcome.answered & in_cycle))
    return outcome, in_cycle, answered * 3600 / outcome.span_s


def measure(
    setting: Setting, test: str, case: Case, schedule: Schedule, bit_error_rate: float = 0
) -> tuple[Cell, Outcome, list[str]]:
    """Also returns the raw samples, and the name of the poll that each exchange belongs to."""
    polls = case.polls(schedule)
    # Polls lost to a short timeout would be blamed on the noise.
    timeout_s = None if bit_error_rate else case.device.timeout_s
    plan = case.plan(polls, schedule, timeout_s)
    if bit_error_rate:
        plan = _with_noise(setting, case, plan, bit_error_rate)
    outcome, in_cycle, pcph = _run(setting, plan)
    patient_pcph = pcph
    if timeout_s and outcome.lost:
        _, _, patient_pcph = _run(setting, case.plan(polls, schedule, None))
    first_byte_s = outcome.first_byte_s[in_cycle]
    cell = Cell(
        test,
        case,
        schedule,
        bit_error_rate,
        span_s=outcome.span_s,
        polls=outcome.exchange.size,
        lost_polls=outcome.lost,
        pcph=pcph,
        patient_pcph=patient_pcph,
        line_bytes=outcome.line_bytes,
        first_byte=summarise(first_byte_s),
        last_byte=summarise(outcome.last_byte_s[in_cycle]),
        first_byte_s=first_byte_s[~np.isnan(first_byte_s)].astype(np.float32),
        longest_s=outcome.longest_s,
    )
    return cell, outcome, [poll.name for poll in polls for _ in poll.variants]
