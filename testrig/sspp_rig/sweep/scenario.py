"""A user's own line, from a TOML file."""

from pathlib import Path

from . import traffic
from .device import MAX_DROPS, TESTS, Device, Poll, Schedule, Turnaround
from .scenario_file import Scenario, Table, validate
from .text_file import name_from
from .toml_file import Keys, TomlFile

_DEFAULT_TURNAROUND = Turnaround(mean_s=0.02)


def _seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def _turnaround(file: TomlFile, keys: Keys, table: Table, default: Turnaround) -> Turnaround:
    mean_s, deviation_s = _seconds(table.turnaround_ms), _seconds(table.turnaround_sd_ms)
    if deviation_s is None:
        deviation_s = default.deviation_s if mean_s is None else 0
    mean_s = default.mean_s if mean_s is None else mean_s
    if deviation_s > mean_s:
        raise file.error((*keys, "turnaround_sd_ms"), "must not be more than turnaround_ms")
    return Turnaround(mean_s, deviation_s=deviation_s if deviation_s >= 1e-6 else 0)


def _poll(file: TomlFile, scenario: Scenario, index: int, turnaround: Turnaround) -> Poll:
    poll, protocol = scenario.poll[index], scenario.protocol
    ranges = (*traffic.SIZE_RANGES[protocol], traffic.ADDRESS_RANGES[protocol])
    for key, allowed in zip(("request_bytes", "response_bytes", "address"), ranges, strict=True):
        if (value := getattr(poll, key)) not in allowed:
            cause = f"{value} should be from {allowed[0]} to {allowed[-1]}"
            raise file.error(("poll", index, key), cause)
    serials = traffic.on_timer(index + 1) if poll.every_s else traffic.IN_CYCLE
    return Poll(
        poll.name or f"poll {index + 1}",
        traffic.sized(protocol, poll.address, poll.request_bytes, poll.response_bytes, serials),
        _turnaround(file, ("poll", index), poll, turnaround),
        poll.every_s,
        poll.address,
        scenario.changing_percent if poll.changing_percent is None else poll.changing_percent,
    )


def read_scenario(path: Path) -> Device:
    file = TomlFile(path, max_bytes=64 * 1024)
    scenario = validate(file)
    turnaround = _turnaround(file, (), scenario, _DEFAULT_TURNAROUND)
    polls = tuple(_poll(file, scenario, index, turnaround) for index in range(len(scenario.poll)))
    if all(poll.every_s for poll in polls):
        raise file.error(("poll",), "at least one must be without every_s, to make up the cycle")
    is_multi_drop = scenario.topology == "multi-drop"
    if is_multi_drop and (count := len({poll.address for poll in polls})) > MAX_DROPS:
        cause = f"the polls name {count} sites, and the limit is {MAX_DROPS}"
        raise file.error(("topology",), cause)
    is_stream = scenario.protocol == "transparent"
    if is_multi_drop and is_stream:
        cause = "transparent mode has no address to route by; leave this out"
        raise file.error(("topology",), cause)
    # The rig cannot know what a command is in a stream.
    is_left_out = {"multi-drop": not is_multi_drop, "control": is_stream}
    pause_s = _seconds(scenario.pause_ms)
    return Device(
        name=scenario.name or name_from(path),
        protocol=scenario.protocol,
        polls=polls,
        description=f"{scenario.protocol}: {', '.join(poll.name for poll in polls)}",
        is_multi_drop=is_multi_drop,
        duplex=scenario.duplex,
        tests=tuple(test for test in TESTS if not is_left_out.get(test)),
        schedules=(Schedule.of(scenario.period_s, pause_s),),
        pause_s=pause_s,
        bauds=tuple(sorted(set(scenario.baud))),
        framing=scenario.framing,
        plaintext_baud=scenario.plaintext_baud,
        plaintext_framing=scenario.plaintext_framing,
        uart=scenario.uart,
        key_up_s=scenario.key_up_ms / 1000,
        timeout_s=_seconds(scenario.timeout_ms),
    )
