"""The vendors' figures, as published in Hadley, Huston and Edgar, PNNL-17117 (2007).

SCM-1 and SCM-2 are the report's names for the two vendors' modules. All ran suite 2.
"""

from dataclasses import dataclass

from .device import BAUDS

CITATION = (
    "Hadley, Huston and Edgar, AGA-12, Part 2 Performance Test Results, PNNL-17117, "
    "Pacific Northwest National Laboratory, 2007"
)
ByBaud = dict[int, float]
# Section 3 gives these for DNP3, and names neither the vendor nor the devices polled.
BEST_ROUND_ROBIN = ("better vendor (published)", {1200: 38.0, 19200: 74.0})


def _by_baud(*values: float | None) -> ByBaud:
    return {baud: value for baud, value in zip(BAUDS, values, strict=True) if value is not None}


@dataclass(frozen=True)
class Published:
    module: str
    tables: str
    bare_mean_s: ByBaud
    mean_s: ByBaud
    """Both means are with a cycle every 3 s, as in the report's histograms."""
    bare_pcph: ByBaud
    pcph: ByBaud
    """Both rates are with a cycle every second."""
    control_added_s: ByBaud
    window_s: ByBaud

    @property
    def label(self) -> str:
        return f"{self.module} (published)"

    @property
    def added_s(self) -> ByBaud:
        return {baud: mean_s - self.bare_mean_s[baud] for baud, mean_s in self.mean_s.items()}

    @property
    def percent_each_second(self) -> ByBaud:
        return {baud: 100 * pcph / self.bare_pcph[baud] for baud, pcph in self.pcph.items()}


PUBLISHED = {
    "fd1": Published(
        "SCM-2",
        "Tables 2, 5 and 8",
        bare_mean_s=_by_baud(0.4294, 0.2936, 0.2853, 0.3334, 0.1952),
        mean_s=_by_baud(1.2932, 0.8391, 0.5856, 0.4628, 0.3834),
        bare_pcph=_by_baud(3383, 3506, 3546, 3560, 3569),
        pcph=_by_baud(2260, 3487, 3323, 3560, 3560),
        control_added_s={},
        window_s={},
    ),
    "fd2": Published(
        "SCM-1",
        "Tables 3, 6 and 9, and section 3",
        bare_mean_s=_by_baud(0.1708, 0.0954, 0.0577, 0.0388, 0.0294),
        mean_s=_by_baud(None, 0.5271, 0.2758, 0.1500, 0.0871),
        bare_pcph=_by_baud(3600, 3600, 3600, 3600, 3600),
        pcph=_by_baud(None, 3463, 3600, 3600, 3600),
        control_added_s={19200: 0.062},
        window_s=_by_baud(0.75, 0.7, 0.35, 0.2, 0.1),
    ),
    "fd3": Published(
        "SCM-2",
        "Tables 4 and 7",
        bare_mean_s=_by_baud(0.1062, 0.0556, 0.0305, 0.0179, 0.0116),
        mean_s=_by_baud(2.2951, 1.1385, 0.6048, 0.3228, 0.1927),
        bare_pcph=_by_baud(10800, 10800, 10800, 10800, 10800),
        pcph=_by_baud(1512, 3003, 5220, 9879, 10697),
        control_added_s={},
        window_s={},
    ),
}


def percent_of_baseline(device: str, period_s: float | None) -> tuple[str, ByBaud] | None:
    """With its label."""
    if period_s is None:
        return BEST_ROUND_ROBIN if device in ("fd1", "fd2") else None
    published = PUBLISHED.get(device)
    return (published.label, published.percent_each_second) if published and period_s == 1 else None
