"""Enough of TLS's record layer (RFC 8446, section 5) to check what crosses a line."""

from ..errors import RigError

HANDSHAKE, APPLICATION_DATA = 22, 23
_TYPES = range(20, 24)
_MAJOR_VERSION = 3
_HEADER_LEN = 5


def record_types(stream: bytes) -> list[int]:
    """Of the whole records. Fails if the stream is anything but records."""
    found = []
    while len(stream) >= _HEADER_LEN:
        if stream[0] not in _TYPES or stream[1] != _MAJOR_VERSION:
            raise RigError(f"what crossed the line is not TLS: {stream[:_HEADER_LEN].hex(' ')}")
        end = _HEADER_LEN + int.from_bytes(stream[3:_HEADER_LEN], "big")
        if len(stream) < end:
            break
        found.append(stream[0])
        stream = stream[end:]
    return found
