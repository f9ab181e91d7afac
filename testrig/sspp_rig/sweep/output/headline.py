"""The answer, in a few sentences: for each device, its slowest line polled hardest."""

from collections.abc import Iterator

from ...link import BARE, COMPACT, CUT_THROUGH
from ..device import Device
from ..experiments.measurement import Row
from ..plan import EXTERNAL
from ..published import PUBLISHED
from ..results import Results
from .tables import cycles, hardest, milliseconds, polling_label, suite_label


def _timeout_advice(device: Device, row: Row) -> str:
    needed_s, now_s = row["timeout_needed_s"], device.timeout_s
    if needed_s is None:
        return ""
    # Only the simulator can make rekeys meet polls.
    is_floor = row["suite"] == EXTERNAL or (device.is_stack and row["suite"] != BARE)
    advice = f" The master needs a timeout of {'at least ' * is_floor}{needed_s * 1000:.0f} ms"
    if now_s is not None and now_s < needed_s - 1e-9:
        advice += f", so its {now_s * 1000:g} ms must be raised"
    elif now_s is not None and not is_floor:
        advice += f", so its {now_s * 1000:g} ms is enough"
    advice += "; a rekey, which this run may not have met, takes longer." if is_floor else "."
    then_pcph = row["pcph_with_needed_timeout"]
    return advice + (f" It then gets {then_pcph:.0f} an hour." if then_pcph > row["pcph"] else "")


def _sentence(device: Device, row: Row, bare: Row | None) -> str:
    text = f"{device.name} at {row['baud']} baud, {polling_label(row)}: "
    text += f"{suite_label(row['suite'])} gives {row['pcph']:.0f} polling cycles per hour"
    # A baseline that loses polls measures the master's timeout, not the line.
    is_comparable = bare is not None and row is not bare and not bare["lost_polls"]
    if bare and is_comparable and row["percent_of_baseline"] is not None:
        text += f", {row['percent_of_baseline']:.0f} % of the bare cable's {bare['pcph']:.0f}"
    if is_comparable and row["added_s"] is not None:
        text += f", and adds {milliseconds(row['added_s'])} ms to a poll"
    text += (
        f"; {row['lost_polls']} of {row['polls']} polls were lost." if row["lost_polls"] else "."
    )
    if bare and row is not bare and bare["lost_polls"]:
        text += f" The bare cable itself lost {bare['lost_polls']} of {bare['polls']}."
    return text + ("" if device.name in PUBLISHED else _timeout_advice(device, row))


def _compact_suites(others: list[Row], bare: Row | None) -> str:
    def figure(row: Row) -> str:
        shown = cycles(row) if bare and not bare["lost_polls"] else f"{row['pcph']:.0f}"
        return f"{row['suite']} gives {shown}"

    figures = [figure(row) for row in others if row["suite"] in (COMPACT, CUT_THROUGH)]
    return f" On the same line, {' and '.join(figures)}." if figures else ""


def _other_timeouts(device: Device, row: Row, others: list[Row]) -> str:
    """One suite's timeout must not be taken for another's that needs longer."""
    needed_s = row["timeout_needed_s"] or 0
    longer = [
        f"{other['timeout_needed_s'] * 1000:.0f} ms in {suite_label(other['suite'])}"
        for other in others
        if (other["timeout_needed_s"] or 0) > needed_s
    ]
    is_wanted = longer and device.name not in PUBLISHED
    return f" The timeout must be longer in other suites: {', '.join(longer)}." if is_wanted else ""


def headlines(results: Results) -> Iterator[str]:
    """For the first protected suite asked for, by default suite 1, then the compact."""
    for device in results.study.devices:
        if rows := results.rows_of("polling", device.name):
            row = hardest([row for row in rows if row["suite"] != BARE] or rows)[0]
            alike = [r for r in rows if all(r[key] == row[key] for key in ("baud", "period_s"))]
            bare = next((each for each in alike if each["suite"] == BARE), None)
            others = [each for each in alike if each is not row]
            text = _sentence(device, row, bare) + _other_timeouts(device, row, others)
            yield text + _compact_suites(others, bare)
