"""A line that an earlier release keyed and ran is upgraded one unit at a time."""

from contextlib import contextmanager

import pytest
from operating import ctl, key_file, status
from three_drops import SITES, ThreeDrops

from sspp_rig import binaries
from sspp_rig.link import PROTOCOLS, SUITES

pytestmark = pytest.mark.upgrade
EARLIER = binaries.CHECKOUT_TARGET / "earlier/target/debug"


@pytest.fixture
def upgrade(monkeypatch):
    """`ssppd` and `ssppctl` are the earlier release's, but within `with upgrade(unit)`."""
    find = binaries.find

    def find_earlier(name):
        return str(EARLIER / name) if name in ("ssppd", "ssppctl") else find(name)

    @contextmanager
    def upgrade(unit):
        assert unit.process.args[0] == find_earlier("ssppd")
        assert unit.stop() == 0
        monkeypatch.setattr(binaries, "find", find)
        unit.start()
        yield
        monkeypatch.setattr(binaries, "find", find_earlier)

    monkeypatch.setattr(binaries, "find", find_earlier)
    return upgrade


def paths_in(value, path=()):
    """Of every field in a JSON value."""
    if isinstance(value, list):
        return set().union(*(paths_in(item, path) for item in value))
    fields = value.items() if isinstance(value, dict) else ()
    return {path}.union(*(paths_in(field, (*path, name)) for name, field in fields))


@pytest.mark.parametrize("master_first", [True, False])
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("suite", SUITES)
def test_a_pair_polls_and_rotates_at_every_stage(new_link, upgrade, suite, protocol, master_first):
    link = new_link(protocol, suite)

    def check(rotations):
        # Its answer shows that both ends are on one session.
        ctl(link.master_unit, "ping")
        link.poll()
        ctl(link.master_unit, "rotate")
        assert key_file(link.master_unit) == key_file(link.field_unit)
        assert key_file(link.field_unit)["rotations"] == rotations
        link.poll()

    check(1)
    for rotations, unit in enumerate(link.units[:: 1 if master_first else -1], 2):
        fields = paths_in(status(unit))
        with upgrade(unit):
            check(rotations)
            assert fields <= paths_in(status(unit))


@pytest.mark.parametrize("master_first", [True, False])
@pytest.mark.parametrize("suite", ["1", "compact", "compact-cut-through"])
def test_a_multi_drop_line_polls_and_broadcasts_at_every_stage(
    new_link, upgrade, suite, master_first
):
    bench = ThreeDrops(new_link, "group", suite)
    units = bench.link.units
    bench.poll(SITES)
    for unit in units[:: 1 if master_first else -1]:
        with upgrade(unit):
            for site in SITES:
                ctl(units[0], "ping", f"s{site}")
            bench.poll(SITES)
            bench.broadcast(SITES)
            assert "rotated 3 of 3 keys" in ctl(units[0], "rotate")
    bench.assert_no_broadcast_came_twice(SITES)
