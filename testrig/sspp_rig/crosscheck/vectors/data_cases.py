"""Padding, packing and timestamps."""

from collections.abc import Iterator
from dataclasses import replace

from ...reference import Reason, scada
from ...reference.settings import NS_PER_MS
from ..drafts import with_bit_7
from .conversation import DNP3_READ, RTU_READ, Conversation


def cases() -> Iterator[Conversation]:
    yield _padding()
    yield _dnp3_packing_and_timestamps()
    yield _ascii_packing()


def _rtu_frame_ending(last: bytes) -> bytes:
    frames = (scada.rtu_frame(b"\x11\x06\x00\x01" + value.to_bytes(2)) for value in range(2**16))
    return next(frame for frame in frames if frame.endswith(last))


def _padding() -> Conversation:
    c = Conversation.pair("suite 2: padding", "2", protocol="modbus-rtu").handshake()
    c.send("1 octet, which is no frame", payload=b"\x11", reason=Reason.BAD_FRAME)
    for octets in (15, 16, 17):
        c.send(f"{octets} octets", frame=scada.rtu_frame(b"\x11\x41" + bytes(range(octets - 4))))
    for last in (b"\x80", b"\x00"):
        c.send(f"a payload that ends in {last.hex()}", frame=_rtu_frame_ending(last))
    for what, body in {
        "no 80": RTU_READ + bytes(8),
        "81 in place of 80": RTU_READ + b"\x81" + bytes(7),
        "an octet that is not 0 after the 80": RTU_READ + b"\x80" + bytes(6) + b"\x01",
        "more than 15 zeros": RTU_READ + b"\x80" + bytes(23),
        "not whole blocks": RTU_READ + b"\x80" + bytes(8),
        "no body": b"",
    }.items():
        c.inject(f"bad padding: {what}", replace(c.data(b""), body=body), Reason.BAD_PADDING)
    c.inject("padding and no payload", c.data(b""), Reason.BAD_PAYLOAD_LENGTH)
    return c


def _dnp3_packing_and_timestamps() -> Conversation:
    c = Conversation.pair("compact: DNP3 packing, and the 16-bit stamp", "compact").handshake()
    for octets in (0, 16, 17):
        fields = bytes([5 + octets]) + bytes.fromhex("c40a000100") + bytes(range(octets))
        c.send(f"{octets} octets of user data", frame=scada.dnp3_frame(fields))
    packed = scada.dnp3_fields(DNP3_READ)
    for what, payload in {
        "an octet short": packed[:-1],
        "an octet over": packed + b"\x00",
        "a length below 5": b"\x04" + packed[1:5],
        "the frame was not packed": DNP3_READ,
    }.items():
        c.inject(f"does not unpack: {what}", c.data(payload), Reason.BAD_FRAME)
    epoch_ms = c.session().epoch_ns // NS_PER_MS
    for what, timestamp_ms in {
        "the last stamp in 16 bits, which arrives after they wrap": 0xFFFF,
        "the first after they wrap": 0x10020,
        "low 16 bits of 0, at the second wrap": 0x20000,
    }.items():
        c.now_ms = epoch_ms + timestamp_ms - 2
        c.send(what, frame=DNP3_READ)
    c.inject(
        "late: 45 s old, so the tag is still right", c.data(packed), Reason.LATE, late_ms=45_000
    )
    c.inject(
        "46 s old, so restored with a wrong stamp", c.data(packed), Reason.BAD_TAG, late_ms=46_000
    )
    return c


def _ascii_packing() -> Conversation:
    c = Conversation.pair("compact: Modbus ASCII packing", "compact", protocol="modbus-ascii")
    c.handshake()
    text = scada.ascii_frame(RTU_READ[:-2])
    for rule in ("clear", "set", "even", "odd"):
        c.send(f"bit 7: {rule}", frame=with_bit_7(text, rule))
    c.send("lower case goes as it is", frame=text.lower())
    c.send("mixed parity goes as it is", frame=b"\xba" + text[1:])
    c.inject("a usual frame may also come as it is", c.data(text))
    for what, payload in {
        "an unknown first octet": b"\x34" + RTU_READ[:-2],
        "only two pairs of digits": b"\x30\x11",
        "a wrong LRC": text[:-3] + b"0\r\n",
    }.items():
        c.inject(f"does not unpack: {what}", c.data(payload), Reason.BAD_FRAME)
    return c
