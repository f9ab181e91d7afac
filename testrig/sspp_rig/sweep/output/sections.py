"""The tables of each test, for one device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

from ...link import BARE
from ..experiments.measurement import Row
from ..experiments.timeout import MARGIN
from ..published import PUBLISHED, ByBaud, percent_of_baseline
from ..results import Results
from .tables import UNKNOWN, Show, Table, baud_label, by_suite, cycles, milliseconds, polling_label

_BAUD = [baud_label]
_Parts = Iterator[tuple[str, str, Iterable[Table]]]
"""The title, the explanation and the tables of each section."""


@dataclass(frozen=True)
class Section:
    title: str
    explanation: str
    tables: list[Table]


def _published_ms(device: str, figure: str) -> dict[str, Show]:
    if (published := PUBLISHED.get(device)) is None:
        return {}
    by_baud: ByBaud = getattr(published, figure)
    return {published.label: lambda row: milliseconds(by_baud.get(row["baud"]))}


def _published_cycles(device: str, rows: list[Row]) -> dict[str, Show]:
    def show(label: str, row: Row) -> str:
        percent = percent_of_baseline(device, row["period_s"]).get(label, {}).get(row["baud"])
        return UNKNOWN if percent is None else f"{percent:.0f} %"

    labels = (label for row in rows for label in percent_of_baseline(device, row["period_s"]))
    return {label: partial(show, label) for label in labels}


def idlest(rows: list[Row]) -> list[Row]:
    """The rows of one schedule: the nearest to the 3 s at which the study compares its times."""
    periods_s = {row["period_s"] for row in rows}
    chosen = min(periods_s, key=lambda period_s: abs(period_s - 3) if period_s else float("inf"))
    return [row for row in rows if row["period_s"] == chosen]


def _in_ms(column: str) -> Show:
    return lambda row: milliseconds(row[column])


def _timeouts(row: Row) -> str:
    known_s = filter(None, (row["timeout_needed_s"], row["restart_timeout_s"]))
    return " / ".join(f"{each_s * 1000:.0f}" for each_s in known_s) or UNKNOWN


def _polling(device: str, rows: list[Row]) -> _Parts:
    yield (
        "Polling cycles per hour",
        "With the share of the bare cable's. Each Modbus request counts as a cycle.",
        by_suite(rows, [baud_label, polling_label], cycles, _published_cycles(device, rows)),
    )
    yield (
        "Response time, ms",
        f"The mean, from the request's first byte to the response's first, polled "
        f"{polling_label(idlest(rows)[0])}.",
        by_suite(idlest(rows), _BAUD, _in_ms("mean_s"), _published_ms(device, "mean_s")),
    )
    yield (
        "Timeout that the master needs, ms",
        "With rekeys / after a unit restarts. Each is the longest exchange, from first byte out "
        f"to last byte back, and {100 * (MARGIN - 1):.0f} % more.",
        by_suite(rows, _BAUD, _timeouts),
    )


def _control(device: str, rows: list[Row]) -> _Parts:
    def show(row: Row) -> str:
        text = f"{milliseconds(row['acted_mean_s'])} / {milliseconds(row['confirmed_mean_s'])}"
        return text + (f", {row['failed']} failed" if row["failed"] else "")

    kinds = {"dnp3": "Select before operate", "iec101": "A single command"}
    kind = kinds.get(rows[0]["protocol"], "A coil write")
    yield (
        "Control delay, ms",
        f"{kind}: the mean until the device has the command / until the master has the answer.",
        by_suite(rows, _BAUD, show),
    )
    explanation, theirs = "Until the master has the answer, less the bare cable's time.", {}
    if (published := PUBLISHED.get(device)) and (added_ms := published.control_added_ms):
        explanation += " The study gives neither its frames' sizes nor where its timing ended."
        theirs = {published.label: lambda row: added_ms.get(row["baud"], UNKNOWN)}
    if protected := [row for row in rows if row["suite"] != BARE]:
        table = by_suite(protected, _BAUD, _in_ms("confirmed_added_s"), theirs)
        yield "Time added to a control, ms", explanation, table


def _window(device: str, rows: list[Row]) -> _Parts:
    yield (
        "Smallest telemetry window, ms",
        f"The shortest time between requests at which none of {rows[0]['polls']} is lost.",
        by_suite(rows, _BAUD, _in_ms("window_s"), _published_ms(device, "window_s")),
    )


def _failover(_device: str, rows: list[Row]) -> _Parts:
    def show(row: Row) -> str:
        failed = row["trials"] - row["recovered"]
        return f"{failed} of {row['trials']} FAILED" if failed else f"{row['recovery_max_s']:.1f}"

    yield (
        "Time to recover, s",
        f"From the repair to the next good poll's end; the worst of {rows[0]['trials']}. It "
        "includes the master's wait for a lost poll, and not the time that a board takes to boot.",
        by_suite(rows, [baud_label, itemgetter("fault")], show),
    )


def _noise(_device: str, rows: list[Row]) -> _Parts:
    def show(row: Row) -> str:
        return f"{row['lost_percent']:.3g} ({row['lost_polls']} of {row['polls']})"

    keys = [lambda row: f"{row['bit_error_rate']:.0e}".replace("e-0", "e-")]
    yield (
        "Polls lost to line noise, %",
        f"By bit error rate, at {rows[0]['baud']} baud, polled {polling_label(rows[0])}. By chance "
        "alone, a count is often out by its square root.",
        by_suite(rows, keys, show),
    )


def _multi_drop(_device: str, rows: list[Row]) -> _Parts:
    yield (
        f"Polling cycles per hour on a shared line of {rows[0]['drops']}",
        "Round-robin, with each device behind its own field unit, once the sessions are up. With "
        "the share of the same line's cycles when it is bare.",
        by_suite(rows, [baud_label, lambda row: f"{row['duplex']} duplex"], cycles),
    )


_TABLES = {
    "polling": _polling,
    "control": _control,
    "window": _window,
    "failover": _failover,
    "noise": _noise,
    "multi-drop": _multi_drop,
}


def sections(results: Results, device: str) -> Iterator[Section]:
    for test, parts in _TABLES.items():
        if rows := results.rows_of(test, device):
            for title, explanation, tables in parts(device, rows):
                yield Section(title, explanation, list(tables))
