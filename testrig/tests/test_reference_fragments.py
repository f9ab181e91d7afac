"""What the vectors and the differential leave out of the reference's fragments."""

import hmac

import pytest
from test_reference import KEY, MS, Network, S

from sspp_rig.reference import Accepted, Handled, Line, link
from sspp_rig.reference.header import MessageType


def carry_fragments(net, source, to):
    while line := net[source].next_fragment(to, net.now):
        outcome = net.carry(line, to)
    return outcome


def with_beg_on_its_way():
    net = Network(fragments=True).connect()
    net[1].open_in_fragments(2, net.now)
    carry_fragments(net, 1, 2)
    carry_fragments(net, 2, 1)
    assert net[1].poll(net.now) == b""
    return net


def test_the_last_fragment_is_the_documents():
    net = Network(fragments=True)
    net[1].open_in_fragments(2, 0)
    *lines, last = iter(lambda: net[1].next_fragment(2, 5179 * MS), b"")
    content = b"".join(link.undo_escapes(line)[5:] for line in lines)
    keys = hmac.digest(KEY, b"SSPP1 static" + content[:20], "sha256")
    tag = hmac.digest(keys[16:], b"SSPP1 fragments\1\2" + content, "sha256")[:10]
    assert last == b"\xfa\xe0\0\2\xcc\1\2" + link.escape(tag)


@pytest.mark.parametrize(("age", "is_sent"), [(0xFFFF, True), (0x10000, False)])
def test_a_message_that_is_too_old_for_its_age_is_given_up(age, is_sent):
    net = Network(fragments=True)
    net[1].open_in_fragments(2, 0)
    list(iter(lambda: net[1].next_fragment(2, age * 20 * MS), b""))
    assert bool(net[1].peers[2].awaited) == is_sent


def test_a_beg_goes_whole_ahead_of_an_ack():
    net = with_beg_on_its_way()
    net[2].open_in_fragments(1, net.now)
    carry_fragments(net, 2, 1)
    assert [net[1].poll(net.now)[2] for _ in range(2)] == [MessageType.BEG, MessageType.ACK]
    assert net[1].next_fragment(2, net.now) == b""


def test_a_previous_session_that_err_1_names_is_forgotten():
    net = with_beg_on_its_way()
    net[2].peers[1].end_sessions()
    net.carry(net.seal(), 2)
    assert isinstance(net.step(2, 1), Handled)
    assert net[1].peers[2].previous is None
    assert not net[1].can_send(2, net.now)
    net.now += 10 * S
    assert carry_fragments(net, 1, 2) == Handled(1, MessageType.BEG)
    assert isinstance(net.carry(net.seal(), 2), Accepted)


def test_a_rekey_is_due_by_the_end_of_the_opn_if_the_ack_came_in_fragments():
    net = Network(fragments=True, lifetime_s=100)
    net[1].open_in_fragments(2, net.now)
    carry_fragments(net, 1, 2)
    due_ns = net.now + 80 * S
    net.now += 30 * S
    carry_fragments(net, 2, 1)
    carry_fragments(net, 1, 2)
    assert net[1].poll(due_ns - 1) == b""
    assert net[1].poll(due_ns)[2] == MessageType.OPN


def test_a_renewed_group_is_not_given_in_what_was_made_before():
    master = {"group_sender": True, "line": Line.SHARED_MASTER}
    net = Network(others=(2, 3), first=master, fragments=True, line=Line.SHARED_DEVICE)
    net[2].open_in_fragments(1, net.now)
    assert carry_fragments(net, 2, 1) == Handled(2, MessageType.OPN)
    net[1].remove_peer(3)
    assert net[1].next_fragment(2, net.now) == b""
