"""The optional control messages in fragments."""

import time
from dataclasses import replace

from ...reference import Accepted, Handled, PayloadProtocol
from ...reference.bodies import ErrorCode
from ...reference.fragments import Fragment
from ...reference.header import MessageType
from ..bench import Bench
from ..verdicts import CaseError, SkipError
from .steps import (
    answer_to,
    beg_for,
    first_received,
    offered_nonces,
    require_err,
    too_slow_s,
    undisturbed,
)

# An ACK has at most 12 fragments, and a module may send one with every other poll.
_POLLS_FOR_AN_ACK = 30


def _require_feature(bench: Bench) -> None:
    if not bench.far.session.fragments:
        raise SkipError("the module takes no fragments, which the protocol allows")


def _send(bench: Bench, pieces: list[Fragment], what: str) -> None:
    bench.send_octets(b"".join(piece.line for piece in pieces), what)


def _send_with_polls(bench: Bench) -> None:
    """The far module's message, with a poll ahead of each fragment."""
    while bench.far.peer.outgoing:
        bench.exchange()
        bench.send_next_fragment()


def _rekey_up_to_beg(bench: Bench) -> None:
    far, old = bench.far, bench.far.session
    bench.holds_fragments = True
    bench.received.clear()
    far.open_in_fragments(bench.config.address, time.monotonic_ns())
    _send_with_polls(bench)
    for _ in range(_POLLS_FOR_AN_ACK):
        if far.session is old:
            bench.exchange()
    bench.wait_for(lambda: far.session is not old, "an ACK that answers an OPN in fragments")
    if (ack := first_received(bench, MessageType.ACK)) and not ack.in_fragments:
        raise CaseError("the module answered with a whole ACK", "an ACK in fragments")


def rekey_in_fragments(bench: Bench) -> None:
    """OPN, ACK and BEG cross in fragments between polls, and no frame is lost."""
    _require_feature(bench)
    _rekey_up_to_beg(bench)
    _send_with_polls(bench)
    bench.exchange()
    bench.exchange()


def ack_in_fragments(bench: Bench) -> None:
    """After an ACK in fragments, BEG goes ahead of a frame that no older session can carry."""
    _require_feature(bench)
    bench.turn_outbound()
    bench.far.acks_in_fragments = True
    bench.close_session()
    bench.received.clear()
    bench.repeat_until(bench.offer, lambda: bench.far.peer.current, "the module to open a session")
    for seen in bench.received:
        if seen.is_a(MessageType.BEG):
            break
        if isinstance(seen.outcome, Accepted):
            raise CaseError("the module sent a DTA ahead of its BEG", "BEG first")
    bench.resume_polling()


def slow_fragments(bench: Bench) -> None:
    """A BEG may take long in fragments, but not if its last fragment is held up on the way."""
    _require_feature(bench)
    _rekey_up_to_beg(bench)
    *pieces, last = bench.far.fragments_of(beg_for(bench, *offered_nonces(bench)))
    _send(bench, pieces, "another BEG, but for its last fragment")
    bench.pause(too_slow_s(bench))
    with undisturbed(bench):
        _send(bench, [last], f"a last fragment that was held for {too_slow_s(bench):.1f} s")
    _send_with_polls(bench)
    bench.exchange()


def bad_fragments(bench: Bench) -> None:
    """An OPN gets no answer if a fragment is lost, repeated, moved, changed or for another."""
    _require_feature(bench)
    far = bench.far
    opn = far.opn()
    one, two, three, *rest, last = far.fragments_of(opn)
    content = [one, two, three, *rest]
    stranger = min({1, 2, 3} - {bench.config.address, bench.config.peer_address})
    trials = {
        "a fragment missing": [one, three, *rest, last],
        "a fragment repeated": [one, two, two, three, *rest, last],
        "two fragments swapped": [one, three, two, *rest, last],
        "its age changed": [*content, replace(last, data=b"\0\1" + last.data[2:])],
        "the tag of a whole message": [*content, replace(last, data=last.data[:2] + opn.tag)],
        "too long a last fragment": [*content, replace(last, data=last.data + b"\0")],
        "fragments for another module": [replace(p, address=stranger) for p in (*content, last)],
        "another source": far.fragments_of(far.opn(header={"source": stranger})),
    }
    for what, pieces in trials.items():
        with undisturbed(bench):
            _send(bench, pieces, f"an OPN with {what}")
        if any(seen.header or isinstance(seen.outcome, Handled) for seen in bench.received):
            raise CaseError(f"the module answered an OPN with {what}", "no answer")

    # It is refused whole and at once, which shows that the module read all of the message.
    other = next(protocol for protocol in PayloadProtocol if protocol is not bench.config.protocol)
    opn = far.opn(protocol=other)
    err = bench.repeat_until(
        lambda: _send(bench, far.fragments_of(opn), "an OPN for another protocol"),
        lambda: answer_to(bench, opn),
        "an ERR that names the tag of the whole OPN",
    )
    require_err(err, ErrorCode.WRONG_PROTOCOL)
