"""What takes the place of a broadcast's tag. See "Proof of the sender"."""

import hmac
from collections.abc import Sequence

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import (
    decode_dss_signature,
    encode_dss_signature,
)
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .header import Header
from .outcomes import Reason, require
from .settings import GroupKind, RandomSource

MAX_SLOTS = 128
SIGNATURE_OCTETS = 64
P256_ORDER = 0xFFFFFFFF_00000000_FFFFFFFF_FFFFFFFF_BCE6FAAD_A7179E84_F3B9CAC2_FC632551

_ECDSA = ec.ECDSA(hashes.SHA256())


def proof_text(group_clock_ms: int, header: Header, body: bytes) -> bytes:
    return b"SSPP1 broadcast" + (group_clock_ms >> 32).to_bytes(4) + header.encode() + body


def split_proof(kind: GroupKind, octets: bytes, tag_octets: int) -> tuple[bytes, bytes]:
    """The body and the proof, in all that follows a header."""
    length = SIGNATURE_OCTETS if kind is GroupKind.SIGNED else octets[-1] * tag_octets + 1
    require(length <= len(octets), Reason.BAD_TAG)
    return octets[:-length], octets[-length:]


# Per-site


def site_tag(site_key: bytes, text: bytes, slots: int, tag_octets: int) -> bytes:
    return hmac.digest(site_key, text + bytes([slots]), "sha256")[:tag_octets]


def per_site_proof(site_keys: Sequence[bytes], text: bytes, tag_octets: int) -> bytes:
    """`site_keys` are in the order of their slots."""
    if not site_keys:
        return bytes(tag_octets) + b"\x01"
    slots = len(site_keys)
    return b"".join(site_tag(key, text, slots, tag_octets) for key in site_keys) + bytes([slots])


def tag_in_slot(proof: bytes, slot: int, tag_octets: int) -> bytes:
    require(slot < proof[-1] <= MAX_SLOTS, Reason.BAD_TAG)
    return proof[slot * tag_octets : (slot + 1) * tag_octets]


# Signed


class Signer:
    algorithm = _ECDSA

    def __init__(self, random: RandomSource) -> None:
        scalar = int.from_bytes(random(32)) % (P256_ORDER - 1) + 1
        self._private_key = ec.derive_private_key(scalar, ec.SECP256R1())
        point = self._private_key.public_key()
        self.public_key = point.public_bytes(Encoding.X962, PublicFormat.CompressedPoint)

    def sign(self, text: bytes) -> bytes:
        """The library draws the nonce, so no `RandomSource` makes a signature repeat."""
        r, s = decode_dss_signature(self._private_key.sign(text, self.algorithm))
        return r.to_bytes(32) + s.to_bytes(32)


def _point(public_key: bytes) -> ec.EllipticCurvePublicKey:
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), public_key)


def is_on_curve(public_key: bytes) -> bool:
    try:
        _point(public_key)
    except ValueError:
        return False
    return True


def signature_is_right(public_key: bytes, text: bytes, proof: bytes) -> bool:
    signature = encode_dss_signature(int.from_bytes(proof[:32]), int.from_bytes(proof[32:]))
    try:
        _point(public_key).verify(signature, text, _ECDSA)
    except InvalidSignature:
        return False
    return True
