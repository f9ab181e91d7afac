"""The reference implementation against the document's example, and against itself."""

import random
import re
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import serial

from sspp_rig.bits import flipped
from sspp_rig.cable import Cable
from sspp_rig.errors import PATIENCE_S
from sspp_rig.reference import (
    Accepted,
    Handled,
    Line,
    Module,
    NoSessionError,
    PayloadProtocol,
    Reason,
    RefusalError,
    Refused,
    Settings,
    Suite,
    bodies,
    compact,
    control,
    data,
    header,
    keys,
    link,
    packing,
    scada,
)
from sspp_rig.reference.clock import PeerClock
from sspp_rig.reference.decoder import Decoder
from sspp_rig.reference.framer import Framer
from sspp_rig.reference.header import MessageType
from sspp_rig.reference.numbering import DeviceSide, MasterSide
from sspp_rig.reference.runner import Runner
from sspp_rig.reference.settings import SUITES

MS = 1_000_000
S = 1000 * MS
KEY = bytes(range(32))
DNP3 = bytes.fromhex("05 64 0b c4 0a 00 01 00 ac d1 c0 c1 01 3c 01 06 f9 73")
RTU = bytes.fromhex("01 03 00 00 00 0a c5 cd")
ASCII = b":1103006B00037E\r\n"
IEC101 = [bytes.fromhex(text) for text in ("10 5b 01 5c 16", "10 5b 5b 16", "10 5b 01 02 5e 16")]
FRAMES = dict(zip(PayloadProtocol, (DNP3, RTU, ASCII, *IEC101, b"AT\r"), strict=True))
BOTH_FRAMINGS = [Suite.CTR, Suite.COMPACT]


class Network:
    """Modules on one line with a simulated clock. Module 1 is the peer of all the others."""

    def __init__(self, others=(2,), first=None, **settings):
        self.now = 0
        self.random = random.Random(1).randbytes
        self.modules = {}
        master = replace(Settings(1, **settings), **(first or {}))
        self.modules[1] = Module(master, dict.fromkeys(others, KEY), self.random)
        for address in others:
            self.modules[address] = Module(Settings(address, **settings), {1: KEY}, self.random)

    def __getitem__(self, address):
        return self.modules[address]

    def restart(self, address, module_class=Module):
        old = self[address]
        peer_keys = dict.fromkeys(old.peers, KEY)
        self.modules[address] = module_class(old.settings, peer_keys, self.random, self.now)

    def carry(self, line, to):
        self.now += len(line) * self[to].settings.char_ns
        (outcome,) = self[to].receive(line, self.now)
        return outcome

    def step(self, source, to):
        return self.carry(self[source].poll(self.now), to)

    def settle(self, a=1, b=2):
        outcomes = []
        for _ in range(4):
            for source, to in ((a, b), (b, a)):
                if line := self[source].poll(self.now):
                    outcomes.append(self.carry(line, to))
        return outcomes

    def connect(self, opener=1, answerer=2):
        self[opener].open(answerer)
        self.settle(opener, answerer)
        return self

    def seal(self, source=1, to=2, payload=b"data", **options):
        return self[source].send(to, payload, self.now, **options)

    def talks(self):
        pairs = ((1, 2), (2, 1))
        return all(isinstance(self.carry(self.seal(a, b), b), Accepted) for a, b in pairs)


def sealed(type_octet, destination, source, body):
    its_header = header.control_header(type_octet, destination, source, bytes(14))
    return control.seal_control(KEY, its_header, body).line


def spoil(line):
    return flipped(line, -3)


def example():
    """The labelled octet strings of the document's last section."""
    text = (Path(__file__).parents[2] / "docs/protocol.md").read_text().split("## Example")[1]
    rows = re.findall(
        r"^(\S.{14}|DTA, compact.{13}) ((?:[0-9a-f]{2}\s+)+)(?=^\S)", text, re.MULTILINE
    )
    return {label.strip(): bytes.fromhex(octets) for label, octets in rows}


def scripted(values):
    octets = iter(values)
    return lambda count: bytes(next(octets) for _ in range(count))


@pytest.mark.parametrize(("name", "suite"), SUITES.items())
def test_two_modules_reproduce_the_example(name, suite):
    settings = Settings(1, suite, char_ns=0, queue_times=False)
    id_at = 0xA1 if settings.compact else 0x91
    share_id_and_nonce = [*range(0x81, id_at), 0x80, *range(id_at, id_at + 14)]
    one = Module(settings, {2: KEY}, scripted(range(0x40, 0x90)))
    two = Module(replace(settings, address=2), {1: KEY}, scripted(share_id_and_nonce))
    one.open(2)
    made = {"OPN": one.poll(0)}
    two.receive(made["OPN"], 0)
    made["ACK"] = two.poll(2 * MS)
    one.receive(made["ACK"], 2 * MS)
    made["BEG"] = one.poll(3 * MS)
    two.receive(made["BEG"], 3 * MS)
    dta = one.send(2, one.pack(example()["payload"]), 252 * MS)
    made |= vars(one.peers[2].current.send_keys)
    one.close(2)
    made["CLS"] = one.poll(300 * MS)

    assert dta == example()[f"DTA, {name}"]
    assert two.release(two.receive(dta, 252 * MS)[0], 252 * MS) == DNP3
    if suite is Suite.CTR:
        assert made == {label: example()[label] for label in made}


def test_compact_key_schedule_is_noise_nnpsk0():
    """The answer is the two keys of Split() in the `noiseprotocol` package."""
    opener, answerer = bytes(range(0x40, 0x60)), bytes(range(0x80, 0xA0))
    shares = keys.public_share(opener), keys.public_share(answerer)
    psk = keys.pre_shared_key(KEY, 1, 2)
    assert keys.noise_split(psk, *shares, keys.x25519(opener, shares[1])).hex() == (
        "16675cd645ebad1ec13c9674a6020c9e2b21e9ab5fe3a1805dd4649dab5d65a1"
        "cee3c1e4847a3dc82ea5dcab8f18cb4dc28e75bbd4f4c017790b218a20b92d7d"
    )


def test_both_framings_survive_awkward_octets_cut_anywhere():
    rng = random.Random(2)
    decoder = Decoder(compact_suite=True)
    for _ in range(300):
        octets = bytes(rng.choices(b"\xfa\xfa\xfa\x05\x64\xa1\x8c\x92\x9d\xb8\xc7\xd0\xd8", k=20))
        line = link.frame(octets[:10], octets[10:]) + b"\xfa" + compact.frame(0xD1, octets)
        cut = rng.randrange(len(line))
        first, second = decoder.feed(line[:cut]) + decoder.feed(line[cut:])
        assert first.content + first.tag == second.octets == octets
        assert b"\x05\x64" not in line


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (link.abandoned(b"abc"), Reason.ABANDONED),
        (compact.abandoned(0xD0, b"abc"), Reason.ABANDONED),
        (link.SOM + b"abc" + link.SOM, Reason.INTERRUPTED),
        (link.frame(b"abc", bytes(9)), Reason.BAD_TAG_LENGTH),
        (link.frame(bytes(4124), bytes(10)), Reason.TOO_LONG),
        (link.SOM + bytes(9000), Reason.TOO_LONG),
        (link.frame(b"x", bytes(10)).replace(b"x", b"\x05\x64"), Reason.BAD_ESCAPE),
        (link.frame(b"x", bytes(10)).replace(b"x", b"\xfa\xc7"), Reason.BAD_ESCAPE),
        (link.frame(b"x", bytes(10)).replace(b"x", link.SOT), Reason.BAD_ESCAPE),
        (b"\xfa\xd0\xfa\xb8\x00\xfa\x8c", Reason.BAD_ESCAPE),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_bad_framing_is_refused(line, reason):
    assert Decoder(compact_suite=True).feed(line) == [Refused(reason)]


@pytest.mark.parametrize("opener", [1, 2])
@pytest.mark.parametrize("protocol", PayloadProtocol)
@pytest.mark.parametrize("suite", Suite)
def test_frames_cross_in_both_directions(suite, protocol, opener):
    net = Network(suite=suite, protocol=protocol).connect(opener, 3 - opener)
    for source, to in ((1, 2), (2, 1)):
        accepted = net.carry(net.seal(source, to, net[source].pack(FRAMES[protocol])), to)
        assert net[to].release(accepted, net.now) == FRAMES[protocol]
        assert net[to].release(accepted, net.now + 4 * S) == Refused(Reason.LATE)


@pytest.mark.parametrize("tag_octets", range(8, 17))
def test_compact_forms_with_every_tag_length(tag_octets):
    net = Network(suite=Suite.COMPACT, compact_tag_octets=tag_octets).connect()
    net.now += 200 * S
    short = net.seal()
    assert len(link.undo_escapes(short)) == 4 + 2 + 4 + tag_octets
    assert net.carry(short, 2).payload == b"data"
    assert net.carry(net.seal(payload=bytes(4096), long_form=True), 2).payload == bytes(4096)


def test_short_timestamp_is_restored_from_when_the_fields_arrived():
    net = Network(suite=Suite.COMPACT, char_ns=33 * MS).connect()
    line = net.seal(payload=bytes(4000))
    assert net[2].receive(line[:6], net.now + 6 * 33 * MS) == []
    assert net[2].receive(line[6:], net.now + len(line) * 33 * MS)[0].payload == bytes(4000)


def test_numbered_data_takes_the_long_form_only_when_it_must():
    net = Network(suite=Suite.COMPACT, numbered=True).connect()
    net.now += S
    lines = [net.seal(number=7), net.seal(number=7)]
    assert [compact.Form.of(line[1]) for line in lines] == [0xD0, 0xD8]
    assert [net.carry(line, 2).number for line in lines] == [7, 7]


def test_numbering_needs_both_ends():
    net = Network(first={"numbered": True}).connect()
    assert net.carry(net.seal(number=7), 2).number is None


def test_a_reply_to_an_older_request_is_dropped_at_either_side():
    master, device = MasterSide(bytes), DeviceSide()
    old, new = master.number_frame(), master.number_frame()
    assert [master.pass_on(number) for number in (old, 0, new, 0)] == [False, False, True, True]
    device.on_accepted(old)
    device.pass_on(old)
    device.on_frame_start()
    assert device.may_send(device.number_frame())
    device.on_accepted(new)
    assert not device.may_send(device.number_frame())


def test_dnp3_packing_holds_the_length_octet_to_its_word():
    for length in (5, 6, 21, 22, 255):
        payload = bytes([length, *range(length)])
        frame = packing.unpack(PayloadProtocol.DNP3, payload)
        assert packing.pack(PayloadProtocol.DNP3, frame) == payload
        for wrong in (payload[:-1], payload + b"\x00"):
            with pytest.raises(RefusalError, match="BAD_FRAME"):
                packing.unpack(PayloadProtocol.DNP3, wrong)


@pytest.mark.parametrize("protocol", sorted(set(PayloadProtocol) - {PayloadProtocol.TRANSPARENT}))
def test_framer_skips_a_broken_frame_and_joins_a_split_one(protocol):
    frame, framer = FRAMES[protocol], Framer(protocol, MS)
    pieces = (spoil(frame), frame[:3], frame[3:], b"")
    found = [f for i, piece in enumerate(pieces) for f in framer.feed(piece, i * 10 * MS)]
    assert found == [frame]


def crafted(net, payload=b"data", lead_ms=0, **changes):
    session = net[1].peers[2].current
    good = header.data_header(2, 1, session.session_id, session.clock_ms(net.now) + lead_ms)
    wrong = replace(good, **changes)
    return data.seal_data(net[1].settings, session.send_keys, wrong, payload).line


def test_data_does_not_stand_in_for_a_beg_that_brings_a_group():
    net = Network(first={"group_sender": True})
    net[1].open(2)
    net.step(1, 2)
    net.step(2, 1)
    net[1].poll(net.now)
    assert isinstance(net.carry(net.seal(), 2), Refused)
    assert not net[2].can_send(1, net.now)


@pytest.mark.parametrize("restarted", [None, 1, 2])
@pytest.mark.parametrize("suite", BOTH_FRAMINGS)
def test_crossing_opns_leave_one_session(suite, restarted):
    net = Network(suite=suite)
    if restarted:
        net.connect().restart(restarted)
    net[1].open(2)
    net[2].open(1)
    for _ in range(3):
        lines = {2: net[1].poll(net.now), 1: net[2].poll(net.now)}
        net.now += 100 * MS
        for to, line in lines.items():
            net[to].receive(line, net.now)
    assert net.talks()


@pytest.mark.parametrize("suite", BOTH_FRAMINGS)
def test_rekeying_loses_no_frame(suite):
    net = Network(suite=suite, lifetime_s=10).connect()
    first = net[1].peers[2].current
    net.now += 8 * S
    net.step(1, 2)
    net.step(2, 1)
    assert isinstance(net.carry(net.seal(2, 1), 1), Accepted)
    net.step(1, 2)
    assert net[1].peers[2].previous is first
    assert net.talks()
    assert net[1].peers[2].previous is None
    net.now += 10 * S
    with pytest.raises(NoSessionError):
        net.seal()


@pytest.mark.parametrize("suite", BOTH_FRAMINGS)
def test_err_recovers_from_a_restart_and_is_rate_limited(suite):
    net = Network(suite=suite).connect()
    net.restart(2)
    assert [net.carry(net.seal(), 2) for _ in range(5)] == [Refused(Reason.UNKNOWN_SESSION)] * 5
    errs = list(iter(lambda: net[2].poll(net.now), b""))
    outcomes = [net.carry(err, 1) for err in errs]
    assert outcomes == [Handled(2, MessageType.ERR, 1), Refused(Reason.NAMES_NOTHING)]
    net.settle()
    assert net.talks()


def test_the_third_wrong_short_tag_gets_err():
    net = Network(suite=Suite.COMPACT).connect()
    answered = []
    for _ in range(3):
        net.carry(spoil(net.seal()), 2)
        answered.append(net[2].poll(net.now))
    assert answered[:2] == [b"", b""]
    assert net.carry(answered[2], 1) == Refused(Reason.NAMES_NOTHING)


def test_recorded_opns_neither_disturb_a_session_nor_crowd_out_a_rekey():
    net = Network().connect()
    recordings = []
    for _ in range(5):
        other = Module(Settings(1), {2: KEY}, net.random)
        other.open(2)
        recordings.append(other.poll(0))
    outcomes = [net.carry(line, 2) for line in [*recordings, recordings[0]]]
    assert outcomes[4:] == [Refused(Reason.RATE_LIMITED), Refused(Reason.REPEATED_OPN)]
    assert net.talks()
    net[1].open(2)
    assert net.step(1, 2) == Handled(1, MessageType.OPN)


@pytest.mark.parametrize("start_ms", [0, 2**32 - 1000])
@pytest.mark.parametrize("suite", Suite)
def test_broadcast_on_a_shared_line(suite, start_ms):
    master = {"group_sender": True, "line": Line.SHARED_MASTER}
    net = Network((2, 3), master, suite=suite, line=Line.SHARED_DEVICE, numbered=True)
    net.now = start_ms * MS
    net.connect(1, 2).connect(3, 1)
    net.now += S
    frame = scada.dnp3_frame(bytes.fromhex("05 c4 ff ff 01 00"))
    line = net[1].broadcast(net[1].pack(frame), net.now)
    following = net.seal()
    for member in (2, 3):
        assert net[member].release(net.carry(line, member), net.now) == frame
        assert net.carry(line, member) == Refused(Reason.REPLAYED)
    assert isinstance(net.carry(following, 2), Accepted)
    assert net.carry(net.seal(1, 2), 3) == Refused(Reason.WRONG_DESTINATION)
    assert net.carry(net.seal(3, 1), 1).peer == 3

    unicast = net.carry(net[1].broadcast(net[1].pack(DNP3), net.now), 2)
    assert net[2].release(unicast, net.now) == Refused(Reason.NOT_A_BROADCAST)
    net.restart(2)
    assert net.connect(2, 1).carry(line, 2) == Refused(Reason.REPLAYED)


def test_lifetime_is_from_ten_seconds_to_a_day():
    for lifetime_s in (10, 86_400):
        assert Network(lifetime_s=lifetime_s).connect().talks()
    for lifetime_s in (9, 86_401):
        with pytest.raises(ValueError, match="lifetime_s"):
            Settings(1, lifetime_s=lifetime_s)


def test_the_last_whole_extension_of_a_type_counts():
    assert bodies.find_features(bytes.fromhex("010101 0101")) == bodies.Feature.NUMBERED
    assert bodies.find_features(bytes.fromhex("010101 010104")) == bodies.Feature.GROUP_IN_BEG
    assert bodies.find_features(bytes.fromhex("010101 0100")) == bodies.Feature.NONE


def test_drift_starts_at_the_peers_epoch_and_is_never_negative():
    clock = PeerClock.after_sending(S, 5 * S)
    assert [clock.drift_ns(now) for now in (2 * S, 6 * S, 11 * S)] == [0, 0, MS]


@pytest.mark.parametrize(
    ("suite", "numbered", "held_ms", "moved_ms"),
    [
        (Suite.COMPACT, True, 0, -20),
        (Suite.COMPACT, True, 260, 5),
        (Suite.COMPACT, True, 300, 20),
        (Suite.COMPACT, False, 100, 20),
        (Suite.CTR, True, 100, 20),
    ],
)
@pytest.mark.parametrize("long_form", [False, True])
def test_only_numbered_compact_data_corrects_by_255_ms_less(
    suite, numbered, held_ms, moved_ms, long_form
):
    net = Network(suite=suite, numbered=numbered, char_ns=0).connect()
    net.now = 100 * S - held_ms * MS
    line = net.seal(number=net.now // MS % 256, long_form=long_form)
    net.now = 100 * S
    assert isinstance(net.carry(line, 2), Accepted)
    assert net[2].peers[1].current.peer_clock.epoch_ns == moved_ms * MS


def numbered_group():
    settings = {"suite": Suite.COMPACT, "numbered": True, "char_ns": 0}
    return Network(first={"group_sender": True}, **settings).connect()


def form_and_timestamp(net, number):
    line = net.seal(number=number)
    return compact.Form.of(line[1]), net.carry(line, 2).timestamp_ms


def test_lagging_timestamps_do_not_make_a_broadcast_seem_ahead():
    net = numbered_group()
    for _ in range(10):
        net.now += 10 * S
        net.carry(net.seal(number=(net.now // MS + 1) % 256), 2)
    assert isinstance(net.carry(net[1].broadcast(b"data", net.now), 2), Accepted)


@pytest.mark.parametrize(("wanted_ms", "form"), [(1000, 0xD8), (1001, 0xD8), (1002, 0xD0)])
def test_a_numbered_timestamp_is_over_1_ms_after_the_last_broadcast(wanted_ms, form):
    net = numbered_group()
    net.now = S
    assert isinstance(net.carry(net[1].broadcast(b"data", net.now), 2), Accepted)
    net.now += 100 * MS
    assert form_and_timestamp(net, wanted_ms % 256) == (form, 1002)
    assert form_and_timestamp(net, 1003 % 256) == (0xD0, 1003)


@pytest.mark.parametrize(("number", "form"), [(1, 0xD8), (2, 0xD0)])
@pytest.mark.parametrize("earlier_ms", [1000, 800])
def test_a_numbered_timestamp_is_over_1_ms_after_an_earlier_sessions_data_started(
    earlier_ms, number, form
):
    net = numbered_group()
    net.now = S
    assert form_and_timestamp(net, earlier_ms % 256) == (0xD0, earlier_ms)
    net.connect()
    net.now += 100 * MS
    assert form_and_timestamp(net, number) == (form, 2)


def test_a_numbered_timestamp_may_be_before_beg_but_a_broadcast_may_not():
    net = numbered_group()
    net[1].open(2)
    net.step(1, 2)
    net.step(2, 1)
    net.now += 100 * MS
    net.step(1, 2)
    assert form_and_timestamp(net, 1) == (0xD0, 1)
    assert net.carry(net[1].broadcast(b"data", net.now), 2).timestamp_ms == 101


@pytest.mark.parametrize("suite", BOTH_FRAMINGS)
def test_err_counts_once_for_what_was_sent_so_far(suite):
    net = Network(suite=suite).connect()
    net.restart(2)
    for _ in range(2):
        net.now += 5 * S
        net.carry(net.seal(), 2)
        net.carry(net.seal(), 2)
        first, second = net[2].poll(net.now), net[2].poll(net.now)
        assert net.carry(first, 1) == Handled(2, MessageType.ERR, 1)
        assert net.carry(first, 1) == net.carry(second, 1) == Refused(Reason.NAMES_NOTHING)


def test_an_opn_that_gets_no_ack_spends_none_of_the_limit():
    net = Network(suite=Suite.COMPACT, char_ns=0)
    opn = bodies.Opn(1, Suite.COMPACT, 8, 1, 0, bytes(4), 3600, bytes(32))
    line = sealed(0x21, 2, 1, opn.encode())
    assert [net.carry(line, 2) for _ in range(5)] == [Refused(Reason.WEAK_SHARE)] * 5
    assert net.connect().talks()


def test_a_late_ack_is_taken_if_its_timestamp_accounts_for_the_wait():
    net = Network()
    net[1].open(2)
    net.step(1, 2)
    net.now += 5 * S
    assert net.step(2, 1) == Handled(2, MessageType.ACK)


def test_no_numbered_short_or_control_message_is_a_broadcast():
    net = Network(suite=Suite.COMPACT, first={"group_sender": True}).connect()
    for line in (
        crafted(net, destination=0xFFFF, type_octet=0x27, number=1),
        compact.frame(0xD4, b"\xff\xff" + bytes(20)),
        sealed(0x21, 0xFFFF, 1, bytes(30)),
    ):
        assert net.carry(line, 2) == Refused(Reason.WRONG_DESTINATION)
    assert net[2].poll(net.now) == b""


def test_a_broadcast_does_not_end_a_run_of_wrong_short_tags():
    net = Network(suite=Suite.COMPACT, first={"group_sender": True}).connect()
    for _ in range(3):
        assert net[2].poll(net.now) == b""
        assert isinstance(net.carry(net[1].broadcast(b"data", net.now), 2), Accepted)
        net.carry(spoil(net.seal()), 2)
    assert net[2].poll(net.now)


def test_the_master_passes_no_reply_without_a_number():
    master = MasterSide(bytes)
    assert (master.pass_on(9), master.pass_on(None)) == (True, False)
    assert master.pass_on(master.number_frame())
    assert not master.pass_on(None)


@pytest.mark.parametrize(
    ("protocol", "octets", "is_frame"),
    [
        (PayloadProtocol.DNP3, scada.dnp3_frame(bytes([5, 0, 0, 0, 0, 0])), True),
        (PayloadProtocol.DNP3, scada.dnp3_frame(bytes([4, 0, 0, 0, 0, 0])), False),
        (PayloadProtocol.DNP3, spoil(DNP3), False),
        (PayloadProtocol.DNP3, DNP3 + DNP3, False),
        (PayloadProtocol.MODBUS_RTU, scada.rtu_frame(b"\x01\x07"), True),
        (PayloadProtocol.MODBUS_RTU, scada.rtu_frame(b"\x01"), False),
        (PayloadProtocol.MODBUS_RTU, spoil(RTU), False),
        (PayloadProtocol.MODBUS_ASCII, b":0107f8\r\x8a", True),
        (PayloadProtocol.MODBUS_ASCII, b":01FF\r\n", False),
        (PayloadProtocol.MODBUS_ASCII, b":0107F9\r\n", False),
        (PayloadProtocol.MODBUS_ASCII, b":0107F8\n", False),
    ],
)
def test_what_one_frame_is(protocol, octets, is_frame):
    assert scada.is_frame(protocol, octets) == is_frame


@pytest.mark.parametrize("long_form", [False, True])
def test_a_modbus_frame_that_breaks_a_length_rule_crosses_in_either_form(long_form):
    net = Network(suite=Suite.COMPACT_CUT_THROUGH, protocol=PayloadProtocol.MODBUS_RTU).connect()
    frame = scada.rtu_frame(RTU[:-2] + b"extra")
    line = net.seal(payload=net[1].pack(frame), long_form=long_form)
    assert (line[1] == compact.Form.LONG) == long_form
    assert net[2].release(net.carry(line, 2), net.now) == frame


@pytest.mark.parametrize(("sends_cls", "answered_again"), [(2, True), (1, False)])
def test_only_its_own_cls_lets_a_module_answer_an_opn_again(sends_cls, answered_again):
    net = Network()
    net[1].open(2)
    opn = net[1].poll(net.now)
    net.carry(opn, 2)
    net.settle()
    assert net.carry(opn, 2) == Refused(Reason.REPEATED_OPN)
    net[sends_cls].close(3 - sends_cls)
    net.settle()
    net[2].close(1)  # with no session, so it sends no CLS
    assert isinstance(net.carry(opn, 2), Handled) == answered_again


def test_the_sender_of_cls_forgets_its_offers_and_the_opns_it_waited_on():
    net = Network().connect()
    net[2].open(1)
    net.step(2, 1)
    net.step(1, 2)
    beg = net[2].poll(net.now)
    net[1].open(2)
    net.now += 5 * S
    net.step(1, 2)
    ack = net[2].poll(net.now)
    assert net[1].peers[2].offers
    assert net[1].peers[2].awaited
    net[1].close(2)
    assert net.carry(ack, 1) == net.carry(beg, 1) == Refused(Reason.NAMES_NOTHING)


@pytest.mark.parametrize("suite", BOTH_FRAMINGS)
def test_err_must_name_data_sent_on_the_current_session_itself(suite):
    net = Network(suite=suite).connect()
    net.seal()
    ((cause, _),) = net[1].peers[2].current.sent
    err = bodies.Err(1, net.connect()[1].peers[2].current.session_id, cause)
    line = sealed(0x25, 1, 2, err.encode())
    assert net.carry(line, 1) == Refused(Reason.NAMES_NOTHING)


@pytest.mark.parametrize(
    ("suite", "max_delay_s", "age_ns", "acts"),
    [
        (Suite.COMPACT, 3, 38_500 * MS, True),
        (Suite.COMPACT, 3, 38_500 * MS + 1, False),
        (Suite.COMPACT, 20, 30 * S, True),
        (Suite.COMPACT, 20, 30 * S + 1, False),
        (Suite.CTR, 3, 60 * S, True),
    ],
)
def test_a_compact_cause_lasts_40_s_less_half_of_max_delay(suite, max_delay_s, age_ns, acts):
    net = Network(suite=suite, max_delay_ns=max_delay_s * S, char_ns=0).connect()
    net.restart(2)
    net.carry(net.seal(), 2)
    net.now += age_ns
    assert isinstance(net.step(2, 1), Handled) == acts


def test_a_broadcast_uses_up_a_number_and_counts_as_0_at_the_device():
    net, master, device = numbered_group(), MasterSide(bytes), DeviceSide()
    net.now = S
    request = net.carry(net.seal(number=master.number_frame()), 2)
    master.number_frame()
    for accepted in (request, net.carry(net[1].broadcast(b"data", net.now), 2)):
        device.on_accepted(accepted.number)
        device.pass_on(accepted.number)
    device.on_frame_start()
    assert device.number_frame() == 0
    assert not device.may_send(request.number)
    assert master.number_frame() == request.number + 2


@pytest.mark.parametrize("opener", [1, 2])
@pytest.mark.parametrize("suite", BOTH_FRAMINGS)
def test_a_sender_keeps_no_other_group(suite, opener):
    net = Network(suite=suite, group_sender=True).connect(opener, 3 - opener)
    for source, to in ((1, 2), (2, 1)):
        line = net[source].broadcast(b"data", net.now)
        assert net.carry(line, to) == Refused(Reason.UNKNOWN_GROUP)
    assert net.talks()


@pytest.mark.parametrize("line", [Line.SHARED_MASTER, Line.SHARED_DEVICE])
@pytest.mark.parametrize(("source", "to"), [(1, 2), (2, 1)])
def test_a_shared_line_drops_the_point_to_point_forms_with_no_answer(source, to, line):
    net = Network(suite=Suite.COMPACT)
    net.modules[to] = Module(replace(net[to].settings, line=line), {source: KEY}, net.random)
    net.connect()
    for _ in range(3):
        assert net.carry(net.seal(source, to), to) == Refused(Reason.WRONG_FRAMING)
    assert net[to].poll(net.now) == b""
    assert isinstance(net.carry(net.seal(source, to, long_form=True), to), Accepted)
    assert isinstance(net.carry(net.seal(to, source), source), Accepted)


@pytest.mark.parametrize("start", range(0xD0, 0xD6))
def test_a_module_with_several_peers_drops_forms_that_name_no_source(start):
    net = Network((2, 3), suite=Suite.COMPACT).connect()
    line = compact.frame(start, b"\x00\x01" + bytes(20))
    assert net.carry(line, 1) == Refused(Reason.UNKNOWN_SOURCE)
    assert net[1].poll(net.now) == b""


def test_a_broadcasts_start_is_cut_on_the_session_clock():
    net = numbered_group()
    net.now = S + MS // 2
    net.connect()
    net.now = 1100 * MS  # 99.5 ms on the session's clock
    assert net.carry(net[1].broadcast(b"data", net.now), 2).timestamp_ms == 100
    net.now += 100 * MS
    assert form_and_timestamp(net, 101) == (0xD0, 101)


def test_a_long_form_may_have_the_clock_or_a_chosen_timestamp():
    net = numbered_group()
    net.now = S
    assert form_and_timestamp(net, 900 % 256) == (0xD0, 900)
    assert form_and_timestamp(net, 800 % 256) == (0xD8, 901)
    assert net.carry(net.seal(number=1, long_form=True), 2).timestamp_ms == 1000


def test_a_message_with_a_damaged_end_marker_is_dropped():
    net = Network(suite=Suite.COMPACT).connect()
    assert net[2].receive(net.seal()[:-1] + b"\x00", net.now) == []
    interrupted, accepted = net[2].receive(net.seal(), net.now)
    assert interrupted == Refused(Reason.INTERRUPTED)
    assert isinstance(accepted, Accepted)


@pytest.mark.parametrize("protocol", PayloadProtocol)
@pytest.mark.parametrize("suite", [Suite.PE, Suite.COMPACT_DELTA])
def test_two_runners_carry_a_poll_and_its_reply(suite, protocol):
    closed = threading.Event()

    class Watched(Module):
        def cls_names_session(self, cls, session):
            closed.set()
            return super().cls_names_session(cls, session)

    one = Settings(1, suite, protocol, 100_000)
    two, frame = replace(one, address=2), FRAMES[protocol]
    with (
        closing(Cable(100_000)) as left,
        closing(Cable(100_000)) as line,
        closing(Cable(100_000)) as right,
        serial.Serial(left.a, timeout=PATIENCE_S) as master,
        serial.Serial(right.b, timeout=PATIENCE_S) as device,
        Runner(two, {1: KEY}, right.a, line.b, at_master=False, module_class=Watched),
    ):
        with Runner(one, {2: KEY}, left.b, line.a, at_master=True):
            for sender, receiver in ((master, device), (device, master)):
                sender.write(frame)
                assert receiver.read(len(frame)) == frame
        assert closed.wait(PATIENCE_S)


def test_a_runner_refuses_several_peers():
    with pytest.raises(ValueError, match="exactly one peer"):
        Runner(Settings(1), {2: KEY, 3: KEY}, "unused", "unused", at_master=True)
