"""Unchanged masters get over faults through the units, as they do on a bare cable.

The bare cable is the control: a failure there is the test's or the master's, and not the units'.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

import pytest
from real_masters import mbpoll, opendnp3, pymodbus

from sspp_rig.cable import Cable
from sspp_rig.daemon import Daemon
from sspp_rig.link import COMPACT, protected_link
from sspp_rig.shared_line import Site, shared_line

# The DNP3 master is itself at address 1.
ADDRESSES = {"modbus-rtu": (1, 2, 3), "dnp3": (10, 20, 30)}
OUTAGE_S, CUT_S, RESTART_S = 7, 4, 2
RECOVERY_S = 60
# One good round could be luck, on a line that goes on to lose every other.
GOOD_ROUNDS = 2
# A value is a multiple of this plus its site's address.
VALUE_STEP = 100
# A stall of this machine can lose a poll too, so not every miss need be clean.
CLEAN_MISSES, MOST_MISSES = 3, 12


@dataclass(frozen=True)
class Wiring:
    """Faults strike the second site, or the only one."""

    master_port: str
    rtu_ports: dict[int, str]
    line: Cable
    rtu_end: tuple[Cable, str]
    units: dict[str, Daemon] = field(default_factory=dict)


@contextmanager
def pair(protocol, baud):
    with protected_link(protocol, COMPACT, baud) as link:
        # They come with a session open, and the master is to meet them cold.
        restart(*link.units, down_s=0)
        units = {"master unit": link.master_unit, "field unit": link.field_unit}
        ports = {ADDRESSES[protocol][1]: link.rtu_port}
        yield Wiring(link.master_port, ports, link.line, (link.rtu_cable, "b"), units)


@contextmanager
def multi_drop(protocol, baud):
    sites = [*map(Site, ADDRESSES[protocol])]
    with shared_line(protocol, COMPACT, baud, sites, is_half_duplex=True) as line:
        second = line.drops[sites[1].address]
        units = {"master unit": line.master_unit, "field unit": second.unit}
        ports = {address: drop.device_port for address, drop in line.drops.items()}
        yield Wiring(line.master_port, ports, line.line, (second.cable, "b"), units)


@contextmanager
def bare(protocol, baud):
    with closing(Cable(baud, drops=3, two_wire=True)) as line:
        ports = dict(zip(ADDRESSES[protocol], line.drop_ports, strict=True))
        yield Wiring(line.a, ports, line, (line, "c"))


def silence(cable, *ends, for_s):
    for end in ends:
        cable.cut(end)
    time.sleep(for_s)
    for end in ends:
        cable.mend(end)


def restart(*units, down_s=RESTART_S):
    """As after a power cut: a unit tells its peer nothing."""
    for unit in units:
        unit.kill()
    time.sleep(down_s)
    for unit in units:
        unit.start()


class Operator:
    """Watches what a master reads."""

    def __init__(self, scada):
        self._scada, self._base, self.lost = scada, 0, 0

    def _poll(self):
        address, value = next(self._scada.polls)
        # An RTU starts at zero.
        assert not value or value % VALUE_STEP == address, "another site's value"
        self.lost += value is None
        return address, value

    def watch_until(self, condition):
        deadline = time.monotonic() + RECOVERY_S
        while not condition():
            assert time.monotonic() < deadline, "the fault did not run its course"
            self._poll()

    def sees_recovery_from(self, fault):
        """Changes every site's value, and waits for whole rounds that read the new ones."""
        self._base += VALUE_STEP
        for address, rtu in self._scada.rtus.items():
            rtu.set_analog(0, self._base + address)
        start, polls, good = time.monotonic(), [], 0
        while good < GOOD_ROUNDS * len(self._scada.rtus):
            if time.monotonic() > start + RECOVERY_S:
                pytest.fail(f"no recovery from {fault}; the last polls read {polls[-12:]}")
            address, value = self._poll()
            polls.append((address, value))
            good = good + 1 if value == self._base + address else 0
        print(f"{fault}: good in {time.monotonic() - start:.1f} s, {self.lost} polls lost so far")


def matrix(cases, by_default):
    return [
        pytest.param(*case, marks=() if case in by_default else pytest.mark.long) for case in cases
    ]


WIRINGS = (pair, multi_drop, bare)
MASTERS = ((mbpoll, 9600), (mbpoll, 2400), (pymodbus, 9600), (opendnp3, 9600))


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("master", "baud", "wired"),
    matrix(
        [(*master, wired) for master in MASTERS for wired in WIRINGS],
        by_default=[
            (mbpoll, 9600, multi_drop),
            (pymodbus, 9600, pair),
            (opendnp3, 9600, pair),
        ],
    ),
)
def test_a_master_recovers_unaided(master, baud, wired):
    with (
        wired("dnp3" if master is opendnp3 else "modbus-rtu", baud) as wiring,
        master(wiring.master_port, baud, wiring.rtu_ports) as scada,
        ThreadPoolExecutor(1) as background,
    ):
        faults = {
            "a device outage": partial(silence, *wiring.rtu_end, for_s=OUTAGE_S),
            "a line cut": partial(silence, wiring.line, *wiring.line.ends, for_s=CUT_S),
            **{f"a restart of the {n}": partial(restart, u) for n, u in wiring.units.items()},
        }
        operator = Operator(scada)
        operator.sees_recovery_from("a cold start")
        for name, fault in faults.items():
            running = background.submit(fault)
            operator.watch_until(running.done)
            running.result()
            operator.sees_recovery_from(name)


@pytest.mark.parametrize(
    ("master", "timeout_s", "wired"),
    matrix(
        [(m, t, wired) for m in (mbpoll, pymodbus) for t in (0.3, 1) for wired in WIRINGS],
        by_default=[(mbpoll, 0.3, pair), (pymodbus, 1, pair), (mbpoll, 0.3, multi_drop)],
    ),
)
def test_a_missed_request_costs_one_poll(master, timeout_s, wired):
    with (
        wired("modbus-rtu", 9600) as wiring,
        master(wiring.master_port, 9600, wiring.rtu_ports, timeout_s) as scada,
    ):
        operator, rtu, costs = Operator(scada), scada.rtus[2], []
        operator.sees_recovery_from("a cold start")
        while costs[-CLEAN_MISSES:] != [1] * CLEAN_MISSES:
            assert len(costs) < MOST_MISSES, f"the misses cost {costs} polls"
            lost_before, rtu.to_miss = operator.lost, 1
            operator.watch_until(lambda: not rtu.to_miss)
            operator.sees_recovery_from("a missed request")
            costs.append(operator.lost - lost_before)
