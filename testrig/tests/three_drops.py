"""Three real DNP3 sites on a line that carries broadcasts."""

import itertools

from operating import PATIENT_SESSION
from reference_unit import ReferenceUnit

from sspp_rig import frames
from sspp_rig.errors import wait_until

SITES = (10, 20, 30)
SCADA_MASTER, EVERYONE = 100, 0xFFFF


class ThreeDrops:
    def __init__(self, new_link, mode, suite, reference_at=None):
        """The reference can take the place of the unit at one of `SITES`, or at `SCADA_MASTER`."""
        # Not the default, so that a proof must follow the setting.
        session = PATIENT_SESSION + ("tag_bytes = 12\n" if suite == "compact-cut-through" else "")
        options = {"sites": SITES, "broadcast": mode, "extra_config": session}
        self.link = new_link("dnp3", suite, **options, start=not reference_at)
        self.reference, self._reference_at = None, reference_at
        self.genuine = []
        self._serials = itertools.count()
        if reference_at:
            units = dict(zip((SCADA_MASTER, *SITES), self.link.units, strict=True))
            self.reference = ReferenceUnit(units.pop(reference_at))
            for unit in reversed(units.values()):
                unit.start()

    def give_back(self, site):
        """With CLS first, or the master unit would lose a frame on the old session."""
        self.reference.close(*self.reference.peers)
        self.wait_until(lambda: "session closed by" in self.link.master_unit.log(), "the CLS")
        self.reference.port.close()
        self.reference = self._reference_at = None
        self.link.drops[site].unit.start()

    def new_frame(self, destination, source=SCADA_MASTER):
        data = b"\xc0\xc1\x02" + next(self._serials).to_bytes(2)
        return frames.dnp3(0xC4, destination, source, data)

    def output(self, site):
        """All that this site's device has been given."""
        if site == self._reference_at:
            return b"".join(self.reference.released)
        return self.link.drops[site].cable.carried("a")

    def wait_until(self, condition, what):
        (self.reference.run_until if self.reference else wait_until)(condition, what)

    def deliver(self, frame, sites, send=None):
        (send or self.link.devices.master.write)(frame)
        self.wait_until(lambda: all(frame in self.output(s) for s in sites), f"a frame at {sites}")
        return frame

    def poll(self, sites):
        for site in sites:
            self.deliver(self.new_frame(site), [site])

    def exchange(self, site):
        self.poll([site])
        self.answer(site, lambda: self.link.master_cable.carried("b"))

    def answer(self, site, at_master):
        self.link.drops[site].cable.inject("b", frame := self.new_frame(SCADA_MASTER, site))
        self.wait_until(lambda: frame in at_master(), f"the frame from {site}")

    def broadcast(self, sites, send=None):
        self.genuine.append(self.new_frame(EVERYONE))
        return self.deliver(self.genuine[-1], sites, send)

    def captured_by(self, attacker):
        return attacker.capture(self.link.line.carried("a"))

    def assert_no_broadcast_came_twice(self, sites):
        for site in sites:
            assert max(map(self.output(site).count, self.genuine)) == 1
