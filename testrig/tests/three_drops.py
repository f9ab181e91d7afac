"""Three real DNP3 sites on a line that carries broadcasts.

A machine can stall and so lose a frame. Whatever must arrive is then sent again, as a new frame.
"""

import itertools
import time
from contextlib import ExitStack, contextmanager

import serial
from stand_in import StandIn

from sspp_rig import frames
from sspp_rig.errors import PATIENCE_S, wait_until
from sspp_rig.shared_line import Site, shared_line

BAUD = 115200
SITES = (10, 20, 30)
SCADA_MASTER, EVERYONE = 100, 0xFFFF
REPEAT_S = 1
# The most that is allowed, so that a stall makes no message late.
SESSION = "\n[session]\nmax_delay_ms = 60000\n"


class Bench:
    def __init__(self, line, stack):
        self.line, self._stack = line, stack
        self.stand_in = self._port = self._stand_in_site = None
        self.genuine = []
        self._serials = itertools.count()

    def take_over(self, site=None):
        """Puts the reference in the place of a site's unit, or of the master unit."""
        unit = self.line.drops[site].unit if site else self.line.master_unit
        path = self.line.line.drop_ports[SITES.index(site)] if site else self.line.line.a
        unit.kill()
        self._port = self._stack.enter_context(serial.Serial(path, timeout=0))
        self.stand_in, self._stand_in_site = StandIn(unit.config, self._port), site
        return self.stand_in

    def give_back(self, site):
        self._port.close()
        self.stand_in = self._stand_in_site = None
        self.line.drops[site].unit.start()

    def new_frame(self, destination, source=SCADA_MASTER):
        data = b"\xc0\xc1\x02" + next(self._serials).to_bytes(2)
        return frames.dnp3(0xC4, destination, source, data)

    def output(self, site):
        """All that this site's device has been given."""
        if site == self._stand_in_site:
            return b"".join(self.stand_in.released)
        return self.line.drops[site].cable.carried("a")

    def comes_true(self, condition, within_s=REPEAT_S):
        deadline = time.monotonic() + within_s

        def is_settled():
            if self.stand_in:
                self.stand_in.step()
            return condition() or time.monotonic() > deadline

        wait_until(is_settled, "the line", timeout_s=within_s + PATIENCE_S)
        return condition()

    def deliver(self, destination, send, sites):
        """Returns the first frame that reaches all of these sites."""
        sent = []

        def attempt():
            sent.append(self.new_frame(destination))
            send(sent[-1])
            return self.comes_true(lambda: all(sent[-1] in self.output(site) for site in sites))

        wait_until(attempt, f"a frame to reach {sites}")
        return sent[-1]

    def from_scada_master(self, frame):
        self.line.master_cable.inject("a", frame)

    def poll(self, sites):
        for site in sites:
            self.deliver(site, self.from_scada_master, [site])

    def exchange(self, site):
        """A poll and its answer, which may be lost."""
        self.poll([site])
        self.line.drops[site].cable.inject("b", answer := self.new_frame(SCADA_MASTER, site))
        self.comes_true(lambda: answer in self.line.master_cable.carried("b"))

    def broadcast(self, sites, send=None):
        def note_and_send(frame):
            self.genuine.append(frame)
            (send or self.from_scada_master)(frame)

        return self.deliver(EVERYONE, note_and_send, sites)

    def open_from_stand_in(self, address):
        peer = self.stand_in.peers[address]
        old = peer.current
        self.stand_in.open(address)
        assert self.comes_true(lambda: peer.current not in (old, None), PATIENCE_S)

    def overheard_by(self, thief):
        return thief.overhear(self.line.line.carried("a"))

    def assert_no_broadcast_came_twice(self, sites):
        for site in sites:
            assert max(map(self.output(site).count, self.genuine)) == 1


@contextmanager
def started(mode, suite):
    # Not the default, so that a proof must follow the setting.
    session = SESSION + ("tag_bytes = 12\n" if suite == "compact-cut-through" else "")
    sites = [*map(Site, SITES)]
    with (
        shared_line("dnp3", suite, BAUD, sites, broadcast=mode, extra_config=session) as line,
        ExitStack() as stack,
    ):
        yield Bench(line, stack)
