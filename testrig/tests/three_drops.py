"""Three real DNP3 sites on a line that carries broadcasts.

A machine can stall and so lose a frame. Whatever must arrive is then sent again, as a new frame.
"""

import itertools
import time

import serial
from operating import PATIENT_SESSION
from stand_in import StandIn

from sspp_rig import frames
from sspp_rig.errors import PATIENCE_S, wait_until

SITES = (10, 20, 30)
SCADA_MASTER, EVERYONE = 100, 0xFFFF
REPEAT_S = 1


class ThreeDrops:
    def __init__(self, new_link, mode, suite):
        # Not the default, so that a proof must follow the setting.
        session = PATIENT_SESSION + ("tag_bytes = 12\n" if suite == "compact-cut-through" else "")
        self.link = new_link("dnp3", suite, sites=SITES, broadcast=mode, extra_config=session)
        self.stand_in = self._port = self._stand_in_site = None
        self.genuine = []
        self._serials = itertools.count()

    def take_over(self, site=None):
        """Puts the reference in the place of a site's unit, or of the master unit."""
        unit = self.link.drops[site].unit if site else self.link.master_unit
        unit.kill()
        self._port = serial.Serial(unit.ports[1], timeout=0)
        self.stand_in, self._stand_in_site = StandIn(unit.config, self._port), site
        return self.stand_in

    def give_back(self, site):
        self._port.close()
        self.stand_in = self._stand_in_site = None
        self.link.drops[site].unit.start()

    def new_frame(self, destination, source=SCADA_MASTER):
        data = b"\xc0\xc1\x02" + next(self._serials).to_bytes(2)
        return frames.dnp3(0xC4, destination, source, data)

    def output(self, site):
        """All that this site's device has been given."""
        if site == self._stand_in_site:
            return b"".join(self.stand_in.released)
        return self.link.drops[site].cable.carried("a")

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
        self.link.master_cable.inject("a", frame)

    def poll(self, sites):
        for site in sites:
            self.deliver(site, self.from_scada_master, [site])

    def exchange(self, site):
        """A poll and its answer, which may be lost."""
        self.poll([site])
        self.link.drops[site].cable.inject("b", answer := self.new_frame(SCADA_MASTER, site))
        self.comes_true(lambda: answer in self.link.master_cable.carried("b"))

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
        return thief.overhear(self.link.line.carried("a"))

    def assert_no_broadcast_came_twice(self, sites):
        for site in sites:
            assert max(map(self.output(site).count, self.genuine)) == 1
