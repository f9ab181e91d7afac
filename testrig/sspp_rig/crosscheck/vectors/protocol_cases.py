"""IEC 101 and transparent mode."""

from collections.abc import Iterator

from ...bits import flipped
from ...reference import Reason, iec101, stream
from ...reference.header import MessageType
from ..drafts import Draft
from ..spec import module_spec
from .conversation import KEY, Conversation

# Written out, so that they do not rest on the reference's sums.
_POLL = "10 5b 0b 66 16"
_INTERROGATION = "68 09 09 68 73 0b 64 01 06 0b 00 00 14 08 16"


def cases() -> Iterator[Conversation]:
    for suite in ("1", "compact"):
        yield _iec101(suite)
        yield _transparent(suite)
    yield _iec101_broadcast()
    yield _other_protocol()


def _numbered(c: Conversation, payload: bytes, number: int) -> Draft:
    draft = c.data(payload, long_form=True)
    return draft.with_header(type_octet=MessageType.NUMBERED_DTA, number=number)


def _iec101(suite: str) -> Conversation:
    name = f"suite {suite}: IEC 101 with 1-octet link addresses"
    c = Conversation.pair(name, suite, protocol="iec101", numbered=True).handshake()
    c.now_ms += 300
    poll, command = bytes.fromhex(_POLL), bytes.fromhex(_INTERROGATION)
    fields = iec101.packed(poll)[1:]
    c.send("a frame of fixed length", frame=poll, number=1)
    for character in iec101.SINGLE_CHARACTERS:
        c.send("a single character", "DTA", 2, frame=character, number=1)
    c.send("a frame of variable length", frame=command, number=2)
    c.send("the shortest of them", frame=iec101.unpacked(iec101.VARIABLE + fields), number=3)
    c.send(
        "a frame that takes no answer has number 0",
        frame=iec101.unpacked(iec101.FIXED + b"\x44\x0b"),
        number=0,
    )
    longest = iec101.VARIABLE + fields.ljust(iec101.MAX_COVERED_OCTETS, b"\x16")
    c.send(
        "the longest, and the other end has its own count",
        "DTA",
        2,
        frame=iec101.unpacked(longest),
        number=1,
    )

    packed = {
        "another single character": b"\xe6",
        "an octet after a single character": b"\xe5\xe5",
        "a fixed frame is an octet short": iec101.FIXED + fields[:-1],
        "a fixed frame is an octet over": iec101.FIXED + fields + b"\x00",
        "a variable frame is too short for its fields": iec101.VARIABLE + fields[:-1],
        "a variable frame has 256 octets under its sum": longest + b"\x00",
    }
    if suite == "compact":
        payloads = packed | {"the frame was not packed": poll}
    else:
        payloads = {what: iec101.unpacked(payload) for what, payload in packed.items()} | {
            "a wrong sum": flipped(command, -2),
            "a wrong last octet": flipped(poll, -1),
            "the two lengths differ": flipped(command, 2),
            "a wrong second start": flipped(command, 3),
            "two frames": poll * 2,
        }
    for what, payload in payloads.items():
        c.inject(f"no frame: {what}", _numbered(c, payload, 4), Reason.BAD_FRAME)
    return c


def _iec101_broadcast() -> Conversation:
    name = "suite compact: IEC 101 broadcasts, with 1-octet link addresses"
    c = Conversation.shared(name, "compact", 1, protocol="iec101").handshake()
    for what, payload, reason in (
        ("a variable frame", iec101.VARIABLE + b"\x44\xff\x67", None),
        ("a fixed frame", iec101.FIXED + b"\x44\xff", None),
        ("for one device", iec101.VARIABLE + b"\x44\xfe\xff", Reason.NOT_A_BROADCAST),
        ("a single character has no address", b"\xe5", Reason.NOT_A_BROADCAST),
    ):
        c.send(what, "broadcast", frame=iec101.unpacked(payload), reason=reason)
    return c


def _transparent(suite: str) -> Conversation:
    name = f"suite {suite}: transparent mode"
    c = Conversation.pair(name, suite, protocol="transparent", numbered=True).handshake()
    c.now_ms += 300
    c.send("the first since the start has number 0, and one octet", frame=b"\x00", number=0)
    c.send("the other direction has its own count", "DTA", 2, frame=b"OK\r\n", number=0)
    c.now_ms += 300
    c.send("1024 octets, passed on though one is missing", frame=bytes(range(256)) * 4, number=2)
    for number, (what, payload, reason) in enumerate(
        (
            ("after a pause of 20 ms", b"\x05AT\r", None),
            ("the longest pause", b"\xff\xff", None),
            ("a pause alone", b"\x05", Reason.BAD_FRAME),
            ("1025 octets", stream.payload_of(bytes(stream.MAX_OCTETS + 1)), Reason.BAD_FRAME),
        ),
        start=3,
    ):
        c.inject(what, _numbered(c, payload, number), reason)
    return c


def _other_protocol() -> Conversation:
    c = Conversation(
        "transparent mode draws ERR 3 from IEC 101",
        module_spec(1, {2: KEY}, "1", protocol="transparent"),
        module_spec(2, {1: KEY}, "1", protocol="iec101"),
    )
    c.send("asks for what the peer does not have", "OPN", reason=Reason.WRONG_PROTOCOL)
    return c
