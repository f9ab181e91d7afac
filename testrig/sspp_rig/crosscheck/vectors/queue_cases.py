"""Each rule of "Queue time"."""

from collections.abc import Iterator
from dataclasses import replace

from ...reference import Reason
from ...reference.header import MessageType
from ...reference.keys import broadcast_keys
from ...reference.settings import BROADCAST_ADDRESS
from ..drafts import Draft
from ..spec import module_spec
from .conversation import (
    DNP3_READ,
    GROUP,
    KEY,
    OTHER_KEY,
    RTU_BROADCAST,
    RTU_READ,
    RTU_REPLY,
    Conversation,
)


def cases() -> Iterator[Conversation]:
    for suite in ("1", "2", "compact"):
        yield _unnumbered(suite)
        yield _numbered(suite)
        yield _not_negotiated(suite)
        yield _mixed_group(suite)


def _draft(c: Conversation, frame: bytes, queue_ms: int) -> Draft:
    return c.data(c.players[c.first].module.pack(frame)).with_queue_time(queue_ms)


def _rewritten(c: Conversation, draft: Draft) -> None:
    sealed = draft.sealed()
    for type_octet, number in ((MessageType.DTA, None), (MessageType.NUMBERED_DTA, 0)):
        changed = sealed.with_header(type_octet=type_octet, number=number, queue_ms=None)
        c.inject(f"bad tag: rewritten to type {type_octet:x}", changed.line, Reason.BAD_TAG)
    c.inject("bad tag: a shorter wait", sealed.with_header(queue_ms=1).line, Reason.BAD_TAG)


def _unnumbered(suite: str) -> Conversation:
    c = Conversation.pair(f"suite {suite}: queue times", suite, queue_times=True).handshake()
    c.send("no wait: the usual type", frame=DNP3_READ)
    c.send("the shortest wait", frame=DNP3_READ, queue_ms=1)
    c.send("from the answerer", "DTA", 2, frame=DNP3_READ, queue_ms=0x0564)
    c.send("a wait and a delay, just in time", frame=DNP3_READ, queue_ms=2000, late_ms=1000)
    line = c.send(
        "a wait and a delay, too long together",
        frame=DNP3_READ,
        queue_ms=2000,
        late_ms=1002,
        reason=Reason.LATE,
    )
    c.inject("replay: though discarded, it raised the floor", line, Reason.REPLAYED)
    c.send("too long a wait is sent as 65535", frame=DNP3_READ, queue_ms=70_000, reason=Reason.LATE)
    c.send("late by itself", frame=DNP3_READ, queue_ms=1, late_ms=3002, reason=Reason.LATE)
    draft = _draft(c, DNP3_READ, 500)
    c.inject("a queue time of 0", draft.with_queue_time(0), Reason.ZERO_QUEUE_TIME)
    _rewritten(c, draft)
    c.inject("those left the floor, and a number is ignored", draft.with_header(number=9))

    c.send("a rekey", "OPN", lost_answers=("BEG",))
    c.send("discarded, but stands in for BEG", frame=DNP3_READ, queue_ms=4000, reason=Reason.LATE)
    return c


def _numbered(suite: str) -> Conversation:
    name = f"suite {suite}: queue times with numbers and broadcast"
    c = Conversation.shared(name, suite, queue_times=True).handshake()
    c.now_ms += 300
    c.send("a request with the clock as its timestamp", frame=RTU_READ, number=7, queue_ms=250)
    c.send("its reply", "DTA", 2, frame=RTU_REPLY, number=7, queue_ms=101)
    c.send("a reply with number 0", "DTA", 2, frame=RTU_REPLY, number=0, queue_ms=101)
    c.now_ms += 300
    c.send("no wait: the usual type and form", frame=RTU_READ, number=8)
    _rewritten(c, _draft(c, RTU_READ, 500))
    c.send("a broadcast", "broadcast", frame=RTU_BROADCAST, queue_ms=2900)
    line = c.send(
        "a broadcast whose wait and delay are too long together",
        "broadcast",
        frame=RTU_BROADCAST,
        queue_ms=2000,
        late_ms=1002,
        reason=Reason.LATE,
    )
    c.inject("replay: though discarded, it raised the floor", line, Reason.REPLAYED)

    draft, secret = _draft(c, RTU_BROADCAST, 500), bytes.fromhex(str(GROUP["secret"]))
    draft = replace(draft, key=broadcast_keys(draft.settings.suite, secret, c.now_ms, c.first))
    draft = draft.with_header(
        destination=BROADCAST_ADDRESS, session_id=GROUP["id"], sequence=c.now_ms.to_bytes(4)
    )
    c.inject("a broadcast with a queue time of 0", draft.with_queue_time(0), Reason.ZERO_QUEUE_TIME)
    c.inject("a broadcast's number is ignored", draft.with_header(number=9))
    return c


def _not_negotiated(suite: str) -> Conversation:
    c = Conversation(
        f"suite {suite}: only one end has queue times",
        module_spec(1, {2: KEY}, suite, queue_times=True),
        module_spec(2, {1: KEY}, suite),
    )
    for opener in (1, 2):
        c.handshake(opener)
        c.send("the wait is not stated", frame=DNP3_READ, queue_ms=4000)
        c.inject("type 28 is unknown to the other", _draft(c, DNP3_READ, 500), Reason.UNKNOWN_TYPE)
    c.first, c.second = 2, 1
    c.inject("the end that has them takes one on any session", _draft(c, DNP3_READ, 500))
    return c


def _mixed_group(suite: str) -> Conversation:
    master = {"protocol": "modbus-rtu", "line": "shared-master", "group": GROUP}
    device = {"protocol": "modbus-rtu", "line": "shared-device"}
    c = Conversation(
        f"suite {suite}: a broadcast's queue time needs every member",
        module_spec(1, {2: KEY, 3: OTHER_KEY}, suite, queue_times=True, **master),
        module_spec(2, {1: KEY}, suite, queue_times=True, **device),
        module_spec(3, {1: OTHER_KEY}, suite, **device),
    ).handshake(1, 2)
    c.send("a peer with no session does not count", "broadcast", frame=RTU_BROADCAST, queue_ms=500)
    c.handshake(1, 3)
    line = c.send("now the wait is not stated", "broadcast", frame=RTU_BROADCAST, queue_ms=4000)
    c.inject("the same, at the member without the feature", line, to=3)
    c.send("a DTA to the other member still states it", frame=RTU_READ, queue_ms=500)
    return c
