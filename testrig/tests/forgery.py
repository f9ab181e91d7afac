"""What someone on the line who knows the plaintext can make of a compact message."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from sspp_rig import frames

UNIT = 17
# What ssppd fills a spoilt frame with, unless the guard objects.
FILLER = b"\xff\xff"
_TAG_LEN = 8
_DNP3_START = b"\x05\x64"


@dataclass(frozen=True)
class Plant:
    frame: bytes
    """Valid, and never sent by the real master or device."""
    carrier: bytes
    """The frame that the message is made to unpack to."""
    unguarded: bytes
    """What a receiver with no guard would put out, up to the next frame's first two octets."""


def packed(protocol: str, frame: bytes) -> bytes:
    if protocol != "dnp3":
        return frame[:-2]
    return frame[2:8] + b"".join(frame[at : at + 18][:-2] for at in range(10, len(frame), 18))


def forge(message: bytes, plaintext: bytes, wanted: bytes) -> bytes:
    """The message with a payload of `wanted`, which is no longer than its own, and the old tag."""
    body = re.sub(
        rb"\xfa[\xb8\xc7]", lambda m: b"\xfa" if m[0][1] == 0xB8 else b"\x64", message[2:-2]
    )
    start = len(body) - _TAG_LEN - len(plaintext)
    keystream = [a ^ b for a, b in zip(body[start:-_TAG_LEN], plaintext, strict=True)]
    ciphertext = bytes(a ^ b for a, b in zip(keystream[: len(wanted)], wanted, strict=True))
    body = body[:start] + ciphertext + body[-_TAG_LEN:]
    body = re.sub(rb"\xfa(?=[\xa1\x8c\x9d\xb8\xc7\xd0-\xd8])", b"\xfa\xb8", body)
    return message[:2] + body.replace(_DNP3_START, b"\x05\xfa\xc7") + message[-2:]


def _with_crc(build: Callable[[bytes], bytes], crc: bytes) -> bytes:
    """What `build` makes of the two free octets that give it this last CRC. A CRC is affine."""

    def crc_of(first: int, second: int) -> int:
        return int.from_bytes(build(bytes([first, second]))[-2:])

    firsts = {crc_of(first, 0): first for first in range(256)}
    for second in range(256):
        needed = int.from_bytes(crc) ^ crc_of(0, second) ^ crc_of(0, 0)
        if needed in firsts:
            return build(bytes([firsts[needed], second]))
    raise ValueError("the free octets do not reach the last CRC")


def _plants(
    whole: bytes,
    inner: bytes,
    ending_in: Callable[[bytes], bytes],
    carry: Callable[[bytes], bytes],
    next_start: bytes,
) -> dict[str, Plant]:
    """`carry` makes a frame whose last octets before its CRC are the given ones."""

    def carried(frame: bytes, early: bytes) -> Plant:
        carrier = carry(early)
        return Plant(frame, carrier, carrier[:-2] + FILLER + next_start)

    by_spoiling, by_next = ending_in(FILLER), ending_in(next_start)
    return {
        "at the start": Plant(whole, whole, whole),
        "inside": carried(inner, inner),
        "inside, ended by the spoiling": carried(by_spoiling, by_spoiling[:-2]),
        "inside, ended by the next frame": carried(by_next, by_next[:-4]),
    }


def dnp3_request(data: bytes) -> bytes:
    return frames.dnp3(0xC4, 10, 1, data)


def dnp3_controls() -> dict[str, Plant]:
    def set_analog(free: bytes) -> bytes:
        """Direct operate, unacknowledged. The free octets are its point and half of its value."""
        return dnp3_request(bytes.fromhex("c0 c1 06 2902 17 01") + free + FILLER)

    def carry(early: bytes) -> bytes:
        # The receiver puts a CRC after 16 octets, so that must be the planted frame's next two.
        first = _with_crc(lambda free: dnp3_request(free + early[:14]), early[14:16])
        return dnp3_request(first[10:26] + early[16:])

    control = set_analog(b"\x07\x2a")
    return _plants(control, control, lambda crc: _with_crc(set_analog, crc), carry, _DNP3_START)


def modbus_write(values: bytes) -> bytes:
    return frames.modbus(bytes([UNIT, 16, 0, 0, 0, len(values) // 2, len(values)]) + values)


def modbus_reply(values: bytes) -> bytes:
    return frames.modbus(bytes([UNIT, 3, len(values)]) + values)


def _modbus_plants(build: Callable[[bytes], bytes], length: int, inner: bytes) -> dict[str, Plant]:
    """For a genuine frame with `length` octets of registers, and a read as the next."""
    plants = _plants(
        build(b"\xbe\xef" * (length // 2)),
        inner,
        lambda crc: _with_crc(lambda free: build(free + FILLER), crc),
        lambda early: build(early.rjust(length, b"\x01")),
        bytes([UNIT, 3]),
    )
    frame = _with_crc(lambda free: build(free.rjust(length, b"\x01")), FILLER)
    return {**plants, "at the start, ended by the spoiling": Plant(frame, frame, frame)}


def modbus_writes(length: int) -> dict[str, Plant]:
    return _modbus_plants(modbus_write, length, modbus_write(b"\xbe\xef"))


def modbus_replies(length: int) -> dict[str, Plant]:
    """A false exception is the one shorter reply that every master believes."""
    return _modbus_plants(modbus_reply, length, frames.modbus(bytes([UNIT, 0x83, 2])))
