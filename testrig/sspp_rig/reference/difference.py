"""The octets in which a payload differs from a base of the same length. See "Differences"."""

from collections.abc import Iterator

_PARTS = 8


def _span_of(base: bytes) -> int:
    return next(span for span in (1, 8, 64, 512) if _PARTS * span >= len(base))


def _parts(octets: bytes, span: int) -> list[bytes]:
    return [octets[at : at + span] for at in range(0, len(octets), span)]


def between(base: bytes, payload: bytes) -> bytes:
    return _between(base, payload, _span_of(base))


def _between(base: bytes, payload: bytes, span: int) -> bytes:
    bits, changes = 0, b""
    for at, (old, new) in enumerate(zip(_parts(base, span), _parts(payload, span), strict=True)):
        if old != new:
            bits |= 0x80 >> at
            changes += new if span == 1 else _between(old, new, span // _PARTS)
    return bytes([bits]) + changes


def applied(base: bytes, difference: bytes) -> bytes:
    """The payload. It is empty if there is no base, or this is not exactly one difference."""
    octets = iter(difference)
    try:
        payload = _applied(base, octets, _span_of(base))
    except (StopIteration, IndexError):  # too few octets, or a bit with no part
        return b""
    return b"" if bytes(octets) else payload


def _applied(base: bytes, octets: Iterator[int], span: int) -> bytes:
    bits, parts = next(octets), _parts(base, span)
    for at in range(_PARTS):
        if bits & 0x80 >> at:
            old = parts[at]
            parts[at] = (
                bytes([next(octets)]) if span == 1 else _applied(old, octets, span // _PARTS)
            )
    return b"".join(parts)
