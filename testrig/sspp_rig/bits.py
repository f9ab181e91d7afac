"""Changes one bit, to make a message that a receiver must refuse."""


def flipped(octets: bytes, index: int, bit: int = 0) -> bytes:
    changed = bytearray(octets)
    changed[index] ^= 1 << bit
    return bytes(changed)
