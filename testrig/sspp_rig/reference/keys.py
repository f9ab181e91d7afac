"""Key derivation. See "Session keys", "Broadcast" and "Key agreement"."""

import hmac
from dataclasses import dataclass, field

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .outcomes import Reason, RefusalError
from .settings import BROADCAST_ADDRESS, is_compact

NOISE_NAME = b"Noise_NNpsk0_25519_AESGCM_SHA256"


@dataclass(frozen=True, repr=False)
class Keys:
    """The keys of one direction. The compact suites do not use `block_key`."""

    counter_key: bytes
    block_key: bytes
    mac_key: bytes


def hkdf(salt: bytes, key_material: bytes, info: bytes, length: int) -> bytes:
    return HKDF(hashes.SHA256(), length, salt, info).derive(key_material)


def _keys(suite: int, salt: bytes, key_material: bytes, source: int, destination: int) -> Keys:
    info = b"SSPP1 session" + source.to_bytes(2) + destination.to_bytes(2)
    keys = hkdf(salt, key_material, info, 64 if is_compact(suite) else 52)
    return Keys(keys[:16], keys[16:32], keys[32:])


@dataclass(frozen=True)
class Transcript:
    """All that a session's keys come from. `split` is `k1 || k2`, in the compact suites only."""

    opn_nonce: bytes
    ack_nonce: bytes
    opn_body: bytes = field(repr=False)
    ack_body: bytes = field(repr=False)
    split: bytes = field(default=b"", repr=False)


def session_keys(suite: int, transcript: Transcript, source: int, destination: int) -> Keys:
    salt = transcript.opn_nonce + transcript.ack_nonce
    key_material = transcript.split + transcript.opn_body + transcript.ack_body
    return _keys(suite, salt, key_material, source, destination)


def broadcast_keys(suite: int, secret: bytes, group_clock_ms: int, source: int) -> Keys:
    return _keys(suite, (group_clock_ms >> 32).to_bytes(4), secret, source, BROADCAST_ADDRESS)


def public_share(private_key: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(private_key).public_key().public_bytes_raw()


def x25519(private_key: bytes, peer_share: bytes) -> bytes:
    own = X25519PrivateKey.from_private_bytes(private_key)
    try:
        return own.exchange(X25519PublicKey.from_public_bytes(peer_share))
    except ValueError:  # how the library reports a result of all zeros
        raise RefusalError(Reason.WEAK_SHARE) from None


def pre_shared_key(long_term_key: bytes, opener: int, answerer: int) -> bytes:
    label = b"SSPP1 ephemeral" + opener.to_bytes(2) + answerer.to_bytes(2)
    return hmac.digest(long_term_key, label, "sha256")


def noise_split(psk: bytes, opn_share: bytes, ack_share: bytes, shared_secret: bytes) -> bytes:
    """`k1 || k2`."""
    chaining_key = NOISE_NAME
    for key_material in (psk, opn_share, ack_share, shared_secret):
        chaining_key = hkdf(chaining_key, key_material, b"", 32)
    return hkdf(chaining_key, b"", b"", 64)


def group_mask(opn_nonce: bytes, ack_nonce: bytes, split: bytes) -> bytes:
    """What a group's secret is xored with: zeros, except in the compact suites."""
    return hkdf(opn_nonce + ack_nonce, split, b"SSPP1 group", 16) if split else bytes(16)
