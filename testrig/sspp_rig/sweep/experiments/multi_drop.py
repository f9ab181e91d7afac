"""Round-robin polling of a shared line, on which each device has a field unit of its own."""

from collections.abc import Iterator
from dataclasses import replace

from ..case import Case
from ..device import DEFAULT_ADDRESS, Schedule


def shared_lines(case: Case, drops: int) -> Iterator[Case]:
    """Full duplex, then half. A profile is put at so many drops, and a scenario has its own."""
    device, polls = case.device, case.device.polls
    if device.polls_at:
        addresses = range(DEFAULT_ADDRESS, DEFAULT_ADDRESS + drops)
        polls = tuple(poll for address in addresses for poll in device.polls_at(address))
    shared = replace(
        device,
        polls=polls,
        round_robin_polls=None,
        schedules=(Schedule.of(None, device.pause_s),),
        timeout_s=None,
        is_multi_drop=True,
    )
    for duplex in ("full", "half"):
        yield replace(case, device=replace(shared, duplex=duplex))
