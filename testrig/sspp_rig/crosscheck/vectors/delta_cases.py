"""`compact-delta`. Module 1 is the master."""

from collections.abc import Iterator
from dataclasses import replace

from ...bits import flipped
from ...reference import Reason, delta, scada
from ...reference.compact import CompactMessage
from ...reference.delta import Body
from ...reference.tables import MAX_FRAMES, MAX_REQUEST_OCTETS
from ..drafts import Draft, decode
from .conversation import RTU_READ, Conversation
from .refusal_cases import refused_data
from .session_cases import life, shared_line

_SUITE = "compact-delta"
_READ = RTU_READ[:-2]
_OTHER_READ = flipped(_READ, 3)
_VALUES = bytes.fromhex("110312") + bytes(range(18))
_CHANGED = flipped(flipped(_VALUES, 4), -1)


def cases() -> Iterator[Conversation]:
    yield from (life(_SUITE), shared_line(_SUITE), refused_data(_SUITE))
    yield from (_forms(), _spans(), _several_frames(), _unanswered(), _sessions())
    yield from (_bad_requests(), _bad_replies(), _replays())


def _start(name: str) -> Conversation:
    """With one poll and its reply in slot 0."""
    c = Conversation.pair(f"{_SUITE}: {name}", _SUITE, protocol="modbus-rtu").handshake()
    _poll(c, "a whole poll, into slot 0")
    _reply(c, "a whole reply")
    return c


def _poll(c: Conversation, what: str, payload: bytes = _READ) -> bytes:
    """Returns its name."""
    return _name(c.send(what, frame=scada.rtu_frame(payload), purpose="poll"))


def _name(line: bytes) -> bytes:
    message = decode(line)
    assert isinstance(message, CompactMessage)
    return message.octets[-delta.NAME_OCTETS :]


def _reply(
    c: Conversation, what: str, payload: bytes = _VALUES, *, last: bool = True, lost: bool = False
) -> bytes:
    purpose = "last-reply" if last else "reply"
    frame = scada.rtu_frame(payload)
    return c.send(what, "DTA", 2, frame=frame, purpose=purpose, lost=lost)


def _draft(c: Conversation, body: Body, *, to_first: bool = False) -> Draft:
    """In the long form, since a third short one with a wrong tag would draw an ERR."""
    return c.data(b"", long_form=True, to_first=to_first).with_body(body)


def _version(c: Conversation) -> int:
    return c.players[2].module.peers[1].table.slots[0].version


def _forms() -> Conversation:
    c = _start("each form of request and reply")
    for what, payload in {
        "the same as the last": _VALUES,
        "a difference": _CHANGED,
        "the same as that": _CHANGED,
        "whole, since the difference is longer": _VALUES[:3] + bytes(range(100, 118)),
        "whole, since it has another length": _VALUES[:-2],
    }.items():
        _poll(c, "a reference")
        _reply(c, what, payload)
    _reply(c, "not bound, since the answer has ended")
    c.send("no poll, which lets even that answer go on", frame=RTU_READ)
    _reply(c, "index 1")
    _poll(c, "another request goes into slot 1", _OTHER_READ)
    c.send("not bound, since it is no reply", "DTA", 2, frame=scada.rtu_frame(_VALUES))
    _reply(c, "whole, since nothing is compared across slots")
    for octets in (MAX_REQUEST_OCTETS, MAX_REQUEST_OCTETS + 1):
        for what in ("whole", "a reference" if octets == MAX_REQUEST_OCTETS else "whole again"):
            _poll(c, f"{octets} octets: {what}", _READ.ljust(octets, b"\x01"))
            _reply(c, "its reply")
    # The master did not send these, so it could not take their replies.
    for what, payload, wrong_bits, reply in (
        ("a reference with a difference", _OTHER_READ, 0, "the same as the last"),
        ("the slot's request has stayed, but the name's bits are wrong", _READ, 0x20, "whole"),
        ("a count of 0", _READ, 1, "whole"),
    ):
        c.inject(what, _draft(c, delta.reference(0, _version(c) ^ wrong_bits, _READ, payload)))
        _reply(c, reply, _VALUES[:-2], lost=True)
    return c


def _spans() -> Conversation:
    c = _start("a difference with each span")
    for octets in (8, 9, 64, 65, 512, 513):
        payload = _VALUES[:2].ljust(octets, b"\x01")
        _poll(c, "a reference")
        _reply(c, f"{octets} octets, whole", payload)
        _poll(c, "a reference")
        _reply(c, "two of them differ", flipped(flipped(payload, 2), -1))
    return c


def _several_frames() -> Conversation:
    c = _start("several frames, and lost ones")
    frames = [flipped(_VALUES, 3 + index) for index in range(3)]
    for lost_index, forms in (
        (None, ("a difference", "whole", "whole")),
        (1, ("the same", "the same, and lost", "the same, but the count stays at 1")),
        (None, ("the same", "whole, since the master's count was 1", "whole")),
    ):
        _poll(c, "a reference")
        for index, (what, frame) in enumerate(zip(forms, frames, strict=True)):
            _reply(c, f"index {index}: {what}", frame, last=index == 2, lost=index == lost_index)
    name = _poll(c, "a reference")
    for _ in range(5):
        _reply(c, "lost", last=False, lost=True)
    _reply(c, "index 5 is accepted after five lost frames", last=False)
    for what, index, reason in (
        ("is below the one expected", 5, Reason.BAD_TAG),
        ("is too high", MAX_FRAMES, Reason.BAD_TAG),
        ("is the highest", MAX_FRAMES - 1, None),
    ):
        draft = _draft(c, delta.bound(name, index, _VALUES), to_first=True)
        c.inject(f"index {index} {what}", draft, reason, to=1)
    return c


def _unanswered() -> Conversation:
    c = _start("an unanswered poll, and a late reply")
    _poll(c, "a reference")
    _reply(c, "lost", _CHANGED, lost=True)
    _poll(c, "whole, into slot 1, since slot 0 is awaited")
    _reply(c, "whole too", _CHANGED)
    _poll(c, "a reference to slot 1")
    late = _reply(c, "a difference, which is held up", lost=True)
    _poll(c, "another request, into slot 0", _OTHER_READ)
    c.inject("the late reply is rebuilt from slot 1", late, to=1)
    _reply(c, "the reply to the latest poll")
    name = _poll(c, "a reference to slot 1, which has now been answered")
    _reply(c, "the same as the late reply")
    _poll(c, "a reference to slot 0", _OTHER_READ)
    _reply(c, "its reply ends the wait for earlier polls")
    draft = _draft(c, delta.bound(name, 1, _VALUES), to_first=True)
    c.inject("bound to a poll that is no longer awaited", draft, Reason.BAD_TAG, to=1)
    return c


def _sessions() -> Conversation:
    c = _start("a rekey keeps the tables, and a restart does not")
    _poll(c, "a reference")
    c.send("a rekey, so the ACK has flag 20", "OPN", 2)
    _reply(c, "the answer goes on, in the new session")
    c.send("a rekey whose BEG is lost", "OPN", lost_answers=("BEG",))
    _poll(c, "a reference stands in for BEG")
    _reply(c, "a difference", _CHANGED)
    c.send("forgets its session, and the peer does not hear", "CLS", lost=True)
    c.send("no rekey, so the ACK lacks flag 20", "OPN", lost_answers=("BEG",))
    _poll(c, "stands in for BEG, and goes whole into slot 0 of the emptied table", _OTHER_READ)
    _reply(c, "whole", _CHANGED)
    _poll(c, "a reference", _OTHER_READ)
    _reply(c, "the same", _CHANGED)
    c.send("forgets its session, and the peer does not hear", "CLS", 2, lost=True)
    c.send("no rekey, from the field module", "OPN", 2)
    stale = _draft(c, delta.reference(0, 1, _OTHER_READ, _OTHER_READ))
    c.inject("a reference now has no base", stale, Reason.BAD_TAG)
    _poll(c, "whole", _OTHER_READ)
    _reply(c, "whole", _CHANGED)
    return c


def _refuse_each(c: Conversation, good: Body, bad: dict[str, Body], *, to_first: bool) -> None:
    """`good` ends in a difference."""
    to, octets = 1 if to_first else 2, good.octets
    bad |= {
        "the tag is for another payload": replace(good, payload=flipped(good.payload, 2)),
        "the tag is for another index": replace(good, index=1),
        "a difference that is an octet short": replace(good, octets=octets[:-1]),
        "an octet after a difference": replace(good, octets=octets + b"\x00"),
    }
    for what, body in bad.items():
        c.inject(what, _draft(c, body, to_first=to_first), Reason.BAD_TAG, to=to)
    draft = replace(_draft(c, good, to_first=to_first), covered=b"")
    c.inject("the tag covers only the difference", draft, Reason.BAD_TAG, to=to)
    c.inject("none of those changed the table", _draft(c, good, to_first=to_first), to=to)


def _bad_requests() -> Conversation:
    c = _start("requests that must be refused")
    bad = {
        "a whole poll with no payload": Body(b"\x00", b""),
        "no poll, with no payload": Body(b"\x7f", b""),
        "a reference with no version": Body(b"\x80", _READ),
        "an octet after a reference": Body(b"\x80\x01\x00", _READ),
        "a reference to an empty slot": Body(b"\x81\x01", _READ),
        "there is no slot 127": Body(b"\xff\x01", _READ),
        "a difference is promised, and none follows": Body(b"\x80\x81", _READ),
        "a bit with no part": Body(b"\x80\x81\x02\x00", _READ),
    }
    _refuse_each(c, delta.reference(0, 1, _READ, _OTHER_READ), bad, to_first=False)
    body = Body(b"\x80\x81\x80" + _READ[:1], _READ)
    c.inject("a bit for a part that does not differ is taken", _draft(c, body))
    return c


def _bad_replies() -> Conversation:
    c = _start("replies that must be refused")
    other_name, name = _poll(c, "another request", _OTHER_READ), _poll(c, "a reference")
    good, same = (delta.bound(name, 0, payload, _VALUES) for payload in (_CHANGED, _VALUES))
    bad = {
        "the tag has another poll's name": replace(good, name=other_name),
        "the tag has no name": replace(good, name=delta.NO_NAME),
        "another first octet": Body(b"\x01" + _VALUES, _VALUES),
        "not bound, with no payload": Body(b"\x00", b""),
        "an octet after the second form": replace(same, octets=same.octets + b"\x00"),
        "no frame at this index": delta.bound(name, 1, _VALUES, _VALUES),
        "no frame in that poll's slot": delta.bound(other_name, 0, _CHANGED, _VALUES),
    }
    _refuse_each(c, good, bad, to_first=True)
    return c


def _replays() -> Conversation:
    c = _start("replays draw no ERR")
    _poll(c, "a reference")
    line = _reply(c, "a difference", _CHANGED)
    for _ in range(4):
        c.inject("replay: the table has moved on, so its tag fails", line, Reason.BAD_TAG, to=1)
    new = flipped(c.data(_VALUES, to_first=True).line(), -3)
    c.inject("they count in the row, so a new wrong tag draws ERR 1", new, Reason.BAD_TAG, to=1)
    return c
