"""The raw samples: a file for each cell, with a row for each poll."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..files import write_csv
from .device import Device
from .experiments.polling import Cell
from .plan import Outcome

_TIMES = ("began_s", "delivered_s", "first_byte_s", "last_byte_s")


def samples_name(devices: Sequence[Device], cell: Cell) -> str:
    """A device's name is the user's text, so only its plainest characters reach the path."""
    case, period_s = cell.case, cell.schedule.period_s
    number = [device.name for device in devices].index(case.device.name) + 1
    duplex = "half" if case.device.is_half_duplex else "full"
    parts = (
        f"{number}-{re.sub('[^A-Za-z0-9]+', '-', case.device.name).strip('-')}",
        f"{case.baud}",
        f"suite-{case.suite}",
        f"{period_s}s" if period_s else "round-robin",
        f"noise-{cell.bit_error_rate:.0e}" if cell.bit_error_rate else "",
        f"multi-drop-{duplex}-duplex" if cell.test == "multi-drop" else "",
    )
    return "_".join(filter(None, parts)) + ".csv"


def write_samples(
    folder: Path, devices: Sequence[Device], cell: Cell, outcome: Outcome, poll_names: list[str]
) -> None:
    names = (poll_names[exchange] for exchange in outcome.exchange)
    rows = zip(names, *(getattr(outcome, time) for time in _TIMES), strict=True)
    write_csv(folder / samples_name(devices, cell), ("poll", *_TIMES), rows)
