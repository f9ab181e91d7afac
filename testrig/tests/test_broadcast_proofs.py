"""Real daemons on a shared line, with the reference module as an attacker, a site or the master."""

from dataclasses import replace

import pytest
from attacker import FORGERIES, Attacker
from operating import ctl, status
from reference_unit import GROUP_KINDS
from three_drops import EVERYONE, SCADA_MASTER, SITES, ThreeDrops
from units import read

from sspp_rig.errors import wait_until

COMPROMISED, OTHERS = 20, (10, 30)
PROVEN = ["per-site", "signed"]


def compromise(bench):
    """Has the real master unit give an attacker all that it gives the unit."""
    bench.poll(SITES)
    frame = bench.broadcast(SITES)
    attacker = Attacker(bench.reference)
    assert attacker.reads(bench.captured_by(attacker), frame)
    return attacker


def refusals(bench, site):
    return status(bench.link.drops[site].unit)["counters"]["messages_refused"]


def assert_forgeries_accepted(bench, attacker, expected, group_id=None):
    """`expected` has, by site, the ways of forging that reach its device."""
    sites = list(expected)
    bench.broadcast(sites)
    genuine = bench.captured_by(attacker)
    before = {site: refusals(bench, site) for site in sites}
    forged = {way: bench.new_frame(EVERYONE) for way in FORGERIES}
    for later_ms, (way, frame) in enumerate(forged.items(), 1):
        claimed_id = group_id or genuine.header.session_id
        bench.link.line.inject("a", attacker.forge(way, frame, genuine, later_ms, claimed_id))

    def accepted(site):
        return {way for way, frame in forged.items() if frame in bench.output(site)}

    def has_judged_all(site):
        return len(accepted(site)) + refusals(bench, site) - before[site] == len(FORGERIES)

    bench.wait_until(lambda: all(map(has_judged_all, sites)), "each forgery to be judged")
    # The line is alive, and any forgery that was accepted has come out ahead of this.
    bench.broadcast(sites)
    assert {site: accepted(site) for site in sites} == expected


@pytest.mark.parametrize("suite", ["1", "compact"])
@pytest.mark.parametrize("mode", GROUP_KINDS)
def test_an_attacker_with_one_units_secrets_forges_a_broadcast_only_under_group(
    new_link, mode, suite
):
    bench = ThreeDrops(new_link, mode, suite, COMPROMISED)
    attacker = compromise(bench)
    assert attacker.group.kind is GROUP_KINDS[mode]
    # The compromised unit shows that the per-site forgery is right but for its key.
    bench.give_back(COMPROMISED)
    bench.poll([COMPROMISED])

    expected = {site: {Attacker.no_proof} if mode == "group" else set() for site in SITES}
    if mode == "per-site":
        expected[COMPROMISED] = {Attacker.own_tag_in_every_slot}
    assert_forgeries_accepted(bench, attacker, expected)
    for site in OTHERS:
        bench.link.drops[site].unit.wait_for_log("ALARM: refused")


def revoke(bench):
    master = bench.link.master_unit
    assert f"removed s{COMPROMISED}" in ctl(master, "site", "revoke", f"s{COMPROMISED}")


def sites_awaiting_the_group(bench):
    return status(bench.link.master_unit)["sites_awaiting_broadcast_key"]


@pytest.mark.parametrize("mode", GROUP_KINDS)
def test_after_a_revocation_only_the_remaining_sites_have_the_group(new_link, mode):
    bench = ThreeDrops(new_link, mode, "compact", COMPROMISED)
    attacker = compromise(bench)
    revoke(bench)
    sent_before = len(bench.genuine)

    def polling_has_renewed_the_group():
        for site in OTHERS:
            bench.exchange(site)
        return sites_awaiting_the_group(bench) == 0

    # The SCADA master polls as ever, and no unit is touched.
    wait_until(polling_has_renewed_the_group, "the new group")
    frame = bench.broadcast(OTHERS)
    captured = bench.captured_by(attacker)
    assert captured.header.session_id != attacker.group.group_id
    assert not attacker.reads(captured, frame)
    for group_id in (attacker.group.group_id, captured.header.session_id):
        assert_forgeries_accepted(bench, attacker, {site: set() for site in OTHERS}, group_id)
    assert not any(frame in bench.output(COMPROMISED) for frame in bench.genuine[sent_before:])
    bench.assert_no_broadcast_came_twice(OTHERS)


# Each framing, padding, a tag with no key, and a tag length that is not the default.
INTEROP_SUITES = ["2", "3-unkeyed", "compact-cut-through"]


@pytest.mark.parametrize("suite", INTEROP_SUITES)
@pytest.mark.parametrize("mode", PROVEN)
def test_a_reference_site_takes_a_daemons_broadcasts(new_link, mode, suite):
    bench = ThreeDrops(new_link, mode, suite, COMPROMISED)
    (master,) = bench.reference.peers.values()
    bench.poll(SITES)
    bench.broadcast(SITES)
    from_beg = master.current.group

    bench.reference.open_new_session(master.address)
    bench.broadcast(SITES)
    from_ack = master.current.group
    assert from_beg.kind is GROUP_KINDS[mode]
    assert replace(from_ack, epoch_ms=from_beg.epoch_ms) == from_beg
    bench.assert_no_broadcast_came_twice(SITES)


@pytest.mark.parametrize("suite", INTEROP_SUITES)
@pytest.mark.parametrize("mode", PROVEN)
def test_daemon_sites_take_a_reference_masters_broadcasts(new_link, mode, suite):
    bench = ThreeDrops(new_link, mode, suite, SCADA_MASTER)
    master, drops = bench.reference, bench.link.drops
    addresses = {site: read(drops[site].unit.config)["address"] for site in SITES}
    first, second, last = SITES
    for site in (first, second):
        master.open_new_session(addresses[site])

    # It opens the session, so its group comes in an ACK.
    bench.answer(last, lambda: master.released)
    bench.broadcast(SITES, master.send_broadcast)

    master.remove_peer(addresses[first])
    heard = bench.output(first)
    peers = master.peers.values()
    master.run_until(lambda: not any(peer.awaits_new_group for peer in peers), "the new group")
    bench.broadcast([second, last], master.send_broadcast)
    assert bench.output(first) == heard
    bench.assert_no_broadcast_came_twice(SITES)


@pytest.mark.parametrize("suite", ["compact", "3-unkeyed"])
def test_a_line_that_was_given_no_mode_carries_broadcasts(new_link, suite):
    bench = ThreeDrops(new_link, None, suite)
    assert status(bench.link.master_unit)["broadcast"] in PROVEN
    bench.poll(SITES)
    bench.broadcast(SITES)
    bench.assert_no_broadcast_came_twice(SITES)
