"""Takes out of a frame what the receiver can put back. See "Packing"."""

from . import iec101, scada, stream
from .outcomes import Reason, require
from .settings import PayloadProtocol

# For each first octet of a packed ASCII frame, a table that gives every character its bit 7.
_BIT_7_TABLES = {
    0x30: bytes(c & 0x7F for c in range(256)),
    0x31: bytes(c | 0x80 for c in range(256)),
    0x32: bytes(c ^ 0x80 if c.bit_count() % 2 == 1 else c for c in range(256)),
    0x33: bytes(c ^ 0x80 if c.bit_count() % 2 == 0 else c for c in range(256)),
}


def pack(protocol: PayloadProtocol, frame: bytes) -> bytes:
    if not scada.is_frame(protocol, frame):
        raise ValueError(f"not one {protocol.name} frame with good CRCs")
    if protocol is PayloadProtocol.DNP3:
        return scada.dnp3_fields(frame)
    if protocol is PayloadProtocol.MODBUS_RTU:
        return frame[:-2]
    if protocol is PayloadProtocol.MODBUS_ASCII:
        return _pack_ascii(frame)
    return iec101.packed(frame) if protocol.is_iec101 else stream.payload_of(frame)


def unpack(protocol: PayloadProtocol, payload: bytes) -> bytes:
    """The frame. Raises `RefusalError` if the payload does not stand for exactly one."""
    if protocol is PayloadProtocol.DNP3:
        frame = scada.dnp3_frame(payload)
    elif protocol is PayloadProtocol.MODBUS_RTU:
        frame = scada.rtu_frame(payload)
    elif protocol is PayloadProtocol.MODBUS_ASCII:
        frame = _unpack_ascii(payload)
    else:
        frame = iec101.unpacked(payload) if protocol.is_iec101 else payload[1:]
    require(scada.is_frame(protocol, frame), Reason.BAD_FRAME)
    return frame


def _pack_ascii(frame: bytes) -> bytes:
    message = scada.ascii_message(frame) or b""
    candidates = (bytes([bit_7]) + message for bit_7 in _BIT_7_TABLES)
    # Lower-case digits or mixed parity would not come back, so such a frame goes as it is.
    return next((packed for packed in candidates if _unpack_ascii(packed) == frame), frame)


def _unpack_ascii(payload: bytes) -> bytes:
    if payload and payload[0] in _BIT_7_TABLES:
        return scada.ascii_frame(payload[1:]).translate(_BIT_7_TABLES[payload[0]])
    return payload
