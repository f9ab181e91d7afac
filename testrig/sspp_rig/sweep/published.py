"""The vendors' figures, as published in Hadley, Huston and Edgar, PNNL-17117 (2007).

SCM-1 and SCM-2 are the report's names for the two vendors' modules. It tested both in suite 1
(CTR) and suite 2 (PE). Its tables of times are headed PE, and Table 8 gives the rates in each.
"""

from dataclasses import dataclass
from statistics import mean

from .device import BAUDS

CITATION = (
    "Hadley, Huston and Edgar, AGA-12, Part 2 Performance Test Results, PNNL-17117, "
    "Pacific Northwest National Laboratory, 2007"
)
ByBaud = dict[int, float]
MARK = " (published)"
"""Ends the label of every figure that is not ours."""
# Section 3 gives these for DNP3, and names neither the vendor nor the devices polled.
BEST_ROUND_ROBIN = (f"better vendor{MARK}", {1200: 38.0, 19200: 74.0})


def _by_baud(*values: float | None) -> ByBaud:
    return {baud: value for baud, value in zip(BAUDS, values, strict=True) if value is not None}


@dataclass(frozen=True)
class Published:
    module: str
    tables: str
    bare_mean_s: ByBaud
    mean_s: ByBaud
    """Both are over all the periods for which the report has a row, or at 3 s where those agree."""
    bare_pcph: ByBaud
    pcph: dict[str, ByBaud]
    """By mode. Both rates are with a cycle every second."""
    control_added_ms: dict[int, str]
    """In the report's words."""
    window_s: ByBaud

    @property
    def label(self) -> str:
        return f"{self.module}{MARK}"

    @property
    def added_s(self) -> ByBaud:
        return {baud: mean_s - self.bare_mean_s[baud] for baud, mean_s in self.mean_s.items()}

    def percent_each_second(self, mode: str) -> ByBaud:
        return {baud: 100 * pcph / self.bare_pcph[baud] for baud, pcph in self.pcph[mode].items()}


PUBLISHED = {
    "fd1": Published(
        "SCM-2",
        "Tables 2, 5 and 8",
        bare_mean_s=_by_baud(
            mean((0.4406, 0.4419, 0.4294, 0.4111)),
            mean((0.3189, 0.3827, 0.2936, 0.2943)),
            mean((0.2965, 0.2656, 0.2853, 0.2985)),
            mean((0.2249, 0.2390, 0.3334, 0.2584)),
            mean((0.2871, 0.2505, 0.1952, 0.2597)),
        ),
        mean_s=_by_baud(
            mean((1.3006, 1.2714, 1.2932, 1.3138)),
            mean((0.8320, 0.8391, 0.8391, 0.8240)),
            mean((0.5453, 0.5648, 0.5856, 0.6029)),
            # Table 5 leaves the 1 s row blank at these two speeds.
            mean((0.4617, 0.4628, 0.4568)),
            mean((0.3655, 0.3834, 0.3635)),
        ),
        bare_pcph=_by_baud(3383, 3506, 3546, 3560, 3569),
        pcph={
            "CTR": _by_baud(2333, 3493, 3541, 3560, 3553),
            "PE": _by_baud(2260, 3487, 3323, 3560, 3560),
        },
        control_added_ms={},
        window_s={},
    ),
    "fd2": Published(
        "SCM-1",
        "Tables 3, 6, 8 and 9, and section 3",
        bare_mean_s=_by_baud(0.1708, 0.0954, 0.0577, 0.0388, 0.0294),
        mean_s=_by_baud(None, 0.5271, 0.2758, 0.1500, 0.0871),
        bare_pcph=_by_baud(3600, 3600, 3600, 3600, 3600),
        pcph={
            "CTR": _by_baud(None, 3456, 3600, 3600, 3600),
            "PE": _by_baud(None, 3463, 3600, 3600, 3600),
        },
        control_added_ms={2400: "almost 1000", 19200: "62"},
        window_s=_by_baud(0.75, 0.7, 0.35, 0.2, 0.1),
    ),
    "fd3": Published(
        "SCM-2",
        "Tables 4 and 7",
        bare_mean_s=_by_baud(0.1062, 0.0556, 0.0305, 0.0179, 0.0116),
        mean_s=_by_baud(2.2951, 1.1385, 0.6048, 0.3228, 0.1927),
        bare_pcph=_by_baud(10800, 10800, 10800, 10800, 10800),
        pcph={"PE": _by_baud(1512, 3003, 5220, 9879, 10697)},
        control_added_ms={},
        window_s={},
    ),
}


def percent_of_baseline(device: str, period_s: float | None) -> dict[str, ByBaud]:
    """By label."""
    if period_s is None:
        return dict([BEST_ROUND_ROBIN]) if device in ("fd1", "fd2") else {}
    if period_s != 1 or (published := PUBLISHED.get(device)) is None:
        return {}
    return {
        f"{published.module} {mode}{MARK}": published.percent_each_second(mode)
        for mode in published.pcph
    }
