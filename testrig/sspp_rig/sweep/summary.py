"""The statistics of a set of times."""

from dataclasses import dataclass

import numpy as np

from .plan import Seconds


@dataclass(frozen=True)
class Summary:
    min_s: float
    mean_s: float
    max_s: float
    stdev_s: float
    rel_stdev_percent: float
    p99_s: float


def summarise(times_s: Seconds) -> Summary | None:
    """Of those that are not NaN. The percentile is one of the times, never between two."""
    times_s = times_s[~np.isnan(times_s)]
    if not times_s.size:
        return None
    mean_s = float(times_s.mean())
    stdev_s = float(times_s.std(ddof=1)) if times_s.size > 1 else 0.0
    return Summary(
        float(times_s.min()),
        mean_s,
        float(times_s.max()),
        stdev_s,
        100 * stdev_s / mean_s if mean_s else 0.0,
        float(np.percentile(times_s, 99, method="inverted_cdf")),
    )
