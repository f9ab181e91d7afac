"""Malformed messages with a right tag, as a faulty peer that holds the keys could send."""

from dataclasses import replace

from ...bits import flipped
from ...reference import PayloadProtocol, Suite, bodies, iec101, stream
from ...reference.compact import Form
from ...reference.data import BLOCK_OCTETS, MAX_PAYLOAD_OCTETS
from ...reference.delta import NAME_OCTETS
from ...reference.header import MAX_QUEUE_MS, MessageType
from .damage import ANY, CONTROL, DATA, damage
from .genuine import Message, random_keys
from .world import World

_P = 2**255 - 19
_ORDER_8 = (
    0xB8495F16056286FDB1329CEB8D09DA6AC49FF1FAE35616AEB8413B7C7AEBE0,
    0x57119FD0DD4E22D8868E1C58C45C44045BEF839C55B1D0B1248C50A3BC959C5F,
)
_LOW_ORDER_POINTS = (0, 1, _P - 1, _P, _P + 1, *_ORDER_8)
_LIFETIME_AT = {"OPN": 10, "ACK": 19}
_SHARE_AT = {"OPN": 14, "ACK": 23}


def _set_body(message: Message, body: bytes) -> None:
    message.draft = replace(message.draft, body=body)


def _overwrite(message: Message, at: int, octets: bytes) -> None:
    body = message.draft.body
    _set_body(message, body[:at] + octets + body[at + len(octets) :])


def _other_address(world: World, right: int) -> int:
    addresses = (0, 7, 0xFFFF, world.settings.address, *world.module.peers)
    return world.rng.choice([address for address in addresses if address != right])


# Header and framing


@damage(ANY)
def wrong_destination(world: World, message: Message) -> None:
    address = _other_address(world, message.draft.header.destination)
    message.draft = message.draft.with_header(destination=address)


@damage(ANY)
def wrong_source(world: World, message: Message) -> None:
    address = _other_address(world, message.draft.header.source)
    message.draft = message.draft.with_header(source=address)


@damage(ANY)
def wrong_session(world: World, message: Message) -> None:
    right = message.draft.header.session_id
    session_id = world.rng.choice((0 if right else 1, right ^ 1, right ^ 2, right ^ 0xFA))
    message.draft = message.draft.with_header(session_id=session_id)


@damage(ANY)
def wrong_version_or_alert(world: World, message: Message) -> None:
    type_octet = message.draft.header.type_octet ^ world.rng.randint(1, 15) << 4
    message.draft = message.draft.with_header(type_octet=type_octet)


@damage(ANY)
def other_message_code(world: World, message: Message) -> None:
    type_octet = message.draft.header.type_octet ^ world.rng.randint(1, 15)
    message.draft = message.draft.with_header(type_octet=type_octet)


@damage(DATA)
def other_numbering(world: World, message: Message) -> None:
    number = world.rng.randrange(256) if message.draft.header.number is None else None
    type_octet = MessageType.DTA if number is None else MessageType.NUMBERED_DTA
    message.draft = message.draft.with_header(type_octet=type_octet, number=number, queue_ms=None)


@damage(DATA, weight=2)
def odd_queue_time(world: World, message: Message) -> None:
    """With a number, even where it must be ignored."""
    draft = message.draft.with_queue_time(world.rng.choice((0, 0, 1, 0x100, MAX_QUEUE_MS)))
    message.draft = draft.with_header(number=world.rng.choice((0, world.rng.randrange(256))))


@damage(ANY)
def wrong_key(world: World, message: Message) -> None:
    key = random_keys(world) if message.kind in DATA else world.rng.randbytes(32)
    message.draft = replace(message.draft, key=key)


@damage(ANY)
def wrong_tag_length(world: World, message: Message) -> None:
    right = world.settings.data_tag_octets if message.kind in DATA else 10
    tag_octets = world.rng.choice((0, 1, right - 1, right + 1, right + 8))
    message.draft = replace(message.draft, tag_octets=tag_octets)


@damage(ANY, weight=1.5)
def other_framing(world: World, message: Message) -> None:
    form = world.rng.choice([form for form in (None, *Form) if form != message.draft.form])
    message.draft = replace(message.draft, form=form)


# Payloads


@damage(DATA, lambda settings: settings.suite is Suite.PE, weight=4)
def bad_padding(world: World, message: Message) -> None:
    body = message.draft.body
    payload = body.rstrip(b"\x00")[:-1]
    zeros = bytes(len(body) - len(payload) - 1)
    choices = (
        payload + world.rng.choice((b"\x00", b"\x81", b"\x01")) + zeros,
        body[:-1] + b"\x01",
        body + bytes(BLOCK_OCTETS),
        body[: -world.rng.randint(1, BLOCK_OCTETS)],
        body + b"\x80",
        bytes(BLOCK_OCTETS),
        b"",
    )
    _set_body(message, world.rng.choice(choices))


@damage(DATA)
def tiny_payload(world: World, message: Message) -> None:
    message.draft = message.draft.with_payload(world.octets(world.rng.choice((0, 0, 1, 2, 3))))


@damage(DATA, weight=0.1)
def huge_payload(world: World, message: Message) -> None:
    """Around the limits on a payload and on content."""
    excess = world.rng.choice((-1, 0, 1, 18, world.rng.randrange(30)))
    message.draft = message.draft.with_payload(world.rng.randbytes(MAX_PAYLOAD_OCTETS + excess))


@damage(DATA, weight=4)
def payload_that_may_not_unpack(world: World, message: Message) -> None:
    rng = world.rng
    frame = rng.choice(world.broadcast_frames if message.kind == "broadcast" else world.frames)
    payload = world.payloads[frame]
    at = rng.choice((0, len(payload) - 1, rng.randrange(len(payload))))
    choices = (
        flipped(payload, at, rng.randrange(8)),
        payload[:at] + payload[at + 1 :],
        payload[:at],
        payload + world.octets(rng.randint(1, 2)),
        payload + payload,
        bytes([rng.randrange(6)]) + payload[1 : rng.randint(1, 6)],
        frame[:-2] if payload == frame else frame,
    )
    message.draft = message.draft.with_payload(rng.choice(choices))


@damage(DATA, lambda settings: settings.protocol.is_iec101, weight=4)
def odd_iec101_frame(world: World, message: Message) -> None:
    """Its sum is right, but perhaps not its first octet or its length."""
    start = world.rng.choice((iec101.FIXED, iec101.VARIABLE) * 2 + iec101.SINGLE_CHARACTERS)
    payload = start + world.octets(world.rng.choice((0, 1, 2, 3, 4, 255, 256, 258)))
    payload = payload if world.settings.compact else iec101.unpacked(payload)
    message.draft = message.draft.with_payload(payload)


@damage(DATA, lambda settings: settings.protocol is PayloadProtocol.TRANSPARENT, weight=3)
def odd_stream_length(world: World, message: Message) -> None:
    octets = world.rng.choice((0, 1, stream.MAX_OCTETS, stream.MAX_OCTETS + 1))
    message.draft = message.draft.with_payload(world.octets(1 + octets))


@damage(("broadcast",))
def broadcast_to_one_device(world: World, message: Message) -> None:
    message.draft = message.draft.with_payload(world.payloads[world.rng.choice(world.frames)])


# References and differences

_TO_ONE_PEER = ("DTA", "numbered DTA")
_AFTER_PAYLOAD_OCTETS = NAME_OCTETS + 3


@damage(_TO_ONE_PEER, lambda settings: settings.delta, weight=3)
def tag_that_covers_something_else(world: World, message: Message) -> None:
    covered = message.draft.covered
    choices = (
        b"",
        covered[-_AFTER_PAYLOAD_OCTETS:],
        flipped(covered, -world.rng.randint(1, _AFTER_PAYLOAD_OCTETS + 1)),
    )
    message.draft = replace(message.draft, covered=world.rng.choice(choices))


@damage(_TO_ONE_PEER, lambda settings: settings.delta, weight=5)
def body_that_may_not_be_rebuilt(world: World, message: Message) -> None:
    """Its tag is right for a receiver that overlooks the change."""
    rng, body = world.rng, message.draft.body
    choices = (
        body[:-1],
        body + b"\x00",
        flipped(body, rng.randrange(min(4, len(body))), rng.randrange(8)),
    )
    body = rng.choice(choices)
    covered = message.draft.covered[:-2] + len(body).to_bytes(2)
    message.draft = replace(message.draft, body=body, covered=covered)


# Control bodies


@damage(CONTROL, weight=3)
def short_body(world: World, message: Message) -> None:
    body = message.draft.body
    _set_body(message, body[: -world.rng.choice((1, 2, 3, 4, world.rng.randint(1, len(body))))])


@damage(CONTROL, weight=2)
def extended_body(world: World, message: Message) -> None:
    body = message.draft.body
    octets = world.rng.choice((len(body) + 1, len(body) + 9, 511, 512, 513))
    _set_body(message, body + world.octets(octets - len(body)))


@damage(CONTROL, weight=4)
def odd_extensions(world: World, message: Message) -> None:
    rng, extensions = world.rng, b""
    # Only one module on a line makes a group, so none is given to that one.
    types = (0, 1, 1, 3, 255) if world.settings.group_sender else (0, 1, 1, 2, 2, 3, 255)
    for _ in range(rng.randint(1, 3)):
        value = world.octets(rng.choice((0, 1, 1, 2, 22, 23, 23, 24)))
        extensions += bodies.extension(rng.choice(types), value)
    _set_body(message, message.draft.body + extensions[: rng.choice((None, None, -1, 1))])


@damage(("OPN", "ACK"), weight=3)
def odd_lifetime(world: World, message: Message) -> None:
    lifetime_s = world.rng.choice((0, 9, 9, 10, 11, 86_401, 2**32 - 1))
    _overwrite(message, _LIFETIME_AT[message.kind], lifetime_s.to_bytes(4))


@damage(("OPN",), weight=5)
def other_settings(world: World, message: Message) -> None:
    for _ in range(world.rng.randint(1, 2)):
        _overwrite(message, world.rng.randrange(5), bytes(world.rng.choices(b"\0\1\2\3\7\n\x80")))
    if world.chance(0.2):  # which is judged first
        _overwrite(message, _LIFETIME_AT["OPN"], bytes(4))


@damage(("OPN",))
def other_protocol(world: World, message: Message) -> None:
    others = [code for code in range(max(PayloadProtocol) + 2) if code != world.settings.protocol]
    _overwrite(message, 4, bytes([world.rng.choice(others)]))


@damage(("OPN", "ACK"), lambda settings: settings.compact, weight=3)
def low_order_share(world: World, message: Message) -> None:
    point = world.rng.choice(_LOW_ORDER_POINTS) | world.rng.getrandbits(1) << 255
    _overwrite(message, _SHARE_AT[message.kind], point.to_bytes(32, "little"))


@damage(("ACK",))
def session_id_0(world: World, message: Message) -> None:
    _overwrite(message, 18, b"\x00")


@damage(("ERR",), weight=2)
def unknown_error_code(world: World, message: Message) -> None:
    _overwrite(message, 0, bytes([world.rng.choice((0, 4, 0x81, 255))]))


@damage(("ACK", "BEG", "CLS", "ERR"), weight=2)
def wrong_name(world: World, message: Message) -> None:
    """One bit of the nonces, or of the cause, that say what it is about."""
    first, end = {"ACK": (0, 14), "ERR": (2, 12)}.get(message.kind, (0, 28))
    at = world.rng.randrange(first, end)
    _set_body(message, flipped(message.draft.body, at, world.rng.randrange(8)))
