"""Damage that a receiver must notice."""


def flipped(octets: bytes, index: int, bit: int = 0) -> bytes:
    changed = bytearray(octets)
    changed[index] ^= 1 << bit
    return bytes(changed)
