"""Messages that must be refused. Unless the fault is in the tag, the tag is right."""

from collections.abc import Iterator
from dataclasses import replace

from ...bits import flipped
from ...reference import Reason, bodies, scada
from ...reference.bodies import Beg, Cls, Err
from ...reference.compact import Form
from ...reference.data import MAX_PAYLOAD_OCTETS
from ...reference.keys import Keys
from ..drafts import cause_of
from .conversation import DNP3_READ, FIRST_SUITES, OTHER_KEY, Conversation

_PACKED_READ = scada.dnp3_fields(DNP3_READ)
_OTHER_KEYS = Keys(OTHER_KEY[:16], OTHER_KEY[16:], OTHER_KEY[:20])


def cases() -> Iterator[Conversation]:
    for suite in FIRST_SUITES:
        yield refused_data(suite)
    for suite in ("1", "compact"):
        yield _handshake(suite)


def refused_data(suite: str) -> Conversation:
    c = Conversation.pair(f"suite {suite}: DTAs that must be refused", suite).handshake()
    is_compact = suite.startswith("compact")
    payload = _PACKED_READ if is_compact else DNP3_READ
    c.inject("bad tag: a bit of it is changed", flipped(c.data(payload).line(), -3), Reason.BAD_TAG)
    c.inject(
        "bad tag: a bit of the body is changed",
        flipped(c.data(payload).line(), 15),
        Reason.BAD_TAG,
    )
    line = c.send("a genuine one", frame=DNP3_READ)
    c.inject("replay: the same again", line, Reason.REPLAYED)
    c.inject("reflected to its sender", line, Reason.WRONG_DESTINATION, to=1)
    c.inject("late: by 1 ms", c.data(payload), Reason.LATE, late_ms=3001)
    c.inject("ahead: by a second", c.data(payload, 4100), Reason.AHEAD)
    c.inject(
        "just in time, and the stamp ahead did not become the floor", c.data(payload), late_ms=3000
    )
    if suite in ("1", "compact"):
        _headers(c, payload)
        (_compact_framing if is_compact else _link_framing)(c, payload)
        earlier = c.data(payload)
        c.send("a genuine one still passes", frame=DNP3_READ)
        c.inject("reordered: stamped before the last", earlier, Reason.REPLAYED)
    return c


def _headers(c: Conversation, payload: bytes) -> None:
    for what, changes, reason in (
        ("unknown version: 2", {"type_octet": 0x43}, Reason.UNKNOWN_TYPE),
        ("unknown version: 0", {"type_octet": 0x03}, Reason.UNKNOWN_TYPE),
        ("the alert bit is set", {"type_octet": 0x33}, Reason.UNKNOWN_TYPE),
        ("unknown message code", {"type_octet": 0x28}, Reason.UNKNOWN_TYPE),
        ("wrong address: another destination", {"destination": 3}, Reason.WRONG_DESTINATION),
        ("wrong address: the source is no peer", {"source": 3}, Reason.UNKNOWN_SOURCE),
        ("a DTA on the static session", {"session_id": 0}, Reason.WRONG_SESSION_KIND),
        ("unknown session", {"session_id": 1}, Reason.UNKNOWN_SESSION),
        ("a broadcast with no group", {"destination": 0xFFFF}, Reason.UNKNOWN_GROUP),
    ):
        c.inject(what, c.data(payload, long_form=True).with_header(**changes), reason)
    c.inject("wrong key", replace(c.data(payload), key=_OTHER_KEYS), Reason.BAD_TAG)
    numbered = c.data(payload, long_form=True).with_header(type_octet=0x27, number=5)
    c.inject("a number is accepted on a session without them", numbered)


def _link_framing(c: Conversation, payload: bytes) -> None:
    for octets in (9, 11):
        draft = replace(c.data(payload), tag_octets=octets)
        c.inject(f"wrong tag length: {octets}", draft, Reason.BAD_TAG_LENGTH)
    c.inject("wrong framing: the compact suites'", replace(c.data(payload), form=Form.LONG))
    c.inject("no payload", c.data(b""), Reason.BAD_PAYLOAD_LENGTH)
    c.inject(
        "a payload of 4097 octets", c.data(bytes(MAX_PAYLOAD_OCTETS + 1)), Reason.BAD_PAYLOAD_LENGTH
    )
    c.inject("a frame with a bad CRC", c.data(flipped(payload, -1)), Reason.BAD_FRAME)
    c.inject("two frames", c.data(payload * 2), Reason.BAD_FRAME)


def _compact_framing(c: Conversation, payload: bytes) -> None:
    c.inject("wrong tag length: 7", replace(c.data(payload), tag_octets=7), Reason.BAD_TAG)
    c.inject("wrong tag length: 16", replace(c.data(payload), tag_octets=16), Reason.BAD_TAG)
    line = flipped(c.data(payload).line(), -3)
    c.inject("bad tag: the third short message in a row draws ERR 1", line, Reason.BAD_TAG)
    line = flipped(c.data(payload).line(), 1)
    c.inject("no session has this lowest bit", line, Reason.UNKNOWN_SESSION)
    draft = replace(c.data(payload), form=None, tag_octets=10)
    c.inject("wrong framing: the other suites'", draft, Reason.WRONG_FRAMING)
    cls = Cls(c.session().opn_nonce, c.session().ack_nonce).encode()
    draft = replace(c.control("CLS", cls), form=Form.LONG)
    c.inject("wrong framing: a CLS in the long form", draft, Reason.WRONG_FRAMING)
    c.inject("no ciphertext", c.data(b""), Reason.TOO_SHORT)


def _overwritten(body: bytes, at: int, octets: bytes) -> bytes:
    return body[:at] + octets + body[at + len(octets) :]


def _handshake(suite: str) -> Conversation:
    c = Conversation.pair(f"suite {suite}: control messages that must be refused", suite)
    line = c.send("asks for a session, and is held up", "OPN", lost=True)
    opn = c.last_body()
    _bad_opns(c, opn, line)
    c.send("asks again, and the ACK is held up", "OPN", lost_answers=("ACK",))
    _bad_acks(c, c.last_body())

    c.send("asks again, and BEG is held up", "OPN", lost_answers=("BEG",))
    beg, line = c.last_body(), bytes.fromhex(c.messages[-1]["line"])
    c.inject(
        "BEG names another handshake", c.control("BEG", flipped(beg, 27)), Reason.NAMES_NOTHING
    )
    c.inject("BEG is an octet short", c.control("BEG", beg[:-1]), Reason.BAD_BODY)
    c.inject("BEG is too slow", line, Reason.TOO_SLOW, late_ms=1500)
    timely = replace(Beg.decode(beg), timestamp_ms=2000).encode()
    c.inject("the offer has been forgotten", c.control("BEG", timely), Reason.NAMES_NOTHING)

    c.handshake()
    cause = cause_of(c.send("a genuine one", frame=DNP3_READ))
    session = c.session()
    cls = Cls(session.opn_nonce, session.ack_nonce).encode()
    c.inject("CLS names another session", c.control("CLS", flipped(cls, 0)), Reason.NAMES_NOTHING)
    for what, err, reason in (
        ("ERR 1 with another cause", Err(1, session.session_id, bytes(10)), Reason.NAMES_NOTHING),
        ("ERR with an unknown code", Err(4, session.session_id, cause), Reason.BAD_BODY),
    ):
        c.inject(what, c.control("ERR", err.encode(), to_first=True), reason, to=1)
    extensions = bodies.extension(0x7F, b"new") + b"\x02\x17\x01"
    c.inject(
        "an unknown extension and one cut short are accepted", c.control("CLS", cls + extensions)
    )
    return c


def _bad_opns(c: Conversation, opn: bytes, line: bytes) -> None:
    draft = c.control("OPN", opn)
    c.inject("bad tag", flipped(line, -3), Reason.BAD_TAG)
    c.inject("reflected to its sender", line, Reason.WRONG_DESTINATION, to=1)
    c.inject("wrong key", replace(draft, key=OTHER_KEY), Reason.BAD_TAG)
    c.inject("OPN is an octet short", replace(draft, body=opn[:-1]), Reason.BAD_BODY)
    if draft.settings.compact:
        for what, share in (("0", bytes(32)), ("1", b"\x01" + bytes(31))):
            weak = c.control("OPN", _overwritten(opn, 14, share))
            c.inject(f"OPN with the low-order public key {what}", weak, Reason.WEAK_SHARE)
        return
    c.inject("unknown version: 2", draft.with_header(type_octet=0x41), Reason.UNKNOWN_TYPE)
    c.inject("wrong address", draft.with_header(destination=3), Reason.WRONG_DESTINATION)
    c.inject("OPN as a broadcast", draft.with_header(destination=0xFFFF), Reason.WRONG_DESTINATION)
    c.inject("OPN on a dynamic session", draft.with_header(session_id=1), Reason.WRONG_SESSION_KIND)
    c.inject("a body of 513 octets", replace(draft, body=opn.ljust(513, b"\0")), Reason.BAD_BODY)
    brief = _overwritten(_overwritten(opn, 10, (9).to_bytes(4)), 1, b"\x00\x02")
    c.inject(
        "a lifetime of 9 s, which is judged before the suite",
        replace(draft, body=brief),
        Reason.BAD_BODY,
    )


def _bad_acks(c: Conversation, ack: bytes) -> None:
    line = bytes.fromhex(c.messages[-1]["line"])
    faults = [
        ("ACK names another OPN", flipped(ack, 0), Reason.NAMES_NOTHING),
        ("ACK with session id 0", _overwritten(ack, 18, b"\x00"), Reason.BAD_BODY),
        ("ACK with a lifetime of 9 s", _overwritten(ack, 19, (9).to_bytes(4)), Reason.BAD_BODY),
        ("ACK is an octet short", ack[:-1], Reason.BAD_BODY),
    ]
    if c.players[c.first].module.settings.compact:
        weak = _overwritten(ack, 23, bytes(32))
        faults.append(("ACK with a low-order public key", weak, Reason.WEAK_SHARE))
    for what, body, reason in faults:
        c.inject(what, c.control("ACK", body, to_first=True), reason, to=1)
    c.inject("ACK is too slow", line, Reason.TOO_SLOW, to=1, late_ms=1500)
