"""Real daemons on a shared line, with the reference module as a thief, a site or the master."""

from dataclasses import replace

import pytest
from operating import ctl, status
from stand_in import GROUP_KINDS
from thief import WAYS, Thief
from three_drops import EVERYONE, SCADA_MASTER, SITES, ThreeDrops
from units import read

from sspp_rig.errors import PATIENCE_S, wait_until

TAKEN, OTHERS = 20, (10, 30)
PROVEN = ["per-site", "signed"]


def steal(bench):
    """Has the real master unit give a thief all that it gives the unit."""
    stand_in = bench.take_over(TAKEN)
    bench.poll(SITES)
    frame = bench.broadcast(SITES)
    thief = Thief(stand_in)
    assert thief.reads(bench.overheard_by(thief), frame)
    return thief


def refusals(bench, site):
    return status(bench.link.drops[site].unit)["counters"]["messages_refused"]


def assert_forgeries_accepted(bench, thief, expected, group_id=None):
    """`expected` has, by site, the ways of forging that reach its device."""
    sites = list(expected)
    forged = {way: [] for way in WAYS}

    def accepted(site):
        output = bench.output(site)
        return {way for way in WAYS if any(frame in output for frame in forged[way])}

    def all_were_checked():
        bench.broadcast(sites)
        genuine = bench.overheard_by(thief)
        before = {site: refusals(bench, site) for site in sites}
        for later_ms, way in enumerate(WAYS, 1):
            forged[way].append(frame := bench.new_frame(EVERYONE))
            claimed_id = group_id or genuine.header.session_id
            bench.link.line.inject("a", thief.forge(way, frame, genuine, later_ms, claimed_id))

        def checked(site):
            output = bench.output(site)
            passed = sum(forged[way][-1] in output for way in WAYS)
            return passed + refusals(bench, site) - before[site]

        is_checked = bench.comes_true(lambda: all(checked(site) == len(WAYS) for site in sites))
        # A stall can spoil a good forgery too.
        return is_checked and all(accepted(site) >= expected[site] for site in sites)

    wait_until(all_were_checked, "the good forgeries to be passed on, and the rest to be checked")
    # The line is alive, and any forgery that was accepted has come out ahead of this.
    bench.broadcast(sites)
    assert {site: accepted(site) for site in sites} == expected


@pytest.mark.parametrize("suite", ["1", "compact"])
@pytest.mark.parametrize("mode", GROUP_KINDS)
def test_a_thief_with_one_units_secrets_forges_a_broadcast_only_under_group(new_link, mode, suite):
    bench = ThreeDrops(new_link, mode, suite)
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
        bench.link.drops[site].unit.wait_for_log("ALARM: refused")


def revoke(bench):
    master = bench.link.master_unit
    assert f"removed s{TAKEN}" in ctl(master, "site", "revoke", f"s{TAKEN}")


def sites_awaiting_the_group(bench):
    return status(bench.link.master_unit)["sites_awaiting_broadcast_key"]


@pytest.mark.parametrize("mode", GROUP_KINDS)
def test_after_a_revocation_only_the_remaining_sites_have_the_group(new_link, mode):
    bench = ThreeDrops(new_link, mode, "compact")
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
def test_a_reference_site_takes_a_daemons_broadcasts(new_link, mode, suite):
    bench = ThreeDrops(new_link, mode, suite)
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
def test_daemon_sites_take_a_reference_masters_broadcasts(new_link, mode, suite):
    bench = ThreeDrops(new_link, mode, suite)
    master, drops = bench.take_over(), bench.link.drops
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


@pytest.mark.parametrize("suite", ["compact", "3-unkeyed"])
def test_a_line_that_was_given_no_mode_carries_broadcasts(new_link, suite):
    bench = ThreeDrops(new_link, None, suite)
    assert status(bench.link.master_unit)["broadcast"] in PROVEN
    bench.poll(SITES)
    bench.broadcast(SITES)
    bench.assert_no_broadcast_came_twice(SITES)
