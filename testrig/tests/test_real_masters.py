"""Unchanged masters get over faults through the units, as they do on a bare cable.

The bare cable is the control: a failure there is the test's or the master's, and not the units'.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from real_masters import mbpoll, opendnp3, pymodbus

from sspp_rig.link import BARE, COMPACT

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


def wire(new_link, wiring, protocol, baud):
    """Returns the link and its RTUs' ports."""
    addresses = ADDRESSES[protocol]
    if wiring != "pair":
        suite = BARE if wiring == "bare" else COMPACT
        link = new_link(protocol, suite, baud, sites=addresses, is_half_duplex=True)
        return link, link.rtu_ports
    link = new_link(protocol, COMPACT, baud)
    # They come with a session open, and the master is to meet them cold.
    restart(*link.units, down_s=0)
    return link, {addresses[1]: link.rtu_port}


def faults(link):
    """They strike the second site, or the only one."""
    drop = list(link.drops.values())[:2][-1]
    rtu_end = (drop.cable, "b") if drop.unit else (link.line, "c")
    yield "a device outage", partial(silence, *rtu_end, for_s=OUTAGE_S)
    yield "a line cut", partial(silence, link.line, *link.line.ends, for_s=CUT_S)
    if drop.unit:
        yield "a restart of the master unit", partial(restart, link.master_unit)
        yield "a restart of the field unit", partial(restart, drop.unit)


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


WIRINGS = ("pair", "multi-drop", "bare")
MASTERS = ((mbpoll, 9600), (mbpoll, 2400), (pymodbus, 9600), (opendnp3, 9600))


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("master", "baud", "wiring"),
    matrix(
        [(*master, wiring) for master in MASTERS for wiring in WIRINGS],
        [(mbpoll, 9600, "multi-drop"), (pymodbus, 9600, "pair"), (opendnp3, 9600, "pair")],
    ),
)
def test_a_master_recovers_unaided(new_link, master, baud, wiring):
    link, ports = wire(new_link, wiring, "dnp3" if master is opendnp3 else "modbus-rtu", baud)
    with master(link.master_port, baud, ports) as scada, ThreadPoolExecutor(1) as background:
        operator = Operator(scada)
        operator.sees_recovery_from("a cold start")
        for name, fault in faults(link):
            running = background.submit(fault)
            operator.watch_until(running.done)
            running.result()
            operator.sees_recovery_from(name)


@pytest.mark.parametrize(
    ("master", "timeout_s", "wiring"),
    matrix(
        [(m, t, wiring) for m in (mbpoll, pymodbus) for t in (0.3, 1) for wiring in WIRINGS],
        [(mbpoll, 0.3, "pair"), (pymodbus, 1, "pair"), (mbpoll, 0.3, "multi-drop")],
    ),
)
def test_a_missed_request_costs_one_poll(new_link, master, timeout_s, wiring):
    link, ports = wire(new_link, wiring, "modbus-rtu", 9600)
    with master(link.master_port, 9600, ports, timeout_s) as scada:
        operator, rtu, costs = Operator(scada), scada.rtus[2], []
        operator.sees_recovery_from("a cold start")
        while costs[-CLEAN_MISSES:] != [1] * CLEAN_MISSES:
            assert len(costs) < MOST_MISSES, f"the misses cost {costs} polls"
            lost_before, rtu.to_miss = operator.lost, 1
            operator.watch_until(lambda: not rtu.to_miss)
            operator.sees_recovery_from("a missed request")
            costs.append(operator.lost - lost_before)
