"""Control messages that must be refused, and the keys, suites and versions that they settle."""

import os
from dataclasses import replace

from ...bits import flipped
from ...reference import PayloadProtocol, Suite
from ...reference.bodies import Err, ErrorCode
from ...reference.header import NONCE_OCTETS, MessageType
from ...reference.keys import Keys
from ...reference.message import Message
from ...reference.settings import MIN_LIFETIME_S, TAG_OCTETS
from ..bench import SETTLE_S, Bench
from ..far_end import Received
from ..verdicts import CaseError, SkipError
from .steps import (
    answer_to,
    await_answer,
    beg_for,
    first_received,
    ignore,
    offered_nonces,
    refuse,
    require_err,
    require_no_answer,
    too_slow_s,
    undisturbed,
    with_spoilt_tag,
)

_CODE_MASK = 0x0F
_OTHER_VERSIONS = {"version 2": 0x40, "version 0": 0x00, "the alert bit": 0x30}
_FLOOD_MESSAGES = 24


def wrong_key(bench: Bench) -> None:
    """An OPN under another key gets no answer, and a DTA under other keys is refused."""
    opn = bench.far.control(MessageType.OPN, bench.far.opn_body(), key=os.urandom(32))
    ignore(bench, opn, "an OPN under another key")
    if bench.config.suite is Suite.UNKEYED:  # whose DTAs use no key
        return
    right = bench.far.session.send_keys
    wrong = Keys(os.urandom(16), os.urandom(16), os.urandom(len(right.mac_key)))
    trials = {"other keys": wrong}
    if bench.config.suite is not Suite.PE:  # which may release a frame that decrypts well
        trials["another MAC key"] = replace(right, mac_key=wrong.mac_key)
    for what, keys in trials.items():
        frame = bench.turn_inbound()
        message = bench.seal(frame)
        forged = bench.far.seal_data(
            message.header, bench.far.pack(frame), message.compact_form, keys
        )
        refuse(bench, forged, f"a DTA under {what}")


def wrong_suite(bench: Bench) -> None:
    """An OPN for another suite, tag length or session kind gets ERR 2 and no ACK."""
    far = bench.far
    others = [suite for suite in Suite if suite is not bench.config.suite]
    # The nearest suite's OPN differs in nothing else.
    nearest = min(others, key=lambda suite: abs(suite - bench.config.suite))
    opns = {f"suite number {suite:04x}": far.opn(suite=suite) for suite in (*others, 0x7777)}
    opns["another tag length"] = far.opn(tag_octets=far.settings.data_tag_octets + 1)
    opns["another session kind"] = far.opn(kind=2)
    with undisturbed(bench):
        _, answer = await_answer(bench, lambda: far.opn(suite=nearest), "an OPN for another suite")
        require_err(answer, ErrorCode.WRONG_SUITE)
        for what, opn in opns.items():
            bench.send(opn, f"an OPN with {what}")
    # A module limits its ERRs, so most of these get none.
    for opn in opns.values():
        if other_answer := answer_to(bench, opn):
            require_err(other_answer, ErrorCode.WRONG_SUITE)


def wrong_protocol(bench: Bench) -> None:
    """An OPN for another SCADA protocol, or another length of link address, gets ERR 3."""
    own = bench.config.protocol
    other = next(p for p in PayloadProtocol if p is not own and p.is_iec101 == own.is_iec101)
    with undisturbed(bench):
        what = "an OPN for another protocol"
        _, answer = await_answer(bench, lambda: bench.far.opn(protocol=other), what)
        require_err(answer, ErrorCode.WRONG_PROTOCOL)


def unknown_version(bench: Bench) -> None:
    """A DTA or OPN with a right tag is dropped if it has another version, or the alert bit."""
    far = bench.far
    for what, high_bits in _OTHER_VERSIONS.items():
        frame = bench.turn_inbound()
        header = bench.seal(frame).header
        header = replace(header, type_octet=high_bits | header.type_octet & _CODE_MASK)
        refuse(bench, far.seal_data(header, far.pack(frame)), f"a DTA with {what}")
        opn = far.control(high_bits | MessageType.OPN & _CODE_MASK, far.opn_body())
        ignore(bench, opn, f"an OPN with {what}")


def invalid_opn(bench: Bench) -> None:
    """An OPN gets no answer if its length, session id, lifetime or X25519 key is not allowed."""
    far = bench.far
    ignore(bench, far.control(MessageType.OPN, far.opn_body()[:-1]), "an OPN that is cut short")
    ignore(bench, far.opn(header={"session_id": 1}), "an OPN on a dynamic session")
    ignore(bench, far.opn(lifetime_s=MIN_LIFETIME_S - 1), "an OPN with too short a lifetime")
    if far.settings.compact:
        ignore(bench, far.opn(share=bytes(32)), "an OPN whose key share is all zeros")


def altered_control(bench: Bench) -> None:
    """A changed OPN gets no answer, and a changed BEG or CLS has no effect."""
    far = bench.far
    opn = far.opn()
    ignore(bench, replace(opn, body=flipped(opn.body, -2)), "an OPN with its key share changed")
    ignore(bench, with_spoilt_tag(far.opn()), "an OPN with its tag changed")
    ignore(bench, with_spoilt_tag(far.cls(far.session), 0), "a CLS with its tag changed")
    beg = beg_for(bench, *offered_nonces(bench))
    ignore(bench, with_spoilt_tag(beg), "a BEG with its tag changed")


def replayed_control(bench: Bench) -> None:
    """An OPN, BEG, CLS or ERR 1 that is about another session does not disturb this one."""
    old = bench.far.session
    bench.restart_far()
    bench.open_session()
    bench.exchange()
    far = bench.far
    with undisturbed(bench):
        # An offer must be there for the old BEG to be mistaken for.
        offered_nonces(bench)
        bench.send(beg_for(bench, old.opn_nonce, old.ack_nonce), "the last session's BEG")
    ignore(bench, far.cls(old), "the last session's CLS")
    err = Err(ErrorCode.UNKNOWN_SESSION, far.session.session_id, os.urandom(TAG_OCTETS))
    ignore(bench, far.control(MessageType.ERR, err.encode()), "an ERR 1 for a DTA never sent")


def repeated_opn(bench: Bench) -> None:
    """An OPN that has had its ACK gets no second one, and does not disturb the session."""
    opn, _ = await_answer(bench, bench.far.opn, "a good OPN")
    what = "the same OPN again"
    with undisturbed(bench):
        bench.send(opn, what)
    if answer_to(bench, opn) and not bench.unit.must_match_ssppd:
        raise SkipError("the module answers an OPN twice, which the protocol allows")
    require_no_answer(bench, opn, what)


def late_beg(bench: Bench) -> None:
    """A BEG that is held up for over half of max_delay opens no session."""
    beg = beg_for(bench, *offered_nonces(bench))
    bench.pause(too_slow_s(bench))
    ignore(bench, beg, f"a BEG that was held for {too_slow_s(bench):.1f} s")


def _await_opn(bench: Bench) -> Received:
    bench.turn_outbound()
    bench.far.answers_opn = False
    bench.close_session()
    bench.received.clear()
    return bench.repeat_until(bench.offer, lambda: first_received(bench, MessageType.OPN), "an OPN")


def _refuse_ack(bench: Bench, ack: Message, what: str) -> None:
    bench.transcript.start_step()
    bench.send(ack, what)
    bench.pause(SETTLE_S)
    require_no_answer(bench, ack, what)
    bench.open_session()
    bench.resume_polling()
    require_no_answer(bench, ack, what)


def late_ack(bench: Bench) -> None:
    """An ACK that is held up for over half of max_delay gets no BEG."""
    ack = bench.far.ack(_await_opn(bench).nonce)
    bench.pause(too_slow_s(bench))
    _refuse_ack(bench, ack, f"an ACK that was held for {too_slow_s(bench):.1f} s")


def stray_ack(bench: Bench) -> None:
    """An ACK that names another OPN, as a recording would, gets no BEG."""
    _await_opn(bench)
    _refuse_ack(bench, bench.far.ack(os.urandom(NONCE_OCTETS)), "an ACK for another OPN")


def flood(bench: Bench) -> None:
    """The module does not answer every one of a run of OPNs, nor of DTAs on no session."""
    far, frame = bench.far, bench.inbound(bench.polls.usual())
    message = bench.seal(frame)
    unknown = message.with_header(session_id=message.header.session_id % 255 + 1)
    floods = {
        "DTAs on an unknown session": [
            far.seal_data(replace(unknown.header, sequence=os.urandom(4)), far.pack(frame))
            for _ in range(_FLOOD_MESSAGES)
        ],
        "OPNs": [far.opn() for _ in range(_FLOOD_MESSAGES)],
    }
    for what, messages in floods.items():
        with undisturbed(bench):
            for message in messages:
                bench.send(message, f"one of {_FLOOD_MESSAGES} {what}")
        if all(answer_to(bench, message) for message in messages):
            summary = f"the module answered all of {_FLOOD_MESSAGES} {what}"
            raise CaseError(summary, "a limit on the rate of answers")
    # A new session gives the module its allowance of ACKs back.
    bench.open_session()
    bench.exchange()
