"""Each rule of "Fragments"."""

from collections.abc import Iterator
from dataclasses import replace

from ...reference import Reason, link, scada
from ...reference.bodies import Cls
from ...reference.fragments import NAMES_DESTINATION, NAMES_SOURCE, Fragment, Part, split
from ...reference.settings import NS_PER_MS
from ..drafts import Cut, Draft
from ..spec import module_spec
from .conversation import DNP3_READ, KEY, OTHER_KEY, RTU_BROADCAST, RTU_READ, Conversation

# Longer than max_delay, so that a message is too slow unless its age counts.
_POLL_INTERVAL_MS = 4000


def cases() -> Iterator[Conversation]:
    for suite in ("1", "compact"):
        yield _rekey(suite)
    yield _shared_line()
    yield _escapes()
    yield _refusals()
    yield _held_up()
    yield _answers()
    yield _numbered()


def _begin(c: Conversation) -> None:
    c.send("makes an OPN", "first fragment of OPN")


def _all_but_last(c: Conversation, name: str, sender: int, *, tokens: bool = False) -> None:
    outgoing = c.players[sender].module.peers[c.second if sender == c.first else c.first].outgoing
    while outgoing and outgoing.unsent:
        if tokens:
            c.send("lets the device send one fragment", "token")
        c.send(f"a part of {name}", "fragment", sender)


def _rekey(suite: str) -> Conversation:
    c = Conversation.pair(f"suite {suite}: a rekey in fragments", suite, fragments=True).handshake()
    _begin(c)
    for name, sender in (("OPN", 1), ("ACK", 2), ("BEG", 1)):
        _all_but_last(c, name, sender)
        c.now_ms += _POLL_INTERVAL_MS
        c.send("a request on the old session", frame=DNP3_READ)
        c.send("a reply on the old session", "DTA", 2, frame=DNP3_READ)
        c.send(f"the last fragment of {name}", "fragment", sender)
    c.send("a request on the new session", frame=DNP3_READ)
    c.send("a reply on the new session", "DTA", 2, frame=DNP3_READ)
    return c


def _shared_line() -> Conversation:
    name = "suite 1: fragments on a shared line, with tokens and a group"
    c = Conversation.shared(name, "1", devices=2, fragments=True)
    _begin(c)
    first = bytes.fromhex(c.messages[-1]["line"])
    c.inject("wrong peer: the same, at the other device", first, Reason.WRONG_DESTINATION, to=3)
    _all_but_last(c, "OPN", 1)
    c.send("the last fragment of OPN", "fragment")
    _all_but_last(c, "ACK", 2, tokens=True)
    stray = Fragment(NAMES_DESTINATION, 1, Part.FIRST, b"\x22")
    c.inject("wrong peer: E0, at a module with several", stray.line, Reason.UNKNOWN_SOURCE, to=1)
    stray = replace(stray, start=NAMES_SOURCE, address=3)
    c.inject("each peer has its own unfinished content", stray.line, to=1)
    c.send("lets the device send one fragment", "token")
    c.send("the last fragment of ACK", "fragment", 2)
    _all_but_last(c, "BEG", 1)
    line = c.send("after BEG was made", "broadcast", frame=RTU_BROADCAST, lost=True)
    c.send("the last fragment of BEG", "fragment")
    c.inject("a broadcast from before that fragment", line, Reason.REPLAYED)
    c.send("a broadcast from after it", "broadcast", frame=RTU_BROADCAST)
    c.now_ms += 300
    c.send("a request", frame=RTU_READ, number=7)

    draft = replace(_cls(c, to_first=True), key=OTHER_KEY, cut=Cut(NAMES_SOURCE, 3, octets=63))
    what = "wrong peer: one device's CLS in the other's fragments, under the other's key"
    _inject(c, what, draft.fragments(), Reason.FOREIGN_CONTENT, to=1)
    return c


def _cls(c: Conversation, *, to_first: bool = False, extra: bytes = b"") -> Draft:
    body = Cls(c.session().opn_nonce, c.session().ack_nonce, extra).encode()
    cut = Cut(NAMES_DESTINATION, c.second, octets=16)
    return replace(c.control("CLS", body, to_first=to_first), cut=cut)


def _inject(
    c: Conversation, what: str, pieces: list[Fragment], reason: Reason | None, to: int | None = None
) -> None:
    for piece in pieces[:-1]:
        c.inject("is kept", piece.line, to=to)
    c.inject(what, pieces[-1].line, reason, to=to)


def _escapes() -> Conversation:
    name = "suite compact: escapes in fragments, between addresses 0564 and FA05"
    c = Conversation.pair(name, "compact", (0x0564, 0xFA05), protocol="modbus-rtu", fragments=True)
    c.handshake()
    draft = _cls(c).with_header(sequence=bytes.fromhex("0564 fae0 faa1 fad0 00 05 64 0000 fa"))
    *pieces, last = replace(draft, cut=Cut(NAMES_DESTINATION, c.second, 0x0564)).fragments()
    content = b"".join(piece.data for piece in pieces)
    first = Fragment(NAMES_DESTINATION, c.second, Part.FIRST, content[:16])
    c.inject("markers and 05 64 in a fragment, which ends in 05", first.line)
    piece = replace(first, part=Part.NEXT, data=content[16:20])
    c.inject("64 starts the data, with no escape, and FA ends it", piece.line)

    # Were any of these taken, it would replace the content.
    stray = replace(first, data=b"\x05\x64\xfa\x00").line
    for what, right, wrong in (
        ("05 64 with no escape", b"\xfa\xc7", b"\x64"),
        ("FA with no escape, as in a compact DTA", b"\xfa\xb8\x00", b"\xfa\x00"),
        ("FA C7 where it is not called for", b"\x05\xfa\xc7", b"\x06\xfa\xc7"),
    ):
        c.inject(what, stray.replace(right, wrong), Reason.BAD_ESCAPE)
    c.inject("a message's start drops a fragment", stray[:-1] + link.SOM, Reason.INTERRUPTED)
    c.inject("no fragment starts inside a message", stray + link.EOM, Reason.ABANDONED)
    # Two more milliseconds pass before it starts.
    c.now_ms += 0xFAE0 - 2 - c.session().clock_ms(c.now_ms * NS_PER_MS)
    c.send("FA E0 is no code in a compact DTA", frame=scada.rtu_frame(b"\x11\x07"))

    c.inject("the rest of the content", replace(piece, data=content[20:]).line)
    c.inject("05 64 as the age: the CLS is taken", last.line)
    return c


def _refusals() -> Conversation:
    c = Conversation.pair("suite 1: fragments that are refused", "1", fragments=True).handshake()
    draft = _cls(c)
    one, two, three, last = draft.fragments()
    for what, pieces in (
        ("a fragment is missing", [one, three, last]),
        ("a fragment is repeated", [one, two, two, three, last]),
        ("two fragments are swapped", [one, three, two, last]),
    ):
        _inject(c, f"bad tag: {what}", pieces, Reason.BAD_TAG)
    c.inject("a next fragment with no first", two.line, Reason.NO_FIRST_FRAGMENT)
    whole = replace(one, data=one.data + two.data + three.data)
    for what, data in (
        ("the age is changed", b"\0\1" + last.data[2:]),
        ("that of the whole message", last.data[:2] + draft.sealed().tag),
    ):
        _inject(c, f"bad tag: {what}", [whole, replace(last, data=data)], Reason.BAD_TAG)
    c.inject("the right last fragment, after a wrong one", last.line, Reason.NO_FIRST_FRAGMENT)
    line = replace(draft.sealed(), tag=last.data[2:]).line
    c.inject("bad tag: a whole message with that of its fragments", line, Reason.BAD_TAG)
    for what, wrong, reason in (
        ("to another module", draft.with_header(destination=3), Reason.WRONG_DESTINATION),
        ("from another module", draft.with_header(source=3), Reason.FOREIGN_CONTENT),
    ):
        pieces = replace(wrong, cut=Cut(NAMES_DESTINATION, 2, octets=63)).fragments()
        _inject(c, f"wrong peer: the content is {what}", pieces, reason)
    too_long = split(NAMES_DESTINATION, 2, bytes(533), 63)
    _inject(c, "bad length: 533 octets of content", too_long, Reason.TOO_LONG)

    _inject(c, "a first fragment replaces the content", [one, whole], None)
    for part, length in (
        (Part.FIRST, 0),
        (Part.NEXT, 0),
        (Part.LAST, 11),
        (Part.LAST, 13),
        (Part.TOKEN, 1),
    ):
        line = replace(last, part=part, data=(last.data + b"\0")[:length]).line
        c.inject(f"bad length: {length}, in part {part:02X}", line, Reason.BAD_FRAGMENT_LENGTH)
    for address in (0, 3, 0xFFFF):
        line = replace(one, address=address).line
        c.inject(f"wrong peer: to address {address:04X}", line, Reason.WRONG_DESTINATION)
    line = replace(one, start=NAMES_SOURCE, address=3).line
    c.inject("wrong peer: from address 0003", line, Reason.UNKNOWN_SOURCE)
    c.inject("those changed nothing: the CLS is taken", last.line)
    return c


def _held_up() -> Conversation:
    c = Conversation.pair("suite 1: a last fragment is held up", "1", fragments=True)
    _begin(c)
    _all_but_last(c, "OPN", 1)
    c.send("the last fragment of OPN", "fragment")
    _all_but_last(c, "ACK", 2)
    c.send("the last fragment of ACK, in time", "fragment", 2, late_ms=1450)
    _all_but_last(c, "BEG", 1)
    what = "too slow: the last fragment of BEG, with the delay of ACK"
    c.send(what, "fragment", late_ms=100, reason=Reason.TOO_SLOW)
    _begin(c)
    _all_but_last(c, "OPN", 1)
    c.send("the last fragment of OPN", "fragment")
    _all_but_last(c, "ACK", 2)
    what = "too slow: the last fragment of ACK"
    c.send(what, "fragment", 2, late_ms=1502, reason=Reason.TOO_SLOW)
    return c


def _numbered() -> Conversation:
    name = "suite compact: a numbered timestamp is set back while BEG goes in fragments"
    c = Conversation.shared(name, "compact", fragments=True).handshake()
    _begin(c)
    for kind, sender in (("OPN", 1), ("ACK", 2)):
        _all_but_last(c, kind, sender)
        c.send(f"the last fragment of {kind}", "fragment", sender)
    _all_but_last(c, "BEG", 1)
    c.now_ms += 1000
    c.send("set back by 256 ms", frame=RTU_READ, number=7)
    c.send("the last fragment of BEG", "fragment")
    c.send("so the new session has room for a short form", frame=RTU_READ, number=8)
    return c


def _answers() -> Conversation:
    c = Conversation(
        "fragments draw a whole ERR, and are noise to a module without them",
        module_spec(1, {2: KEY, 3: OTHER_KEY}, "1", fragments=True),
        module_spec(2, {1: KEY}, "3", fragments=True),
        module_spec(3, {1: OTHER_KEY}, "1"),
    )
    _begin(c)
    _all_but_last(c, "OPN", 1)
    what = "another suite: ERR 2 names the tag of the whole OPN"
    c.send(what, "fragment", reason=Reason.WRONG_SUITE)
    c.handshake(1, 3)
    c.inject("noise", Fragment(NAMES_DESTINATION, 3, Part.FIRST, b"\x21").line, to=3)
    return c
