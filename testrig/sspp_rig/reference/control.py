"""Seals and opens OPN, ACK, BEG, CLS and ERR. See "Control messages"."""

import hmac

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from .header import Header
from .message import Message
from .settings import TAG_OCTETS


def control_keys(long_term_key: bytes, header: Header) -> bytes:
    return hmac.digest(long_term_key, b"SSPP1 static" + header.encode(), "sha256")


def crypt_control(long_term_key: bytes, header: Header, body: bytes) -> bytes:
    """Encrypt or decrypt, which in CTR are the same."""
    key = control_keys(long_term_key, header)[:16]
    cipher = Cipher(algorithms.AES(key), modes.CTR(header.sequence + bytes(2)))
    return cipher.encryptor().update(body)


def control_tag(long_term_key: bytes, header: Header, ciphertext: bytes) -> bytes:
    key = control_keys(long_term_key, header)[16:]
    return hmac.digest(key, header.encode() + ciphertext, "sha256")[:TAG_OCTETS]


def seal_control(long_term_key: bytes, header: Header, body: bytes) -> Message:
    ciphertext = crypt_control(long_term_key, header, body)
    return Message(header, ciphertext, control_tag(long_term_key, header, ciphertext))
