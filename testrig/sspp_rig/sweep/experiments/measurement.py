"""What one cell of a sweep finds, and the statistics of its times."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..case import Case
from ..plan import Seconds
from .scan import Scan

Row = dict[str, Any]
_STATISTICS = ("min_s", "mean_s", "max_s", "stdev_s", "rel_stdev_percent", "p99_s")


@dataclass(frozen=True)
class Measurement:
    test: str
    case: Case
    columns: Row
    """Of the test's CSV file. `Results` fills in those that need another measurement."""
    conditions: object = None
    """What it shares with its baseline, besides the test, the device and the speed."""
    longest_s: float | None = None
    """Of any exchange, if it counts towards the timeout that the master needs."""
    first_byte_s: NDArray[np.float32] | None = None
    """For a histogram. Every cell keeps these to the end, so they are kept small."""
    scan: Scan | None = None
    """Of a polling cell, once the master has the timeout that it needs."""


def statistics(times_s: Seconds, prefix: str = "", names: tuple[str, ...] = _STATISTICS) -> Row:
    """Of those that are not NaN. The percentile is one of the times, never between two."""
    times_s, found = times_s[~np.isnan(times_s)], {}
    if times_s.size:
        mean_s, stdev_s = times_s.mean(), times_s.std(ddof=1) if times_s.size > 1 else 0
        percent = 100 * stdev_s / mean_s if mean_s else 0
        p99_s = np.percentile(times_s, 99, method="inverted_cdf")
        values = (times_s.min(), mean_s, times_s.max(), stdev_s, percent, p99_s)
        found = dict(zip(_STATISTICS, map(float, values), strict=True))
    return {prefix + name: found.get(name) for name in names}
