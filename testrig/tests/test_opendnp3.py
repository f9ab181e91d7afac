"""The real opendnp3 through two daemons."""

import pytest

from sspp_rig.dnp3_stack import Reading, dnp3_devices
from sspp_rig.errors import wait_until
from sspp_rig.link import DELTA, SUITES


@pytest.fixture(params=[*SUITES, DELTA])
def link(new_link, request):
    link = new_link("dnp3", request.param, 19200)
    yield link
    assert not any("ALARM" in unit.log() for unit in link.units)


def test_integrity_poll_of_several_link_frames(link):
    with dnp3_devices(link.master_port, link.rtu_port, points=20) as (master, outstation):
        for index in range(20):
            outstation.set_analog(index, 1000 + index)
        link.forget_traffic()
        static = {r.index: r.value for r in master.integrity_poll() if not r.is_event}
        assert static == {index: 1000 + index for index in range(20)}
        response = link.rtu_cable.carried("b")
        assert len(response) > 3 * 292
        assert link.master_cable.carried("b") == response


def test_class_poll(link):
    with dnp3_devices(link.master_port, link.rtu_port) as (master, outstation):
        outstation.set_analog(2, 77)
        assert master.class_1_poll() == [Reading(2, 77, is_event=True, unsolicited=False)]
        assert master.class_1_poll() == []


def test_unsolicited_responses(link):
    with dnp3_devices(link.master_port, link.rtu_port, unsolicited=True) as (master, outstation):
        # The second goes out only once the master's confirmation of the first has crossed.
        for value in (5, 6):
            outstation.set_analog(1, value)
            expected = Reading(1, value, is_event=True, unsolicited=True)
            wait_until(lambda expected=expected: expected in master.readings, "the event")
        assert [reading.value for reading in master.readings if reading.unsolicited] == [5, 6]


def test_select_before_operate(link):
    with dnp3_devices(link.master_port, link.rtu_port) as (master, outstation):
        assert master.select_and_operate(3)
        assert outstation.commands == [("select", 3), ("operate", 3)]
