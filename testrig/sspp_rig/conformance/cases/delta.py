"""The references and differences of `compact-delta`."""

from collections.abc import Callable
from dataclasses import replace

from ...bits import flipped
from ...reference import delta
from ...reference.bodies import Ack, Feature, find_features
from ...reference.data import data_tag
from ...reference.delta import Body
from ...reference.header import MessageType
from ...reference.message import Message
from ...reference.tables import FieldTable
from ..bench import Bench
from ..polls import Poll
from ..verdicts import CaseError, RetryableError, SkipError
from .steps import first_received, refuse, require_no_answer, undisturbed, with_spoilt_tag

# The third wrong tag in a row is the first that could draw an ERR.
_REPLAYS = 3


def _is_whole(bench: Bench, frame: bytes) -> bool:
    """Whether the module sent this outbound frame whole."""
    return bench.await_carried(frame).body[0] < delta.REFERENCE


def _require_whole(bench: Bench, frame: bytes, when: str) -> None:
    if not _is_whole(bench, frame):
        raise CaseError(f"the module relied on its table {when}", "a whole frame")


def _exchange_from_table(bench: Bench, poll: Poll) -> None:
    bench.exchange(poll)
    if _is_whole(bench, bench.outbound(poll)):
        if not bench.unit.must_match_ssppd:
            raise SkipError("the module sent a repeated frame whole, which the protocol allows")
        raise RetryableError("the module sent a repeated frame whole", "a reference or difference")


def _fill_table(bench: Bench) -> Poll:
    poll = bench.polls.repeated()
    bench.await_short_form()
    bench.exchange(poll)
    _exchange_from_table(bench, poll)
    return poll


def repeated_polls(bench: Bench) -> None:
    """References cross with and without a difference, and so does each form of reply."""
    _fill_table(bench)
    for sequence, value in ((0, 1), (1, 1), (2, 2)):
        # Nothing counts Modbus requests, so to a master one that differs is another request.
        is_fixed = bench.config.is_master and bench.config.protocol.is_modbus
        _exchange_from_table(bench, bench.polls.repeated(0 if is_fixed else sequence, value))


def several_frames(bench: Bench) -> None:
    """Each frame of a long reply crosses as a difference, and one that is lost costs no other."""
    request = bench.polls.repeated().request
    for value, lost_index in enumerate((None, None, 1, None, None)):
        (bench.carry if bench.config.is_master else bench.deliver)(request)
        for index, frame in enumerate(bench.polls.dnp3_long_reply(value)):
            if bench.config.is_master and index == lost_index:
                bench.seal(frame)
            else:
                (bench.deliver if bench.config.is_master else bench.carry)(frame)
        if lost_index and not bench.config.is_master:
            bench.far.awaited_slot.count = lost_index


def unanswered_poll(bench: Bench) -> None:
    """After an unanswered poll the module sends whole frames, and a late reply spoils nothing."""
    poll, changed = _fill_table(bench), bench.polls.repeated(value=1)
    if bench.config.is_master:
        late = bench.seal(bench.turn_inbound(changed))
        bench.carry(poll.request)
        _require_whole(bench, poll.request, "after a poll that had no answer")
        if bench.far.session.numbered:
            bench.send(late, "the late reply")
        else:
            bench.deliver(changed.reply, late)
        bench.deliver(poll.reply)
    else:
        bench.far.awaited_slot.count = 0
        bench.exchange(changed)
        _require_whole(bench, changed.reply, "for a reply that the master does not hold")
        bench.seal(poll.request)  # and lost, so that the next goes whole
        bench.exchange(poll)
    _exchange_from_table(bench, poll)


def _open_session(bench: Bench, *, is_rekey: bool) -> None:
    bench.received.clear()
    bench.open_session()
    ack = bench.wait_for(lambda: first_received(bench, MessageType.ACK), "an ACK")
    features = find_features(Ack.decode(ack.body, bench.config.suite).extensions)
    if (Feature.KEEPS_TABLES in features) != is_rekey:
        raise CaseError("the module's ACK has flag 20 wrong", "flag 20 for a rekey, and only then")


def tables_and_sessions(bench: Bench) -> None:
    """A rekey keeps the tables, and a restart of the peer empties them."""
    poll = _fill_table(bench)
    _open_session(bench, is_rekey=True)
    _exchange_from_table(bench, poll)
    stale_table = bench.far.peer.table
    bench.restart_far()
    _open_session(bench, is_rekey=False)
    if not bench.config.is_master:
        table, bench.far.peer.table = bench.far.peer.table, stale_table
        stale = bench.seal(poll.request)
        bench.far.peer.table = table
        refuse(bench, stale, "a reference to a request from before the restart")
    # The far module's table is empty, so it takes only whole frames.
    _fill_table(bench)


def _changed(bench: Bench) -> Poll:
    """One whose inbound frame goes as a difference."""
    return bench.polls.repeated(0 if bench.config.is_master else 1, value=1)


def _next_body(bench: Bench) -> Body:
    """Of a difference that is not sent, so the far module's table stays as it is."""
    bench.exchange(bench.polls.repeated())
    payload = bench.far.pack(bench.turn_inbound(_changed(bench)))
    return bench.far.peer.table.choose(payload, bench.far.usual_purpose(bench.config.address))


def _sealed(bench: Bench, body: Body) -> Message:
    unused = bench.seal(bench.inbound(bench.polls.smallest()), is_plain=True)
    return bench.far.seal_data(unused.header, body, unused.compact_form)


def bad_differences(bench: Bench) -> None:
    """A difference is refused if it cannot be rebuilt, or its tag does not cover all it must."""
    _fill_table(bench)
    message = _sealed(bench, _next_body(bench))
    content, keys = message.header.encode() + message.body, bench.far.session.send_keys
    tag = data_tag(bench.config.suite, keys, content, len(message.tag))
    refuse(bench, replace(message, tag=tag), "a DTA whose tag covers only the difference")

    table = bench.far.peer.table
    earlier_name = (
        table.answering.name if isinstance(table, FieldTable) and table.answering else b""
    )
    changes: dict[str, Callable[[Body], Body]] = {
        "another poll's name": lambda body: replace(
            body, name=earlier_name or flipped(body.name, 7)
        ),
        "a difference that is cut short": lambda body: replace(body, octets=body.octets[:-1]),
        "an octet left over": lambda body: replace(body, octets=body.octets + b"\x00"),
    }
    for what, change in changes.items():
        refuse(bench, _sealed(bench, change(_next_body(bench))), f"a DTA with {what}")


def replayed_differences(bench: Bench) -> None:
    """Replays whose tags now fail are refused, and draw no ERR."""
    _fill_table(bench)
    frame = bench.turn_inbound(poll := _changed(bench))
    recording = bench.seal(frame)
    bench.deliver(frame, recording)
    bench.answer(poll)
    # A reference can still be rebuilt, until another request takes its slot.
    replay = recording if bench.config.is_master else with_spoilt_tag(recording)
    with undisturbed(bench):
        for _ in range(_REPLAYS):
            bench.send(replay, "an old DTA")
    require_no_answer(bench, replay, "a replay")
