"""Real daemons on a shared line, with the reference module as a thief, a site or the master.

A machine can stall and so lose a frame. Whatever must arrive is then sent again, as a new frame.
"""

import itertools
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest
import serial
from operating import ctl, status
from stand_in import GROUP_KINDS, StandIn
from thief import WAYS, Thief
from units import read

from sspp_rig import frames
from sspp_rig.errors import PATIENCE_S, wait_until
from sspp_rig.shared_line import Site, shared_line

BAUD = 115200
SITES = (10, 20, 30)
TAKEN, OTHERS = 20, (10, 30)
SCADA_MASTER, EVERYONE = 100, 0xFFFF
PROVEN = ["per-site", "signed"]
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


def steal(bench):
    """Has the real master unit give a thief all that it gives the unit."""
    stand_in = bench.take_over(TAKEN)
    bench.poll(SITES)
    frame = bench.broadcast(SITES)
    thief = Thief(stand_in)
    assert thief.reads(bench.overheard_by(thief), frame)
    return thief


def refusals(bench, site):
    return status(bench.line.drops[site].unit)["counters"]["messages_refused"]


def assert_forgeries_accepted(bench, thief, expected, group_id=None):
    """`expected` has, by site, the ways of forging that reach its device."""
    sites = list(expected)
    forged = {way: [] for way in WAYS}

    def accepted(site):
        output = bench.output(site)
        return {way for way in WAYS if any(frame in output for frame in forged[way])}

    def all_were_judged():
        bench.broadcast(sites)
        genuine = bench.overheard_by(thief)
        before = {site: refusals(bench, site) for site in sites}
        for later_ms, way in enumerate(WAYS, 1):
            forged[way].append(frame := bench.new_frame(EVERYONE))
            claimed_id = group_id or genuine.header.session_id
            bench.line.line.inject("a", thief.forge(way, frame, genuine, later_ms, claimed_id))

        def judged(site):
            output = bench.output(site)
            passed = sum(forged[way][-1] in output for way in WAYS)
            return passed + refusals(bench, site) - before[site]

        is_judged = bench.comes_true(lambda: all(judged(site) == len(WAYS) for site in sites))
        # A stall can spoil a good forgery too.
        return is_judged and all(accepted(site) >= expected[site] for site in sites)

    wait_until(all_were_judged, "the good forgeries to be passed on, and the rest to be judged")
    # The line is alive, and any forgery that was accepted has come out ahead of this.
    bench.broadcast(sites)
    assert {site: accepted(site) for site in sites} == expected


@pytest.mark.parametrize("suite", ["1", "compact"])
@pytest.mark.parametrize("mode", GROUP_KINDS)
def test_a_thief_with_one_units_secrets_forges_a_broadcast_only_under_group(mode, suite):
    with started(mode, suite) as bench:
        thief = steal(bench)
        assert thief.group.kind is GROUP_KINDS[mode]
        # The robbed unit shows that the per-site forgery is right but for its key.
        bench.give_back(TAKEN)
        bench.poll([TAKEN])

        expected = {site: {Thief.no_proof} if mode == "group" else set() for site in SITES}
        if mode == "per-site":
            expected[TAKEN] = {Thief.own_tag_in_every_slot}
        assert_forgeries_accepted(bench, thief, expected)
        for site in OTHERS:
            bench.line.drops[site].unit.wait_for_log("ALARM: refused")


def revoke(bench):
    master = bench.line.master_unit
    ctl(master, "site", "revoke", f"s{TAKEN}")
    assert f"removed s{TAKEN}" in ctl(master, "reload")


def sites_awaiting_the_group(bench):
    return status(bench.line.master_unit)["sites_awaiting_broadcast_key"]


@pytest.mark.parametrize("mode", GROUP_KINDS)
def test_after_a_revocation_only_the_remaining_sites_have_the_group(mode):
    with started(mode, "compact") as bench:
        thief = steal(bench)
        revoke(bench)
        sent_before = len(bench.genuine)

        def polling_has_renewed_the_group():
            for site in OTHERS:
                bench.exchange(site)
            return sites_awaiting_the_group(bench) == 0

        # The SCADA master polls as ever, and no unit is touched.
        wait_until(polling_has_renewed_the_group, "the new group")
        frame = bench.broadcast(OTHERS)
        overheard = bench.overheard_by(thief)
        assert overheard.header.session_id != thief.group.group_id
        assert not thief.reads(overheard, frame)
        for group_id in (thief.group.group_id, overheard.header.session_id):
            assert_forgeries_accepted(bench, thief, {site: set() for site in OTHERS}, group_id)
        assert not any(frame in bench.output(TAKEN) for frame in bench.genuine[sent_before:])
        bench.assert_no_broadcast_came_twice(OTHERS)


# Each framing, padding, a tag with no key, and a tag length that is not the default.
INTEROP_SUITES = ["2", "3-unkeyed", "compact-cut-through"]


@pytest.mark.parametrize("suite", INTEROP_SUITES)
@pytest.mark.parametrize("mode", PROVEN)
def test_a_reference_site_takes_a_daemons_broadcasts(mode, suite):
    with started(mode, suite) as bench:
        (master,) = bench.take_over(TAKEN).peers.values()
        bench.poll(SITES)
        bench.broadcast(SITES)
        from_beg = master.current.group

        bench.open_from_stand_in(master.address)
        bench.broadcast(SITES)
        from_ack = master.current.group
        assert from_beg.kind is GROUP_KINDS[mode]
        assert replace(from_ack, epoch_ms=from_beg.epoch_ms) == from_beg
        bench.assert_no_broadcast_came_twice(SITES)


@pytest.mark.parametrize("suite", INTEROP_SUITES)
@pytest.mark.parametrize("mode", PROVEN)
def test_daemon_sites_take_a_reference_masters_broadcasts(mode, suite):
    with started(mode, suite) as bench:
        master, drops = bench.take_over(), bench.line.drops
        addresses = {site: read(drops[site].unit.config)["address"] for site in SITES}
        first, second, last = SITES
        for site in (first, second):
            bench.open_from_stand_in(addresses[site])

        def last_site_calls():
            drops[last].cable.inject("b", bench.new_frame(SCADA_MASTER, last))
            return bench.comes_true(lambda: master.released)

        # It opens the session, so its group comes in an ACK.
        wait_until(last_site_calls, "the last site to open a session")
        bench.broadcast(SITES, master.send_broadcast)

        master.remove_peer(addresses[first])
        heard = bench.output(first)
        assert bench.comes_true(
            lambda: not any(peer.awaits_new_group for peer in master.peers.values()), PATIENCE_S
        )
        bench.broadcast([second, last], master.send_broadcast)
        assert bench.output(first) == heard
        bench.assert_no_broadcast_came_twice(SITES)
