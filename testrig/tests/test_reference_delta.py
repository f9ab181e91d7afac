"""The limits of `compact-delta`, which neither the vectors nor the differential reach."""

import pytest
from test_reference import Network

from sspp_rig.reference import Suite, difference
from sspp_rig.reference.tables import Purpose


@pytest.fixture
def net():
    return Network(suite=Suite.COMPACT_DELTA).connect()


def poll(net, request):
    """Returns the first octet of its body."""
    return net.carry(net.seal(payload=request, purpose=Purpose.POLL), 2).body[0]


def reply(net):
    return net.seal(2, 1, purpose=Purpose.REPLY)


def test_a_difference_worked_by_hand():
    base, payload = bytes(70), bytes(9) + b"\xaa" + bytes(59) + b"\xbb"
    octets = bytes.fromhex("c0 40 40 aa 80 04 bb")
    assert difference.between(base, payload) == octets
    assert difference.applied(base, octets) == payload


def test_a_full_table_gives_up_a_slot_only_after_509_polls(net):
    slots = []
    for count in range(511):
        slots.append(poll(net, count.to_bytes(2)))
        net.carry(reply(net), 1)
    assert slots == [*range(0x7E), *[0x7E] * (510 - 0x7E), 0]


def test_for_a_33rd_poll_the_master_forgets_the_second_oldest(net):
    assert [poll(net, b"read") for _ in range(35)] == [*range(33), 1, 2]


def test_only_31_frames_are_bound_to_a_poll(net):
    poll(net, b"read")
    assert [net.carry(reply(net), 1).body[0] > 0 for _ in range(32)] == [True] * 31 + [False]


def test_the_limit_of_4096_octets_is_on_the_body(net):
    assert net.carry(net.seal(payload=bytes(4095)), 2).payload == bytes(4095)
    with pytest.raises(ValueError, match="4096"):
        net.seal(payload=bytes(4096))
