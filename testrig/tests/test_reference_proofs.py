"""The reference's per-site and signed groups, against the document's formulas and itself."""

import hmac
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from test_reference import BOTH_FRAMINGS, KEY, MS, Network, S

from sspp_rig.bits import flipped
from sspp_rig.reference import (
    Accepted,
    GroupKind,
    Line,
    Reason,
    Refused,
    Suite,
    bodies,
    control,
    proof,
)
from sspp_rig.reference.compact import CompactMessage
from sspp_rig.reference.data import frame_with_proof
from sspp_rig.reference.decoder import Decoder
from sspp_rig.reference.group import OwnGroup
from sspp_rig.reference.header import split_header

SHARED, PER_SITE, SIGNED = GroupKind
PROVEN = [PER_SITE, SIGNED]
PAYLOAD = b"data"
WRONG_PROOF, NO_GROUP = Refused(Reason.BAD_TAG), Refused(Reason.UNKNOWN_GROUP)


def unconnected(kind, members=(2, 3, 4), **settings):
    sender = {"group_sender": True, "group_kind": kind, "line": Line.SHARED_MASTER}
    return Network(members, first=sender, line=Line.SHARED_DEVICE, **settings)


def connected(kind, members=(2, 3, 4), start_ms=0, **settings):
    net = unconnected(kind, members, **settings)
    net.now = start_ms * MS
    for member in members:
        net.connect(1, member)
    return net


def group_of(net, member):
    return net[member].peers[1].current.group


def broadcast(net):
    return net[1].broadcast(PAYLOAD, net.now)


def opened(line):
    """The header, and all that follows it."""
    (message,) = Decoder(compact_suite=True).feed(line)
    is_compact = isinstance(message, CompactMessage)
    return split_header(message.octets if is_compact else message.content + message.tag)


def parts(net):
    """The header, body and proof of a new broadcast, in a suite that does not pad."""
    header, rest = opened(broadcast(net))
    return header, rest[: len(PAYLOAD)], rest[len(PAYLOAD) :]


def carry(net, member, header, body, its_proof):
    return net.carry(frame_with_proof(net[1].settings.suite, header, body, its_proof), member)


@pytest.mark.parametrize("kind", PROVEN)
@pytest.mark.parametrize("suite", Suite)
def test_each_member_takes_a_broadcast_once_whether_ack_or_beg_brought_its_group(suite, kind):
    net = unconnected(kind, (2, 3), suite=suite, requires_proof=True).connect(1, 2).connect(3, 1)
    line = broadcast(net)
    for member in (2, 3):
        accepted = net.carry(line, member)
        assert (accepted.payload, accepted.broadcast) == (PAYLOAD, True)
        assert net.carry(line, member) == Refused(Reason.REPLAYED)
    assert net.talks()


@pytest.mark.parametrize(
    ("suite", "tag_octets"), [(Suite.CTR, 10), (Suite.UNKEYED, 10), (Suite.COMPACT, 13)]
)
def test_a_per_site_proof_is_the_documents(suite, tag_octets):
    net = connected(PER_SITE, (4, 2, 3), 5 << 32, suite=suite, compact_tag_octets=13)
    header, body, made = parts(net)
    text = b"SSPP1 broadcast\0\0\0\5" + header.encode() + body
    keys = [group_of(net, member).site_key for member in (4, 2, 3)]
    tags = [hmac.digest(key, text + b"\3", "sha256")[:tag_octets] for key in keys]
    assert made == b"".join(tags) + b"\3"
    assert len(set(keys)) == 3
    assert isinstance(carry(net, 3, header, body, made), Accepted)


def test_a_signature_is_the_documents_and_either_s_is_accepted():
    net = connected(SIGNED, start_ms=5 << 32)
    header, body, made = parts(net)
    r, s = int.from_bytes(made[:32]), int.from_bytes(made[32:])
    key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), group_of(net, 2).public_key)
    text = b"SSPP1 broadcast\0\0\0\5" + header.encode() + body
    key.verify(encode_dss_signature(r, s), text, ec.ECDSA(hashes.SHA256()))
    for member, either_s in ((2, s), (3, proof.P256_ORDER - s)):
        signature = r.to_bytes(32) + either_s.to_bytes(32)
        assert isinstance(carry(net, member, header, body, signature), Accepted)


@pytest.mark.parametrize("kind", PROVEN)
@pytest.mark.parametrize("suite", BOTH_FRAMINGS)
def test_a_change_to_any_octet_is_refused_and_leaves_the_floor(suite, kind):
    net = connected(kind, (2,), suite=suite, char_ns=0)
    header, rest = opened(broadcast(net))
    for at in range(len(rest)):
        changed = flipped(rest, at)
        assert carry(net, 2, header, changed, b"") == WRONG_PROOF
    later = replace(header, sequence=(header.timestamp_ms + 1).to_bytes(4))
    assert carry(net, 2, later, rest, b"") == WRONG_PROOF
    assert isinstance(carry(net, 2, header, rest, b""), Accepted)


@pytest.mark.parametrize("kind", GroupKind)
@pytest.mark.parametrize("suite", Suite)
def test_the_suites_tag_is_enough_only_in_a_shared_group(suite, kind):
    net = connected(kind, suite=suite)
    net[1].group.kind = SHARED
    outcome = net.carry(broadcast(net), 2)
    assert isinstance(outcome, Accepted) if kind is SHARED else outcome == WRONG_PROOF


@pytest.mark.parametrize("opener", [1, 2])
def test_a_member_that_requires_a_proof_has_a_session_but_no_shared_group(opener):
    net = unconnected(SHARED, (2,), requires_proof=True).connect(opener, 3 - opener)
    assert net.carry(broadcast(net), 2) == NO_GROUP
    assert net.talks()


@pytest.mark.parametrize(("slots", "is_right"), [(1, False), (2, True), (128, True), (129, False)])
def test_n_must_reach_the_members_slot_and_be_at_most_128(slots, is_right):
    net = connected(PER_SITE)
    header, body, _ = parts(net)
    text = proof.proof_text(header.timestamp_ms, header, body)
    made = proof.per_site_proof([group_of(net, 3).site_key] * slots, text, 10)
    outcome = carry(net, 3, header, body, made)
    assert isinstance(outcome, Accepted) if is_right else outcome == WRONG_PROOF


def test_with_no_slots_the_proof_is_one_tag_of_zeros():
    assert parts(unconnected(PER_SITE))[2] == bytes(10) + b"\1"


def test_a_member_keeps_its_slot_and_its_site_key_until_its_long_term_key_changes():
    net = connected(PER_SITE)
    first = group_of(net, 3)
    again = group_of(net.connect(3, 1), 3)
    net[1].peers[3].key = net[3].peers[1].key = KEY[::-1]
    rotated = group_of(net.connect(1, 3), 3)
    assert first.slot == again.slot == rotated.slot == 1
    assert first.site_key == again.site_key != rotated.site_key
    assert isinstance(net.carry(broadcast(net), 3), Accepted)


def test_a_member_beyond_128_slots_gets_no_group():
    net = connected(PER_SITE, range(2, 131)).connect(1, 2)
    line = broadcast(net)
    assert isinstance(net.carry(line, 129), Accepted)
    assert net.carry(line, 130) == NO_GROUP
    assert group_of(net, 2).slot == 0


@pytest.mark.parametrize("suite", BOTH_FRAMINGS)
@pytest.mark.parametrize(("over_ms", "is_late"), [(-5, False), (5, True)])
def test_escapes_in_other_slots_do_not_excuse_a_delay(suite, over_ms, is_late):
    net = connected(PER_SITE, range(2, 8), suite=suite)
    header, body, made = parts(net)
    tag_octets = net[2].settings.data_tag_octets
    stuffed = made[:tag_octets] + b"\xfa\xb8" * (5 * tag_octets // 2) + made[-1:]
    unescaped_octets = len(header.encode() + body + stuffed) + 6
    net.now += 3 * S + unescaped_octets * net[2].settings.char_ns + over_ms * MS
    (outcome,) = net[2].receive(frame_with_proof(suite, header, body, stuffed), net.now)
    assert outcome == Refused(Reason.LATE) if is_late else isinstance(outcome, Accepted)


@pytest.mark.parametrize("kind", PROVEN)
def test_only_the_secret_is_masked(kind):
    net = unconnected(kind, suite=Suite.COMPACT)
    net[1].open(2)
    net.step(1, 2)
    net.step(2, 1)
    net.carry(beg := net[1].poll(net.now), 2)
    header, rest = opened(beg)
    body = bodies.Beg.decode(control.crypt_control(KEY, header, rest[:-10]))
    sent, held = bodies.find_group(body.extensions), group_of(net, 2)
    assert sent.secret != held.secret == net[1].group.secret
    assert replace(sent, secret=held.secret) == held


@pytest.mark.parametrize("kind", GroupKind)
@pytest.mark.parametrize("is_replaced", [False, True])
def test_renewal_brings_the_others_a_group_of_which_the_lost_member_knows_nothing(
    kind, is_replaced
):
    net = connected(kind, start_ms=5000)
    old, old_of_3 = group_of(net, 2), group_of(net, 3)
    net[1].replace_peer(2, KEY[::-1]) if is_replaced else net[1].remove_peer(2)
    assert net.carry(broadcast(net), 3) == NO_GROUP
    for member in (3, 4):
        for source, to in ((1, member), (member, 1), (1, member)):
            net.step(source, to)
    assert net[1].poll(net.now) == b""

    new = group_of(net, 3)
    assert new.group_id != old.group_id
    assert new.secret != old.secret
    assert new.epoch_ms > old_of_3.epoch_ms
    if kind is PER_SITE:
        assert (old_of_3.slot, new.slot) == (1, 0)
        assert new.site_key not in (old.site_key, old_of_3.site_key)
    if kind is SIGNED:
        assert new.public_key != old.public_key
    line = broadcast(net)
    assert net.carry(line, 2) == NO_GROUP
    assert all(isinstance(net.carry(line, member), Accepted) for member in (3, 4))


def test_a_renewed_group_never_draws_its_old_id():
    for drawn in range(256):
        group = OwnGroup(lambda count, octet=drawn: bytes([octet]) * count, 0)
        old_id = group.group_id
        group.renew()
        assert group.group_id not in (0, old_id)


def test_after_renewal_an_ack_has_no_group_until_a_beg_has_gone():
    net = connected(SIGNED, (2, 3))
    net[1].remove_peer(3)

    def member_opens():
        net[2].open(1)
        for source, to in ((2, 1), (1, 2), (2, 1)):
            net.step(source, to)

    member_opens()
    assert group_of(net, 2) is None
    net.settle()
    assert group_of(net, 2).secret == net[1].group.secret
    brought_by_beg = net[2].peers[1].current
    member_opens()
    assert net[2].peers[1].current is not brought_by_beg
    assert isinstance(net.carry(broadcast(net), 2), Accepted)


def test_a_member_that_was_only_offered_the_old_group_gets_the_new_one():
    net = unconnected(SIGNED, (2, 3))
    net[2].open(1)
    net.step(2, 1)
    net.step(1, 2)
    net[1].remove_peer(3)
    net.step(2, 1)
    net.settle()
    assert isinstance(net.carry(broadcast(net), 2), Accepted)


COMMON = bytes([7, 0, 0, 0, 0, 1, 0]) + KEY[:16]
PUBLIC_KEY = proof.Signer(bytes).public_key
VALUES = {SHARED: COMMON, PER_SITE: COMMON + b"\5" + KEY[16:], SIGNED: COMMON + PUBLIC_KEY}
GROUPS = {
    SHARED: bodies.Group(7, 256, KEY[:16]),
    PER_SITE: bodies.Group(7, 256, KEY[:16], PER_SITE, slot=5, site_key=KEY[16:]),
    SIGNED: bodies.Group(7, 256, KEY[:16], SIGNED, public_key=PUBLIC_KEY),
}


@pytest.mark.parametrize("kind", GroupKind)
def test_the_last_group_of_any_kind_counts(kind):
    value = VALUES[kind]
    assert bodies.group_extension(GROUPS[kind]) == bytes([kind, len(value)]) + value
    earlier = b"".join(map(bodies.group_extension, GROUPS.values()))

    def found(last_value):
        return bodies.find_group(earlier + bodies.extension(kind, last_value))

    assert found(value) == found(value + b"a later field") == GROUPS[kind]
    assert found(value[:-1]) is None
    assert found(b"\0" + value[1:]) is None


# No point has an x of 1, and no x is as large as the third.
@pytest.mark.parametrize(
    "public_key",
    [b"\2" + (1).to_bytes(32), b"\4" + PUBLIC_KEY[1:], b"\2" + b"\xff" * 32, bytes(33)],
)
def test_a_public_key_that_is_not_on_the_curve_is_no_group(public_key):
    assert bodies.find_group(bodies.extension(SIGNED, COMMON + public_key)) is None
