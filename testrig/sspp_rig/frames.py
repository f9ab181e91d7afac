"""DNP3, Modbus and IEC 101 frames, built without the appliance's code."""

from collections.abc import Iterator

from fastcrc import crc16

_DNP3_BLOCK_LEN = 16
DNP3_MAX_DATA_LEN = 250
DNP3_MAX_FRAME_LEN = 292
RTU_ADDRESSES = {"dnp3": 10, "modbus-rtu": 17, "modbus-ascii": 17, "iec101": 1, "transparent": 0}
"""Where no other is given."""
IEC101_ACK = b"\xe5"
IEC101_VARIABLE_START = 0x68

Exchange = tuple[bytes, bytes]
"""A request and its response."""


def dnp3(control: int, destination: int, source: int, data: bytes) -> bytes:
    header = bytes([0x05, 0x64, 5 + len(data), control])
    header += destination.to_bytes(2, "little") + source.to_bytes(2, "little")
    starts = range(0, len(data), _DNP3_BLOCK_LEN)
    blocks = [header, *(data[start : start + _DNP3_BLOCK_LEN] for start in starts)]
    return b"".join(block + crc16.dnp(block).to_bytes(2, "little") for block in blocks)


def dnp3_data_len(frame_len: int) -> int:
    """The least user data that makes a frame at least this long."""
    blocks, rest = divmod(frame_len - 10, _DNP3_BLOCK_LEN + 2)
    return blocks * _DNP3_BLOCK_LEN + (max(rest - 2, 1) if rest else 0)


def dnp3_data(frame: bytes) -> bytes:
    starts = range(10, len(frame), _DNP3_BLOCK_LEN + 2)
    return b"".join(frame[start : start + _DNP3_BLOCK_LEN + 2][:-2] for start in starts)


def is_dnp3(frame: bytes) -> bool:
    if len(frame) < 10:
        return False
    data = dnp3_data(frame)
    destination, source = (int.from_bytes(frame[at : at + 2], "little") for at in (4, 6))
    return len(data) <= DNP3_MAX_DATA_LEN and frame == dnp3(frame[3], destination, source, data)


def is_modbus(frame: bytes) -> bool:
    return 4 <= len(frame) <= 1024 and frame == modbus(frame[:-2])


def first_dnp3_frame(stream: bytes) -> bytes:
    """By its length byte, since the next frame may have begun behind it."""
    data_len = max(stream[2] - 5, 0) if len(stream) > 2 else 0
    return stream[: len(dnp3(0, 0, 0, bytes(data_len)))]


def dnp3_frames(stream: bytes) -> Iterator[bytes]:
    while stream:
        yield (frame := first_dnp3_frame(stream))
        stream = stream[len(frame) :]


def modbus(message: bytes) -> bytes:
    return message + crc16.modbus(message).to_bytes(2, "little")


def modbus_ascii(message: bytes) -> bytes:
    return b":" + (message + bytes([-sum(message) % 256])).hex().upper().encode() + b"\r\n"


def iec101(control: int, address: int, asdu: bytes | None = None) -> bytes:
    """With a link address of one byte. With no ASDU it is a fixed frame."""
    body = bytes([control, address]) + (asdu or b"")
    start = IEC101_VARIABLE_START
    header = [0x10] if asdu is None else [start, len(body), len(body), start]
    return bytes([*header, *body, sum(body) % 256, 0x16])


def small_exchange(protocol: str, serial: int = 0, address: int | None = None) -> Exchange:
    """A request and its response: 18 and 17 bytes of DNP3, 10 and 10 of IEC 101, or else 8 and 7.

    Both carry `serial`.
    """
    mark, rtu = serial.to_bytes(2, "big"), RTU_ADDRESSES[protocol] if address is None else address
    if protocol == "dnp3":
        return (
            dnp3(0xC4, rtu, 1, b"\xc0\xc1\x01" + mark + b"\x06"),
            dnp3(0x44, 1, rtu, b"\xc0\xc1\x81" + mark),
        )
    if protocol == "iec101":
        return iec101(0x53, rtu, mark), iec101(0x08, rtu, mark)
    return modbus(bytes([rtu, 3, *mark, 0, 1])), modbus(bytes([rtu, 3, 2, *mark]))


def exchange_of(protocol: str, data: bytes) -> Exchange:
    """A small request, and a response that carries `data`: for Modbus, whole registers."""
    if protocol == "dnp3":
        return small_exchange(protocol)[0], dnp3(0x44, 1, 10, b"\xc0" + data)
    request = modbus(b"\x11\x03\x00\x00\x00" + bytes([len(data) // 2]))
    return request, modbus(b"\x11\x03" + bytes([len(data)]) + data)


def long_exchange(protocol: str) -> Exchange:
    """With a response of 292 or 255 bytes."""
    return exchange_of(protocol, bytes(range(249 if protocol == "dnp3" else 250)))
