"""`sspp-rig sweep`: checks everything that it was given, measures, and writes what it found."""

import argparse
import os
import sys
import threading
from collections import Counter
from dataclasses import replace
from pathlib import Path

from .. import binaries
from ..errors import InputError, UsageError
from ..files import prepare
from ..link import BARE
from ..signals import Stop, stopping_on_signals
from .case import Case
from .device import DEFAULT_DROPS, MAX_DROPS, TESTS, Device, Schedule
from .experiments.clocks import Clocks
from .flags import ALL_SUITES, STUDY_SUITES
from .limits import refuse_oversized, within_limit
from .output.terminal import print_summary
from .plan import EXTERNAL
from .profiles import PROFILES, STUDY_DEVICES
from .real.clock import RealClock
from .real.ports import OpenPort
from .recording import read_recording
from .results import Results
from .runner import run_jobs
from .study import Study
from .virtual import VirtualClock

_DURATIONS_S = {"virtual": 3600, "real": 10}
# Real cells mostly wait for their lines.
_REAL_JOBS = 4


def _devices(flags: argparse.Namespace) -> list[Device]:
    own = [*map(read_recording, flags.frames or ())]
    if flags.scenario:
        # pydantic is slow to load.
        from .scenario import read_scenario

        own[:0] = map(read_scenario, flags.scenario)
    names = [device.name for device in own]
    for name, count in Counter([*names, *PROFILES]).items():
        if count > 1:
            raise InputError(f"two devices are called {name!r}; rename a scenario or frame file")
    profiles = dict.fromkeys(flags.device or (() if own else STUDY_DEVICES))
    devices = [*(PROFILES[name] for name in profiles), *own]
    if flags.baud:
        devices = [replace(device, bauds=tuple(sorted(set(flags.baud)))) for device in devices]
    for setting in ("uart", "plaintext_baud", "changing_percent"):
        if (value := getattr(flags, setting)) is not None:
            devices = [replace(device, **{setting: value}) for device in devices]
    if flags.period:
        periods_s = dict.fromkeys(flags.period)
        devices = [
            replace(device, schedules=tuple(Schedule.of(p, device.pause_s) for p in periods_s))
            for device in devices
        ]
    return devices


def _external_ports(flags: argparse.Namespace, devices: list[Device]) -> tuple[str, str] | None:
    ports = flags.master_port, flags.rtu_port
    if ports == (None, None):
        if flags.replay_commands:
            raise UsageError("--replay-commands needs --master-port and --rtu-port")
        return None
    if None in ports:
        raise UsageError("--master-port and --rtu-port go together")
    if flags.suite or flags.uart:
        flag = "--suite" if flags.suite else "--uart"
        raise UsageError(f"{flag} does not go with ports: the rig measures what is between them")
    if impossible := {"failover", "noise", "multi-drop"}.intersection(flags.test or ()):
        raise UsageError(f"--test {min(impossible)} needs the rig's own line, so not with ports")
    if shared := [device.name for device in devices if device.is_multi_drop]:
        raise UsageError(f"{shared[0]} is multi-drop, which needs the rig's own line, not ports")
    if Path(ports[0]).resolve() == Path(ports[1]).resolve():
        raise UsageError(f"{ports[0]}: cannot be both the master's port and the RTU's")
    wirings = [Case(d, baud, EXTERNAL, 0).wiring for d in devices for baud in d.bauds]
    if len({wiring.device_port for wiring in wirings}) > 1:
        raise UsageError("hardware runs at one speed; give it with --baud")
    commands = [device.first_command for device in devices if device.first_command]
    if commands and not flags.replay_commands:
        raise UsageError(
            f"{commands[0]}: this request is not a read, and a real outstation would act on it; "
            "disconnect every real one, then give --replay-commands"
        )
    return ports


def _try_ports(ports: tuple[str, str], device: Device) -> None:
    port = Case(device, device.bauds[0], EXTERNAL, 0).wiring.device_port
    for path in ports:
        OpenPort(path, port, threading.Event()).close()


def _study(flags: argparse.Namespace, devices: list[Device], has_ports: bool) -> Study:
    needs_real = has_ports or any(device.is_stack for device in devices)
    clock = flags.clock or ("real" if needs_real else "virtual")
    if needs_real and clock != "real":
        raise UsageError("serial ports, opendnp3 and libmodbus need --clock real")
    for test in flags.test or ():
        if not any(test in device.tests for device in devices):
            scenario = "multi-drop scenario" if test == "multi-drop" else "scenario"
            raise UsageError(f"--test {test} needs a study device or a {scenario}")
    tests = flags.test or (TESTS if clock == "virtual" else ("polling",))
    if flags.drops and not ("multi-drop" in tests and any(d.polls_at for d in devices)):
        raise UsageError("--drops needs --test multi-drop and a study device")
    has_changes = flags.changing_percent is not None
    if has_changes and all(device.is_recorded or device.is_stack for device in devices):
        raise UsageError("--changing-percent needs a study device or a scenario")
    usual = ALL_SUITES if has_changes or flags.scenario or flags.frames else STUDY_SUITES
    return Study(
        devices,
        suites=(BARE, EXTERNAL) if has_ports else tuple(dict.fromkeys(flags.suite or usual)),
        tests=tests,
        clock=clock,
        duration_s=flags.duration or _DURATIONS_S[clock],
        seed=flags.seed,
        samples_folder=flags.out / "samples" if flags.samples else None,
        drops=flags.drops or DEFAULT_DROPS,
    )


def _workers(study: Study, wanted: int | None) -> int:
    if study.clock == "virtual":
        return wanted or len(os.sched_getaffinity(0))
    # Real cells share this process's open files.
    drops = max(len(case.device.sites) or 1 for test in study.tests for case in study.cases(test))
    return min(wanted or _REAL_JOBS, max(MAX_DROPS // (drops + 1), 1))


def run(flags: argparse.Namespace) -> int:
    """Returns the exit status."""
    devices = _devices(flags)
    ports = _external_ports(flags, devices)
    study = _study(flags, devices, ports is not None)
    stop = Stop()
    simulator = VirtualClock(stop)
    clock = RealClock(stop, ports) if study.clock == "real" else simulator
    jobs = within_limit(study.jobs(Clocks(clock, simulator, study.duration_s)))
    refuse_oversized(study)
    if ports:
        _try_ports(ports, devices[0])
    binaries.find("sspp-sim")
    prepare(study.samples_folder or flags.out)
    # The plotting library is slow to load, so bad input is refused without it.
    from .output import folder

    with stopping_on_signals(stop):
        cells, failure = run_jobs(jobs, 1 if ports else _workers(study, flags.jobs), stop)
        results = Results(study, cells, len(jobs))
        written = folder.write_all(flags.out, results)
    print_summary(results)
    if written:
        print(f"\nWrote {', '.join(path.name for path in written)} in {flags.out}")
        if earlier := folder.from_other_sweeps(flags.out, written):
            print(f"Left from an earlier sweep: {', '.join(path.name for path in earlier)}")
    if len(cells) < len(jobs):
        print(f"sspp-rig: stopped after {len(cells)} of {len(jobs)} cells", file=sys.stderr)
    if stop.signal_number:
        return 128 + stop.signal_number
    if failure:
        raise failure
    return 0
