"""Escapes in each section and at each boundary. Payloads are searched for to give the tags."""

from collections.abc import Callable, Iterator
from itertools import count

from ...reference import Reason, compact, data, link, scada
from ...reference.keys import Keys
from ...reference.settings import NS_PER_MS
from ..drafts import Draft
from .conversation import RTU_READ, Conversation

Wanted = Callable[[bytes, bytes], bool]  # of a body as it is sent, and its tag

_START_DELAY_MS = 2
_COMPACT_CODES = bytes.fromhex("a1 8c 9d b8 c7 d0 d1 d2 d3 d4 d5 d6 d7 d8")
_TAGS: dict[str, Wanted] = {
    "FA as the tag's first octet": lambda _, tag: tag[0] == 0xFA,
    "FA as the tag's last octet": lambda _, tag: tag[-1] == 0xFA,
    "05 64 in the tag": lambda _, tag: b"\x05\x64" in tag,
    "FA 8C in the tag": lambda _, tag: b"\xfa\x8c" in tag,
}


def cases() -> Iterator[Conversation]:
    yield _link_escapes()
    yield _compact_escapes()


def _wait_for_timestamp(c: Conversation, low_octets: bytes) -> None:
    timestamp_ms = c.session().clock_ms(c.now_ms * NS_PER_MS) + _START_DELAY_MS
    c.now_ms += (int.from_bytes(low_octets) - timestamp_ms) % 256 ** len(low_octets)


def _search(c: Conversation, payload_for: Callable[[bytes], bytes], wanted: Wanted) -> bytes:
    draft = c.data(b"", _START_DELAY_MS)
    payloads = (payload_for(value.to_bytes(3)) for value in count())
    sealed = ((payload, draft.with_payload(payload).sealed()) for payload in payloads)
    return next(payload for payload, message in sealed if wanted(message.body, message.tag))


def _link_escapes() -> Conversation:
    name = "suite 3: escapes, between addresses 0564 and FA05"
    c = Conversation.pair(name, "3", (0x0564, 0xFA05), protocol="modbus-rtu").handshake()
    _wait_for_timestamp(c, b"\x05\x64")
    c.send("05 64 in the stamp", frame=RTU_READ)
    _wait_for_timestamp(c, b"\xfa")
    c.send("FA ends the header, and A1 starts the body", frame=scada.rtu_frame(b"\xa1\x07"))
    _wait_for_timestamp(c, b"\x05")
    c.send("05 ends the header, and 64 starts the body", frame=scada.rtu_frame(b"\x64\x07"))
    markers = bytes.fromhex("1141 faa1 fa92 fa8c fab8 fac7 fafa 0564 050564 056464 05fa64")
    c.send("markers, escapes and 05 64 in the body", frame=scada.rtu_frame(markers))
    boundaries: dict[str, Wanted] = {
        "FA ends the body": lambda body, _: body[-1] == 0xFA,
        "05 ends the body and 64 starts the tag: no escape": (
            lambda body, tag: body[-1:] + tag[:1] == b"\x05\x64"
        ),
    }
    for what, wanted in (boundaries | _TAGS).items():
        frame = _search(c, lambda octets: scada.rtu_frame(b"\x11\x41" + octets), wanted)
        c.send(what, frame=frame)

    def spoilt(frame: bytes, old: bytes, new: bytes) -> bytes:
        head, _, tail = c.data(scada.rtu_frame(frame)).line().rpartition(frame[:1] + old)
        return head + frame[:1] + new + tail

    for what, message, old, new in (
        ("a needless escape: FA C7 with no 05 before it", b"\x11\x64", b"\x64", b"\xfa\xc7"),
        ("an unescaped 05 64", b"\x11\x05\x64", b"\x05\xfa\xc7", b"\x05\x64"),
        ("an unescaped FA", b"\x11\xfa\x00", b"\xfa\xb8", b"\xfa"),
        ("a second ESC SOT", b"\x11\x07", b"\x07", b"\x07" + link.SOT),
    ):
        c.inject(what, spoilt(message, old, new), Reason.BAD_ESCAPE)
    c.inject(
        "noise and an unfinished message come first",
        b"\x00\xfa\x8c\xfa\xa1\x23\xfa" + c.data(RTU_READ).line(),
    )
    return c


def _giving(draft: Draft, ciphertext: bytes) -> bytes:
    """The payload that encrypts to this. In Modbus RTU any 2 octets or more unpack."""
    assert isinstance(draft.key, Keys)
    return data.whiten(draft.key, draft.header, ciphertext)


def _compact_escapes() -> Conversation:
    c = Conversation.pair("compact: escapes", "compact", protocol="modbus-rtu").handshake()

    def send(what: str, ciphertext: bytes, wanted: Wanted | None = None) -> None:
        draft = c.data(b"", _START_DELAY_MS)
        payload = _giving(draft, ciphertext)
        if wanted is not None:
            payload = _search(c, lambda octets: _giving(draft, octets + ciphertext), wanted)
        c.send(what, frame=scada.rtu_frame(payload))

    _wait_for_timestamp(c, b"\x05\x64")
    send("05 64 as the stamp", b"\x00\x00")
    _wait_for_timestamp(c, b"\x05")
    send("05 ends the fields, and 64 starts the ciphertext", b"\x64\x00")
    _wait_for_timestamp(c, b"\xfa")
    send("FA ends the fields, and a code starts the ciphertext", b"\xd0\x00")
    send("FA before each code", b"".join(bytes([0xFA, code]) for code in _COMPACT_CODES))
    send("FA before what is no code", bytes.fromhex("fa92 facf fad9 fa00 fa64"))
    send("FA FA before a code, and FA before 05 64", bytes.fromhex("fafa8c fa0564 05fac7"))
    send("FA ends the ciphertext, and a code starts the tag", b"\xfa", lambda _, t: t[0] == 0x8C)
    send("FA ends the ciphertext, and no code starts the tag", b"\xfa", lambda _, t: t[0] == 0x92)
    send("05 ends the ciphertext, and 64 starts the tag", b"\x05", lambda _, t: t[0] == 0x64)
    for what, wanted in _TAGS.items():
        send(what, b"", wanted)

    for what, ciphertext, sent in (
        ("a needless escape: FA B8 with no code after it", "11fa00", "11fab800"),
        ("a needless escape: FA C7 with no 05 before it", "116400", "11fac700"),
        ("an unescaped 05 64", "110564", "110564"),
    ):
        draft, octets = c.data(b""), bytes.fromhex(ciphertext)
        line = draft.with_payload(_giving(draft, octets)).line()
        c.inject(what, line.replace(compact.escape(octets), bytes.fromhex(sent)), Reason.BAD_ESCAPE)
    c.now_ms -= _START_DELAY_MS
    payload = _search(c, bytes, _TAGS["FA as the tag's last octet"])
    c.now_ms += _START_DELAY_MS
    line = c.data(payload).line()[:-2] + b"\xb8" + link.EOM
    c.inject("a needless escape: FA B8 as the tag's last octet", line, Reason.BAD_ESCAPE)
    c.inject(
        "an unfinished control message comes first",
        b"\xfa\xa1\x21\x00" + c.data(RTU_READ[:-2]).line(),
    )
    return c
