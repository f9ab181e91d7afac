"""A user's own line, from a TOML file."""

from pathlib import Path

from . import traffic
from .device import (
    BAUD_RANGE,
    DEFAULT_ADDRESS,
    MAX_DROPS,
    MAX_LIST_LEN,
    PERIOD_RANGE_S,
    TESTS,
    Device,
    Poll,
    Schedule,
    Turnaround,
)
from .text_file import name_from
from .toml_table import Table

FORMAT = 1
_FRAMINGS = ("8N1", "8E1", "8O1", "8N2", "8E2", "8O2")
_MAX_POLLS = 256
# Twice this must fit in the 1.5 s that the default settings allow a handshake.
_MAX_KEY_UP_MS = 600
_MAX_TURNAROUND_MS = 60_000
_DEFAULT_TURNAROUND_MS = 20


def _seconds(table: Table, key: str, low_ms: float, high_ms: float) -> float | None:
    milliseconds = table.number(key, low_ms, high_ms)
    return None if milliseconds is None else milliseconds / 1000


def _turnaround(table: Table, default: Turnaround) -> Turnaround:
    mean_s = _seconds(table, "turnaround_ms", 0, _MAX_TURNAROUND_MS)
    deviation_s = _seconds(table, "turnaround_sd_ms", 0, _MAX_TURNAROUND_MS)
    if deviation_s is None:
        deviation_s = default.deviation_s if mean_s is None else 0
    mean_s = default.mean_s if mean_s is None else mean_s
    if deviation_s > mean_s:
        raise table.error("turnaround_sd_ms", "must not be more than turnaround_ms")
    return Turnaround(mean_s, deviation_s=deviation_s if deviation_s >= 1e-6 else 0)


def _poll(table: Table, number: int, protocol: str, turnaround: Turnaround) -> Poll:
    sizes = ("request_bytes", "response_bytes")
    table.allow_only("name", "address", *sizes, "turnaround_ms", "turnaround_sd_ms", "every_s")
    table.require(*sizes)
    request_size, response_size = (
        table.whole(key, allowed) or 0
        for key, allowed in zip(sizes, traffic.SIZE_RANGES[protocol], strict=True)
    )
    address = table.whole("address", traffic.ADDRESS_RANGES[protocol])
    address = DEFAULT_ADDRESS if address is None else address
    every_s = table.number("every_s", 1, 86_400)
    serials = traffic.on_timer(number) if every_s else traffic.IN_CYCLE
    return Poll(
        table.name("name") or f"poll {number}",
        traffic.sized(protocol, address, request_size, response_size, serials),
        _turnaround(table, turnaround),
        every_s,
        address,
    )


def read_scenario(path: Path) -> Device:
    table = Table.read(path)
    if "format" in table.values and table.whole("format", range(1, 1000)) != FORMAT:
        raise table.error("format", f"this release reads format {FORMAT}; upgrade sspp-rig")
    table.allow_only(
        *("format", "name", "protocol", "baud", "framing", "plaintext_baud", "plaintext_framing"),
        *("key_up_ms", "timeout_ms", "period_s", "pause_ms", "turnaround_ms", "turnaround_sd_ms"),
        *("topology", "duplex", "poll"),
    )
    table.require("format", "protocol", "baud", "poll")
    protocol = table.choice("protocol", traffic.SIZE_RANGES) or ""
    turnaround = _turnaround(table, Turnaround(_DEFAULT_TURNAROUND_MS / 1000))
    polls = tuple(
        _poll(poll, number, protocol, turnaround)
        for number, poll in enumerate(table.tables("poll", _MAX_POLLS), 1)
    )
    if all(poll.every_s for poll in polls):
        raise table.error("poll", "at least one must be without every_s, to make up the cycle")
    is_multi_drop = table.choice("topology", ("point-to-point", "multi-drop")) == "multi-drop"
    if is_multi_drop and (count := len({poll.address for poll in polls})) > MAX_DROPS:
        raise table.error("topology", f"the polls name {count} sites, and the limit is {MAX_DROPS}")
    pause_s = _seconds(table, "pause_ms", 0, 60_000)
    return Device(
        name=table.name("name") or name_from(path),
        protocol=protocol,
        polls=polls,
        description=f"{protocol}: {', '.join(poll.name for poll in polls)}",
        is_multi_drop=is_multi_drop,
        is_half_duplex=table.choice("duplex", ("full", "half")) == "half",
        tests=tuple(test for test in TESTS if is_multi_drop or test != "multi-drop"),
        schedules=(Schedule.of(table.number("period_s", *PERIOD_RANGE_S), pause_s),),
        pause_s=pause_s,
        bauds=table.wholes("baud", BAUD_RANGE, MAX_LIST_LEN),
        framing=table.choice("framing", _FRAMINGS) or "8N1",
        plaintext_baud=table.whole("plaintext_baud", BAUD_RANGE),
        plaintext_framing=table.choice("plaintext_framing", _FRAMINGS),
        key_up_s=_seconds(table, "key_up_ms", 0, _MAX_KEY_UP_MS) or 0,
        timeout_s=_seconds(table, "timeout_ms", 10, 600_000),
    )
