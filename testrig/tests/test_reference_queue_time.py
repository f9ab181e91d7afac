"""The reference's queue times, against the document's formulas. The vectors have each rule."""

from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from test_reference import DNP3, MS, Network, S, crafted

from sspp_rig.reference import GroupKind, Reason, Refused, Suite, link


@pytest.mark.parametrize(("numbered", "number"), [(True, b"\7"), (False, b"\0")])
def test_the_header_and_the_counter_block_are_the_documents(numbered, number):
    net = Network(numbered=numbered, char_ns=0).connect()
    net.now, session = 258 * MS, net[1].peers[2].current
    content = link.parse(net.seal(payload=bytes(16), number=7, queue_ms=0x1234)[2:-2]).content
    timestamp = b"\0\0\1\2"
    assert content[:13] == b"\x28\0\2\0\1%c" % session.session_id + timestamp + number + b"\x12\x34"
    aes = Cipher(algorithms.AES(session.send_keys.counter_key), modes.ECB()).encryptor()
    assert content[13:] == aes.update(bytes(7) + b"\x12\x34" + number + timestamp + bytes(2))


@pytest.mark.parametrize("suite", Suite)
def test_a_queue_time_moves_the_deadline_and_not_the_estimate_of_the_clock(suite):
    seen = []
    for queue_ms in (0, 700):
        net = Network(suite=suite, numbered=True, char_ns=0).connect()
        net.now = 100 * S
        line = net.seal(payload=net[1].pack(DNP3), number=7, queue_ms=queue_ms, long_form=True)
        net.now += S
        seen.append((net.carry(line, 2), net[2].peers[1].current.peer_clock))
    (plain, plain_clock), (queued, queued_clock) = seen
    assert queued == replace(plain, release_by_ns=plain.release_by_ns - 700 * MS, queue_ms=700)
    assert queued_clock == plain_clock
    assert net[2].release(queued, queued.release_by_ns) == DNP3
    assert net[2].release(queued, queued.release_by_ns + 1) == Refused(Reason.LATE)


def test_a_queue_time_of_0_gets_no_err_even_on_an_unknown_session():
    net = Network().connect()
    line = crafted(net, type_octet=0x28, number=0, queue_ms=0)
    net.restart(2)
    assert net.carry(line, 2) == Refused(Reason.ZERO_QUEUE_TIME)
    assert net[2].poll(net.now) == b""


@pytest.mark.parametrize("kind", GroupKind)
def test_a_broadcast_of_any_kind_has_a_queue_time_and_no_number(kind):
    net = Network(first={"group_sender": True, "group_kind": kind}, numbered=True).connect()
    accepted = net.carry(net[1].broadcast(b"data", net.now, queue_ms=500), 2)
    assert (accepted.payload, accepted.number, accepted.queue_ms) == (b"data", None, 500)


def test_the_longer_header_counts_towards_the_limit_on_content():
    net = Network(suite=Suite.PE).connect()
    assert net.carry(net.seal(payload=bytes(4095), queue_ms=1), 2).queue_ms == 1
    assert net.carry(net.seal(payload=bytes(4096), queue_ms=1), 2) == Refused(Reason.TOO_LONG)
