"""What to do about a user's own line: the suite, the timeout, the scan time and the periods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...link import BARE, COMPACT, CUT_THROUGH, DELTA
from ..case import Case
from ..device import Device
from ..experiments.measurement import Row
from ..experiments.scan import LatePoll, Scan
from ..experiments.timeout import MARGIN, is_lower_bound
from ..plan import EXTERNAL
from .tables import UNKNOWN, Table, milliseconds, suite_label

# In order of preference, with what docs/security.md warns of. `3-unkeyed` is never chosen.
_WARNINGS = {
    COMPACT: "",
    "1": "Suite 1 has no forward secrecy, and an auditor may object to its SHA-1.",
    CUT_THROUGH: (
        "Cut-through passes bytes on before they are verified. It is safe only if the master and "
        "every device check their CRCs, no converter repairs CRCs, and no devices share a "
        "two-wire bus behind one unit."
    ),
    DELTA: (
        "In compact-delta, the length of each message shows an eavesdropper how much has changed, "
        "and when."
    ),
    "2": (
        "Suite 2 is only as strong as the device's 16-bit CRC. It has no forward secrecy, and an "
        "auditor may object to its SHA-1."
    ),
    "3": "Suite 3 does not encrypt, and an auditor may object to its SHA-1.",
}
_MAX_MASTER_TIMEOUT_S = 60
_WHOLE_REPLY = "must cover a whole reply, as on a first poll or after a loss"
# Of the chosen suite's scan time. Less of a gain is not worth a warning.
_DELTA_GAIN = 0.95


@dataclass(frozen=True)
class Option:
    """One suite on the line."""

    case: Case
    row: Row
    scan: Scan

    @property
    def label(self) -> str:
        return suite_label(self.case.suite)

    @property
    def timeout_s(self) -> float | None:
        rekey_s: float | None = self.row["timeout_needed_s"]
        return rekey_s and max(rekey_s, self.row["restart_timeout_s"] or 0)


@dataclass(frozen=True)
class Finding:
    subject: str
    answer: str
    reason: str = ""
    warning: str = ""


def _scan_time(option: Option) -> str:
    scan_s = option.scan.mean_s
    return "unknown" if scan_s is None else f"{scan_s:.{2 if scan_s >= 0.1 else 3}f} s"


def _choose(options: Sequence[Option], bare: Option) -> Option:
    """The safest that loses no poll and keeps the periods that the bare cable keeps."""

    def rank(option: Option) -> tuple[bool, bool, int]:
        is_behind = len(option.scan.late_polls) > len(bare.scan.late_polls)
        return option.scan.lost_polls > 0, is_behind, list(_WARNINGS).index(option.case.suite)

    return min((o for o in options if o.case.suite in _WARNINGS), key=rank, default=options[-1])


def _suite(chosen: Option, options: Sequence[Option]) -> Finding:
    suite, subject = chosen.case.suite, "Suite to choose"
    if suite == EXTERNAL:
        return Finding("Measured", "the hardware between the two ports")
    if suite not in _WARNINGS:
        what = "the bare cable" if suite == BARE else f"{chosen.label}, which anyone can forge"
        reason = f"No suite that protects a line was measured. These figures are for {what}."
        return Finding(subject, "none of these", reason)
    by_suite = {option.case.suite: option for option in options}
    warning = _WARNINGS[suite]
    if suite != COMPACT:
        reason = "The default suite, compact, was not measured."
        if default := by_suite.get(COMPACT):
            fault = "lost polls" if default.scan.lost_polls else "would miss a period"
            reason = f"The default suite, compact, is safer but {fault}. "
            reason += f"Its scan time is {_scan_time(default)}."
        return Finding(subject, chosen.label, reason, warning)
    reason = "It encrypts each frame, and verifies it before any byte comes out."
    quicker = by_suite.get(CUT_THROUGH)
    if quicker and (quicker.scan.mean_s or float("inf")) < 0.8 * (chosen.scan.mean_s or 0):
        reason += f" If you need a quicker scan, {CUT_THROUGH} takes {_scan_time(quicker)}."
        warning = _WARNINGS[CUT_THROUGH]
    return Finding(subject, chosen.label, reason, warning)


def _timeout_reasons(chosen: Option, needed_s: float) -> Iterator[str]:
    device, row = chosen.case.device, chosen.row
    rekey_s, now_s = row["timeout_needed_s"], device.timeout_s
    yield f"This is the slowest poll, to its last byte, and {100 * (MARGIN - 1):.0f} % more."
    if chosen.case.suite == DELTA:
        yield f"However short most polls are, it {_WHOLE_REPLY}."
    if is_lower_bound(chosen.case):
        yield "A rekey or a restart, which this run may not have met, takes longer."
    elif needed_s > rekey_s:
        yield f"Normal running, with its rekeys, needs {rekey_s * 1000:.0f} ms."
        yield f"The first polls after a unit restarts need {needed_s * 1000:.0f} ms."
        yield "With the shorter timeout, each restart may cost a few more polls."
    elif row["restart_timeout_s"]:
        yield "It covers both rekeys and restarts."
    if now_s is not None and now_s < rekey_s - 1e-9:
        yield f"Today's {now_s * 1000:g} ms must be raised."
        if row["lost_polls"]:
            yield f"With it, {row['lost_polls']} of {row['polls']} polls were lost."
    elif now_s is not None and not is_lower_bound(chosen.case):
        extent = " for rekeys, but not for restarts" * (now_s < needed_s - 1e-9)
        yield f"Today's {now_s * 1000:g} ms is enough{extent}."
    is_modbus = device.protocol.startswith("modbus")
    if row["restart_timeout_s"] and is_modbus and needed_s <= _MAX_MASTER_TIMEOUT_S:
        yield "Give every unit the master's timeout too, as master_timeout_ms."


def _timeout(chosen: Option) -> Finding:
    subject, needed_s = "Master timeout to set", chosen.timeout_s
    if needed_s is None:
        return Finding(subject, "unknown", "A poll was never answered, or the sweep was stopped.")
    answer = f"{'at least ' * is_lower_bound(chosen.case)}{needed_s * 1000:.0f} ms"
    return Finding(subject, answer, " ".join(_timeout_reasons(chosen, needed_s)))


def _scan(chosen: Option, bare: Option) -> Finding:
    answer = f"{_scan_time(bare)} before" + f", {_scan_time(chosen)} after" * (chosen is not bare)
    reason = "This is the mean time for one cycle of the polls, if the timeout is long enough."
    lost = f"Even so, {chosen.scan.lost_polls} of {chosen.scan.polls} polls were lost."
    return Finding("Scan time", answer, reason, lost if chosen.scan.lost_polls else "")


def _periods(chosen: Option, bare: Option) -> Finding:
    subject, late = "Polls that would miss their period", chosen.scan.late_polls
    if not late:
        has_period = chosen.row["period_s"] or any(p.every_s for p in chosen.case.device.polls)
        return Finding(subject, "none", "" if has_period else "No poll has a period.")
    already = {poll.number for poll in bare.scan.late_polls if chosen is not bare}
    # The polls of a cycle fall behind together, so they share a sentence.
    alike: dict[tuple[float, bool], list[LatePoll]] = {}
    for poll in late:
        alike.setdefault((poll.period_s, poll.number in already), []).append(poll)
    reasons = [
        f"Due every {period_s:g} s, {', '.join(f'“{poll.name}”' for poll in polls)} would miss "
        f"{max(poll.missed for poll in polls)} of {max(poll.turns for poll in polls)} turns."
        + " The bare cable misses some of those too."
        * is_old
        for (period_s, is_old), polls in alike.items()
    ]
    reasons.append("Lengthen the period, poll for less or raise the line's speed.")
    return Finding(subject, f"{len(late)} of {len(chosen.case.device.polls)}", " ".join(reasons))


def _delta_gain(chosen: Option, options: Sequence[Option]) -> Iterator[Finding]:
    for delta in (option for option in options if option.case.suite == DELTA):
        if (delta.scan.mean_s or float("inf")) < _DELTA_GAIN * (chosen.scan.mean_s or 0):
            answer = f"a scan of {_scan_time(delta)}, in place of {_scan_time(chosen)}"
            needed = f": {delta.timeout_s * 1000:.0f} ms" if delta.timeout_s else ""
            reason = f"The master's timeout {_WHOLE_REPLY}{needed}."
            yield Finding(f"If you choose {DELTA}", answer, reason, _WARNINGS[DELTA])


def assumed_changes(device: Device) -> Finding:
    """What compact-delta's figures rest on."""
    subject = f"Changes assumed for {DELTA}"
    if device.is_recorded:
        return Finding(subject, "those in the recording", "Its requests are taken to repeat.")
    if device.is_stack:
        return Finding(subject, "none", "The stack's points are constant, which is the best case.")
    percents = [poll.changing_percent for poll in device.polls]
    percents = percents if device.changing_percent is None else [device.changing_percent]
    known = sorted({100 if percent is None else percent for percent in percents})
    share = " to ".join(f"{percent:g}" for percent in dict.fromkeys((known[0], known[-1])))
    reason = "Where changing_percent is not set, all points change, which is the worst case."
    return Finding(subject, f"{share} % of points in each poll", reason * (None in percents))


def findings(options: Sequence[Option]) -> list[Finding]:
    """The bare cable is the first of the options."""
    bare = options[0]
    chosen = _choose(options, bare)
    answers = _suite(chosen, options), _timeout(chosen), _scan(chosen, bare), _periods(chosen, bare)
    return [*answers, *_delta_gain(chosen, options)]


def every_suite(options: Sequence[Option]) -> Table:
    timeouts = ("timeout_needed_s", "restart_timeout_s")
    headers = ["", "scan time", "timeout with rekeys, ms", "after a restart, ms", "polls that miss"]
    rows = [
        [
            option.label,
            _scan_time(option),
            *(milliseconds(option.row[column]) for column in timeouts),
            str(len(option.scan.late_polls)),
        ]
        for option in options
    ]
    return Table("Every suite on this line", headers, rows)


def every_line(lines: dict[str, list[Option]]) -> Table:
    """The choice at each speed and period."""
    headers = ["", "suite", "timeout, ms", "scan before", "scan after", "polls that miss"]
    rows = []
    warnings: dict[str, None] = {}
    for name, options in lines.items():
        chosen = _choose(options, options[0])
        warnings[_WARNINGS.get(chosen.case.suite, "")] = None
        is_advised = chosen.case.suite in (*_WARNINGS, EXTERNAL)
        scans = map(_scan_time, (options[0], chosen))
        figures = milliseconds(chosen.timeout_s), *scans, str(len(chosen.scan.late_polls))
        rows.append([name, chosen.label if is_advised else UNKNOWN, *figures])
    return Table("The choice at each speed and period", headers, rows, " ".join(warnings).strip())
