"""The fields, tags and keys of "Management", and of "Enrolling and revoking".

`Module` uses none of this, and drops REQ and RSP as unknown. `Server` takes some requests.
"""

import hmac
import struct

from .header import Header
from .keys import hkdf, noise_split

REQ, RSP = 0x29, 0x2A
PING, STATUS, PROPOSE, COMMIT, ENROL, REVOKE, INVENTORY, CHANGE = (
    bytes([code]) for code in range(1, 9)
)
STILL_STORING, REFUSED, UNKNOWN_REQUEST = b"\x80", b"\x81", b"\x82"
OUT_OF_STEP = REFUSED + b"\x04"

REQUEST_PREFIX = struct.Struct(">B4sI")  # session id, mark and timestamp
STATUS_RESPONSE = struct.Struct(">c3sB9I")  # without the octet that tells of a standby
INVENTORY_RESPONSE = struct.Struct(">c3s7s8s")  # without its list of settings

_HEADER = struct.Struct(">BHHB14s")


def is_management(content: bytes) -> bool:
    return len(content) >= _HEADER.size and content[0] in (REQ, RSP)


def split_management(content: bytes) -> tuple[Header, bytes]:
    """The header of a REQ or RSP, and its ciphertext."""
    return Header(*_HEADER.unpack_from(content)), content[_HEADER.size :]


def fingerprint(key: bytes) -> bytes:
    return hmac.digest(key, b"SSPP1 fingerprint", "sha256")[:8]


def rotated_key(
    key: bytes, addresses: tuple[int, int], shares: tuple[bytes, bytes], shared_secret: bytes
) -> bytes:
    """`K'`. Each pair is the client's and then the server's."""
    label = b"SSPP1 rotation"
    psk = hmac.digest(key, label + struct.pack(">HH", *addresses), "sha256")
    return hkdf(b"".join(shares), noise_split(psk, *shares, shared_secret), label, 32)


def enrolled_key(
    addresses: tuple[int, int], shares: tuple[bytes, bytes], shared_secret: bytes
) -> bytes:
    """Each pair is the new master's and then the site's, on that side."""
    return rotated_key(bytes(32), addresses, shares, shared_secret)


def enrolment_tag(key: bytes, *shares: bytes) -> bytes:
    """Of `M` for the request, and of `M` and `S` for the response."""
    return hmac.digest(key, b"SSPP1 enrolment" + b"".join(shares), "sha256")[:16]
