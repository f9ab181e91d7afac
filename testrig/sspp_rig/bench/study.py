"""The cells of the study that docs/performance.md quotes, and what it costs to simulate them."""

import itertools
import resource
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..link import BARE, COMPACT, CUT_THROUGH
from ..sweep.case import Case
from ..sweep.device import BAUDS, ROUND_ROBIN
from ..sweep.output.tables import suite_label
from ..sweep.profiles import PROFILES, STUDY_DEVICES
from ..sweep.published import PUBLISHED
from ..sweep.virtual import VirtualClock
from .row import Row, Table
from .sweeps import Cells, Sweep, run_sweep

_SUITES = (BARE, "1", "2", COMPACT, CUT_THROUGH)
_SHARED_SUITES, _SHARED_BAUDS = ("1", COMPACT, CUT_THROUGH), (1200, 9600, 19200)
_PERIODS = {"1": "every 1 s", "": "round-robin"}
_MAX_BASELINE_ERROR_PERCENT = 2
_MAX_MB = 1000
# Planning, statistics and the report must stay small beside the simulation.
_MAX_RIG_RATIO = 0.25
# A protected byte crosses three cables. The two engines may cost as much again.
_MAX_SIMULATOR_RATIO = 6
_CONTROL_DURATION_S = 4 * 3600


def _listed(values: Sequence[object]) -> str:
    return ",".join(map(str, values))


def _value(rows: Cells, column: str, **wanted: object) -> float | None:
    found = (row for row in rows if all(row[key] == str(wanted[key]) for key in wanted))
    text = next(found, {}).get(column)
    return float(text) if text else None


def _shares(
    rows: Cells, suites: Sequence[str], bauds: Sequence[int], **wanted: object
) -> Mapping[str, str]:
    def share(baud: int, suite: str) -> str:
        return f"{_value(rows, 'percent_of_baseline', baud=baud, suite=suite, **wanted):.0f}"

    return {str(baud): " / ".join(share(baud, suite) for suite in suites) for baud in bauds}


def _title(what: str, suites: Sequence[str], uart: str) -> str:
    return f"{what} as % of the bare cable's, {uart}: {' / '.join(map(suite_label, suites))}"


def _polling(rows: Cells, uart: str) -> Iterator[Table]:
    for suites in ((COMPACT, CUT_THROUGH), ("1", "2", "3")):
        lines = [
            {"device": device, "polling": name}
            | dict(_shares(rows, suites, BAUDS, device=device, period_s=period_s))
            for device, (period_s, name) in itertools.product(STUDY_DEVICES, _PERIODS.items())
        ]
        yield Table(_title("Polls", suites, uart), [Row(dict(line)) for line in lines])


def _shared(rows: Cells, uart: str) -> Table:
    lines = [
        {"device": device, "duplex": duplex}
        | dict(_shares(rows, _SHARED_SUITES, _SHARED_BAUDS, device=device, duplex=duplex))
        for device, duplex in itertools.product(("fd2", "fd3"), ("full", "half"))
    ]
    return Table(_title("Polls of 3 drops", _SHARED_SUITES, uart), [Row(dict(e)) for e in lines])


def _other_tests(polling: Cells, others: Sweep, uart: str) -> Table:
    def row(
        name: str, rows: Cells, column: str, scale: float = 1000, baud: int = 1200, **wanted: object
    ) -> Row:
        cells: dict[str, object] = {"figure": name}
        for suite in _SUITES:
            value = _value(rows, column, device="fd2", baud=baud, suite=suite, **wanted)
            cells[suite_label(suite)] = None if value is None else value * scale
        return Row(cells)

    control, failover = others.tables["control"], others.tables["failover"]
    faults = dict.fromkeys(each["fault"] for each in failover)
    noise = others.tables["noise"], "lost_percent", 1, 9600
    rows = [
        row("select before operate, ms", control, "confirmed_mean_s"),
        row("added to it at 19200 baud, ms", control, "confirmed_added_s", baud=19200),
        row("shortest time between polls, ms", others.tables["window"], "window_s"),
        row("timeout with rekeys, ms", polling, "timeout_needed_s"),
        row("timeout after a restart, ms", polling, "restart_timeout_s"),
        *(row(f"worst recovery: {f}, s", failover, "recovery_max_s", 1, fault=f) for f in faults),
        row("polls lost at 1e-4 and 9600 baud, %", *noise, bit_error_rate="0.0001"),
    ]
    return Table(f"The other tests, for fd2 at 1200 baud, {uart}", rows)


def _bare_cable_cpu_s_per_byte() -> float:
    """The control: the line model alone, with no unit on it."""
    case = Case(PROFILES["fd2"], 9600, BARE, seed=1)
    plan = case.plan(case.polls(ROUND_ROBIN), ROUND_ROBIN, None)
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    outcome = VirtualClock(threading.Event()).run(replace(plan, duration_s=_CONTROL_DURATION_S))
    used_s: float = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s
    return used_s / (outcome.line_bytes or 1)


def _baseline_error_percent(rows: Cells, device: str) -> float:
    means_s = PUBLISHED[device].bare_mean_s
    bare = [row for row in rows if (row["device"], row["suite"]) == (device, BARE)]
    return max(100 * abs(float(row["mean_s"]) / means_s[int(row["baud"])] - 1) for row in bare)


def _checks(sweep: Sweep, control_s_per_byte: float) -> Table:
    rows = sweep.tables["results"]
    s_per_byte = sweep.simulator_cpu_s / sum(int(row["line_bytes"]) for row in rows)
    idle = (float(row["percent_of_baseline"]) for row in rows if row["period_s"] == "3")
    figures = {
        "time for the polling sweep, s": (sweep.elapsed_s, None),
        "the rig's processor time, over the simulator's": (
            sweep.rig_cpu_s / sweep.simulator_cpu_s,
            _MAX_RIG_RATIO,
        ),
        "the simulator's time for a byte, over a bare cable's": (
            s_per_byte / control_s_per_byte,
            _MAX_SIMULATOR_RATIO,
        ),
        "peak MB": (sweep.peak_mb, _MAX_MB),
        "polls lost on a clean line": (sum(int(row["lost_polls"]) for row in rows), 0),
        "least share of the bare cable's with a cycle every 3 s, %": (min(idle), None),
    }
    for device in ("fd2", "fd3"):
        error = _baseline_error_percent(rows, device)
        figures[f"{device} baseline from the study's, %"] = (error, _MAX_BASELINE_ERROR_PERCENT)
    checks = [
        Row({"figure": name, "measured": value, "at most": limit}, limit is None or value <= limit)
        for name, (value, limit) in figures.items()
    ]
    return Table("The polling sweep, with a simulated hour in each cell", checks)


def tables(uart: str, out: Path) -> Iterator[Table]:
    def sweep(name: str, suites: Sequence[str], *flags: object) -> Sweep:
        return run_sweep("--uart", uart, "--suite", _listed(suites), *flags, out=out / name)

    # On both sides of the sweep, since a machine's speed drifts.
    control_s = _bare_cable_cpu_s_per_byte()
    polling = sweep("polling", (*_SUITES, "3"), "--test=polling", "--period=1,3,round-robin")
    control_s = (control_s + _bare_cable_cpu_s_per_byte()) / 2
    yield from _polling(polling.tables["results"], uart)
    lines = "--device=fd2,fd3", f"--baud={_listed(_SHARED_BAUDS)}"
    shared = sweep("multi-drop", _SHARED_SUITES, "--test=multi-drop", *lines)
    yield _shared(shared.tables["multi-drop"], uart)
    tests = "--test=control,window,failover,noise"
    others = sweep("other-tests", _SUITES, "--device=fd2", lines[1], tests)
    yield _other_tests(polling.tables["results"], others, uart)
    yield _checks(polling, control_s)
