"""The raw samples: a file for each cell, with a row for each poll."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..files import write_csv
from .device import Poll
from .experiments.measurement import Measurement
from .plan import Outcome

_TIMES = ("began_s", "delivered_s", "first_byte_s", "last_byte_s")


def samples_name(device_number: int, cell: Measurement) -> str:
    """A device's name is the user's text, so only its plainest characters reach the path."""
    case, columns = cell.case, cell.columns
    parts = (
        f"{device_number}-{re.sub('[^A-Za-z0-9]+', '-', case.device.name).strip('-')}",
        f"{case.baud}",
        f"suite-{case.suite}",
        f"{columns['period_s']}s" if columns["period_s"] else "round-robin",
        f"noise-{columns['bit_error_rate']:.0e}" if cell.test == "noise" else "",
        f"multi-drop-{case.device.duplex}-duplex" if cell.test == "multi-drop" else "",
    )
    return "_".join(filter(None, parts)) + ".csv"


def write_samples(path: Path, polls: Sequence[Poll], outcome: Outcome) -> None:
    names = [poll.name for poll in polls for _ in poll.variants]
    times = (getattr(outcome, time) for time in _TIMES)
    rows = zip((names[exchange] for exchange in outcome.exchange), *times, strict=True)
    write_csv(path, ("poll", *_TIMES), rows)
