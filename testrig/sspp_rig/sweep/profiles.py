"""The study's three field devices, and the two real stacks.

The bare-cable times of `fd2` and `fd3` are within 1 % of the study's Tables 3 and 4. They were
fitted to those tables, so that checks only the line model.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

from . import traffic
from .device import DEFAULT_ADDRESS, DEFAULT_DROPS, Device, Frames, Poll, Turnaround

CLASS_0_EVERY_S = 300
# Table 2 less the request's own time, averaged over its rows.
_FD1_TURNAROUND = Turnaround(mean_s=0.233, deviation_s=0.1, min_s=0.085)
# Seven full frames. The study gives no size; this one costs as many polls as Table 2 shows.
_FD1_CLASS_0_SIZE = 2044


def _fd1(address: int) -> tuple[Poll, ...]:
    class_0 = traffic.dnp3_reads(
        address, 18, _FD1_CLASS_0_SIZE, traffic.on_timer(0), traffic.CLASS_0
    )
    return (
        Poll("events", traffic.dnp3_reads(address, 24, 17), _FD1_TURNAROUND),
        Poll("class 0", class_0, _FD1_TURNAROUND, CLASS_0_EVERY_S),
    )


def _fd2(address: int) -> tuple[Poll, ...]:
    turnaround = Turnaround(mean_s=0.02)
    class_0 = traffic.dnp3_reads(address, 18, 17, traffic.on_timer(0), traffic.CLASS_0)
    return (
        Poll("events", traffic.dnp3_reads(address, 18, 17), turnaround),
        Poll("class 0", class_0, turnaround, CLASS_0_EVERY_S),
    )


def _fd3(address: int) -> tuple[Poll, ...]:
    turnaround = Turnaround(mean_s=0.0053, characters=4)
    reads = (("coils", 1, 6), ("discrete inputs", 2, 6), ("holding register", 3, 7))
    return tuple(
        Poll(name, traffic.modbus_reads(address, function, size), turnaround)
        for name, function, size in reads
    )


def _profile(
    name: str, protocol: str, polls_of: Callable[[int], tuple[Poll, ...]], description: str
) -> Device:
    @functools.cache
    def cycle_at(address: int) -> tuple[Poll, ...]:
        return tuple(replace(p, address=address) for p in polls_of(address) if not p.every_s)

    several = (poll for drop in range(DEFAULT_DROPS) for poll in cycle_at(DEFAULT_ADDRESS + drop))
    return Device(name, protocol, polls_of(DEFAULT_ADDRESS), description, tuple(several), cycle_at)


def _stack(name: str, protocol: str, polls: dict[str, float | None], description: str) -> Device:
    calls = tuple(
        Poll(poll, (Frames(None, ()),), Turnaround(), every_s) for poll, every_s in polls.items()
    )
    return Device(name, protocol, calls, description, tests=("polling", "failover", "noise"))


STUDY_DEVICES = ("fd1", "fd2", "fd3")
PROFILES = {
    device.name: device
    for device in (
        _profile(
            "fd1",
            "dnp3",
            _fd1,
            "DNP3, 24 bytes out and 17 back, a turnaround of 233 ± 100 ms, and a class 0 response "
            f"of {_FD1_CLASS_0_SIZE} bytes",
        ),
        _profile("fd2", "dnp3", _fd2, "DNP3, 18 bytes out and 17 back, a turnaround of 20 ms"),
        _profile(
            "fd3",
            "modbus-rtu",
            _fd3,
            "Modbus RTU, three 8-byte requests a cycle, answered after 4 characters and 5.3 ms",
        ),
        _stack(
            "opendnp3",
            "dnp3",
            {"class 1": None, "integrity": CLASS_0_EVERY_S},
            "opendnp3's master and outstation, with class 1 polls",
        ),
        _stack(
            "libmodbus",
            "modbus-rtu",
            {"coils": None, "discrete inputs": None, "holding register": None},
            "libmodbus's client and server, with three reads a cycle",
        ),
    )
}
