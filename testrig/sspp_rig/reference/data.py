"""Seals and opens a DTA. See "Data messages" and the end of "Restoring the header"."""

import hashlib
import hmac

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from . import compact, delta, link
from .compact import Form
from .delta import Body
from .header import Header
from .keys import Keys
from .message import Message
from .outcomes import Reason, require
from .settings import BROADCAST_ADDRESS, TAG_OCTETS, Settings, Suite, is_compact

MAX_PAYLOAD_OCTETS = 4096
BLOCK_OCTETS = 16


def counter(header: Header, block_index: int) -> bytes:
    fields = (header.queue_ms or 0).to_bytes(2) + bytes([header.number or 0]) + header.sequence
    return bytes(7) + fields + block_index.to_bytes(2)


def whiten(keys: Keys, header: Header, octets: bytes) -> bytes:
    """Xor each block with its `W(i)`. No body is long enough for `i` to overflow."""
    cipher = Cipher(algorithms.AES(keys.counter_key), modes.CTR(counter(header, 0)))
    return cipher.encryptor().update(octets)


def pad(payload: bytes) -> bytes:
    return payload + b"\x80" + bytes(-(len(payload) + 1) % BLOCK_OCTETS)


def unpad(padded: bytes) -> bytes:
    payload = padded.rstrip(b"\x00")[:-1]
    require(pad(payload) == padded, Reason.BAD_PADDING)
    return payload


def pe_encrypt(keys: Keys, header: Header, padded: bytes) -> bytes:
    encryptor = Cipher(algorithms.AES(keys.block_key), modes.ECB()).encryptor()
    return whiten(keys, header, encryptor.update(whiten(keys, header, padded)))


def pe_decrypt(keys: Keys, header: Header, body: bytes) -> bytes:
    require(len(body) % BLOCK_OCTETS == 0, Reason.BAD_PADDING)
    decryptor = Cipher(algorithms.AES(keys.block_key), modes.ECB()).decryptor()
    return whiten(keys, header, decryptor.update(whiten(keys, header, body)))


def encrypt_payload(suite: Suite, keys: Keys, header: Header, payload: bytes) -> bytes:
    if suite is Suite.PE:
        return pe_encrypt(keys, header, pad(payload))
    return payload if suite in (Suite.CLEAR, Suite.UNKEYED) else whiten(keys, header, payload)


def decrypt_body(suite: Suite, keys: Keys, header: Header, body: bytes) -> bytes:
    if suite is Suite.PE:
        return unpad(pe_decrypt(keys, header, body))
    return body if suite in (Suite.CLEAR, Suite.UNKEYED) else whiten(keys, header, body)


def data_tag(suite: Suite, keys: Keys, content: bytes, compact_tag_octets: int = 8) -> bytes:
    """`content` starts with the whole header, even when a short form is sent."""
    if is_compact(suite):
        return hmac.digest(keys.mac_key, content, "sha256")[:compact_tag_octets]
    if suite is Suite.UNKEYED:
        return hashlib.sha1(content).digest()[:TAG_OCTETS]
    return hmac.digest(keys.mac_key, content, "sha1")[:TAG_OCTETS]


def seal_data(
    settings: Settings, keys: Keys, header: Header, payload: bytes | Body, form: Form | None = None
) -> Message:
    """With a right tag, whatever the header says. A compact suite defaults to the long form."""
    if settings.delta and isinstance(payload, bytes) and header.destination != BROADCAST_ADDRESS:
        payload = delta.plain(payload, from_master=settings.is_master_of(header.destination))
    clear, covered = (
        (payload.octets, payload.covered) if isinstance(payload, Body) else (payload, b"")
    )
    body = encrypt_payload(settings.suite, keys, header, clear)
    content = header.encode() + body + covered
    tag = data_tag(settings.suite, keys, content, settings.compact_tag_octets)
    return Message(header, body, tag, (form or Form.LONG) if settings.compact else None)


def frame_with_proof(suite: Suite, header: Header, body: bytes, proof: bytes) -> bytes:
    """A broadcast as it goes on the line. The end of the proof is framed as a tag would be."""
    octets = header.encode() + body + proof
    if is_compact(suite):
        return compact.frame(Form.LONG, octets)
    return link.frame(octets[:-TAG_OCTETS], octets[-TAG_OCTETS:])
