"""The frames of IEC 60870-5-101. See "Accepting a DTA" and "Packing"."""

from .settings import PayloadProtocol

SINGLE_CHARACTERS = (b"\xe5", b"\xa2")
FIXED, VARIABLE = b"\x10", b"\x68"
MAX_COVERED_OCTETS = 255
_END = b"\x16"
_PRIMARY = 0x40
_SEND_NO_REPLY = 4


def packed(frame: bytes) -> bytes:
    """A good frame's first octet, and all that its sum covers."""
    return frame[:1] + frame[4 if frame.startswith(VARIABLE) else 1 : -2]


def unpacked(payload: bytes) -> bytes:
    """The frame for what `packed` gives. Only `is_frame` says whether it is a good one."""
    start, covered = payload[:1], payload[1:]
    if start == VARIABLE:
        start += bytes([len(covered) % 256] * 2) + VARIABLE
    return start + covered + bytes([sum(covered) % 256]) + _END if covered else payload


def frame_octets(protocol: PayloadProtocol, head: bytes) -> int:
    """The length of a frame that starts so, or the least that is needed to tell."""
    if head.startswith(VARIABLE):
        return 6 + int.from_bytes(head[1:2])
    return 4 + protocol.link_address_octets if head.startswith(FIXED) else 1


def is_frame(protocol: PayloadProtocol, octets: bytes) -> bool:
    if not octets.startswith((FIXED, VARIABLE)):
        return octets in SINGLE_CHARACTERS
    payload = packed(octets)
    has_fields = len(payload) >= 2 + protocol.link_address_octets
    is_whole = len(octets) == frame_octets(protocol, octets)
    return has_fields and is_whole and unpacked(payload) == octets


def is_broadcast(protocol: PayloadProtocol, frame: bytes) -> bool:
    address = packed(frame)[2 : 2 + protocol.link_address_octets]
    return address in (b"\xff", b"\xff\xff")


def _control(frame: bytes) -> int:
    return int.from_bytes(packed(frame)[1:2])


def is_answer(frame: bytes) -> bool:
    return not _control(frame) & _PRIMARY


def is_request(frame: bytes) -> bool:
    return not is_answer(frame) and _control(frame) & 0x0F != _SEND_NO_REPLY
