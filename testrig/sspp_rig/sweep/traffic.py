"""Valid exchanges of a given size, in each protocol."""

import random

from .. import frames
from .device import Frames

# As many as DNP3 has application sequence numbers.
IN_CYCLE = range(16)
TRANSPORT_SEQUENCES = 64
_MASTER_ADDRESS = 1
_FROM_MASTER, _FROM_OUTSTATION = 0xC4, 0x44
FIR, FIN = 0x40, 0x80
CONFIRM, _READ, _SELECT, _OPERATE, _RESPONSE = 0x00, 0x01, 0x03, 0x04, 0x81
_EVENT_CLASSES = bytes.fromhex("3c0206 3c0306 3c0406")
CLASS_0 = bytes.fromhex("3c0106")
_CLASS_2_REQUEST, _CONFIRMED_DATA, _RESPONSE_DATA, _NO_DATA = 0x5B, 0x53, 0x08, 0x09
FRAME_COUNT_BIT = 0x20
_IEC101_FIXED_LEN, _IEC101_EMPTY_VARIABLE_LEN = 5, 8
_IEC101_COMMAND_LEN = 15
_MAX_BURST_LEN = 1024

SIZE_RANGES = {
    "dnp3": (range(15, frames.DNP3_MAX_FRAME_LEN + 1), range(15, 16_385)),
    "modbus-rtu": (range(5, 261), range(5, 261)),
    "modbus-ascii": (range(11, 514), range(11, 514)),
    "iec101": (range(4, 262), range(1, 262)),
    "transparent": (range(1, _MAX_BURST_LEN + 1), range(1, 16_385)),
}
"""What `sized` can make: requests, then responses."""
ADDRESS_RANGES = {
    "dnp3": range(0xFFF0),
    "modbus-rtu": range(1, 248),
    "modbus-ascii": range(1, 248),
    "iec101": range(255),
    "transparent": range(0x10000),
}


def on_timer(number: int) -> range:
    """The serial of a poll on its own timer, which no poll of the cycle has."""
    serial = len(IN_CYCLE) + number % (TRANSPORT_SEQUENCES - len(IN_CYCLE))
    return range(serial, serial + 1)


def _at_least(count: int) -> range:
    return range(max(len(IN_CYCLE), count))


def _dnp3_request(address: int, sequence: int, function: int, objects: bytes) -> bytes:
    transport = FIR | FIN | sequence % TRANSPORT_SEQUENCES
    data = bytes([transport, 0xC0 | sequence % 16, function]) + objects
    return frames.dnp3(_FROM_MASTER, address, _MASTER_ADDRESS, data)


def dnp3_function(first_segment: bytes) -> int:
    return frames.dnp3_data(first_segment)[2]


def _dnp3_response(address: int, sequence: int, body: bytes, size: int) -> tuple[bytes, ...]:
    """Full frames and then the rest, which is rounded up to a size that a frame can have."""
    full, rest = divmod(size, frames.DNP3_MAX_FRAME_LEN)
    data_lens = [frames.DNP3_MAX_DATA_LEN] * full
    data_lens += [frames.dnp3_data_len(max(rest, 14))] if rest else []
    fragment = bytes([0xC0 | sequence % 16, _RESPONSE, 0, 0]) + body
    response = []
    for index, data_len in enumerate(data_lens):
        flags = FIR * (index == 0) | FIN * (index == len(data_lens) - 1)
        data = bytes([flags | (sequence + index) % TRANSPORT_SEQUENCES]) + fragment[: data_len - 1]
        fragment = fragment[data_len - 1 :]
        response.append(frames.dnp3(_FROM_OUTSTATION, _MASTER_ADDRESS, address, data))
    return tuple(response)


def dnp3_reads(
    address: int,
    request_size: int,
    response_size: int,
    serials: range = IN_CYCLE,
    objects: bytes = _EVENT_CLASSES,
) -> tuple[Frames, ...]:
    objects = (objects * request_size)[: frames.dnp3_data_len(request_size) - 3]
    values = random.Random(address).randbytes
    return tuple(
        Frames(
            _dnp3_request(address, sequence, _READ, objects),
            _dnp3_response(address, sequence, values(response_size), response_size),
        )
        for sequence in serials
    )


def dnp3_select_and_operate(address: int, points: int = 1) -> tuple[tuple[Frames, ...], ...]:
    """35 bytes out and 37 back, for each of the two."""

    def step(function: int, sequence: int) -> Frames:
        point = sequence // 2 % points
        latch_on = bytes.fromhex(f"0c01 28 0100 {point:02x}00 03 01 64000000 64000000 00")
        request = _dnp3_request(address, sequence, function, latch_on)
        return Frames(request, _dnp3_response(address, sequence, latch_on, len(request) + 2))

    sequences = _at_least(2 * points)
    return tuple(tuple(step(function, n) for n in sequences) for function in (_SELECT, _OPERATE))


def _counted(serial: int, count: int) -> bytes:
    return bytes([count]) + _filler(serial, count)


def modbus_reads(
    address: int, function: int, response_size: int, serials: range = IN_CYCLE
) -> tuple[Frames, ...]:
    data_len = response_size - 5
    quantity = max(data_len * 8 if function <= 2 else data_len // 2, 1).to_bytes(2, "big")
    head = bytes([address, function])
    return tuple(
        Frames(
            frames.modbus(head + bytes([0, serial]) + quantity),
            (frames.modbus(head + _counted(serial, data_len)),),
        )
        for serial in serials
    )


def _in_ascii(rtu: tuple[Frames, ...]) -> tuple[Frames, ...]:
    def convert(frame: bytes) -> bytes:
        return frames.modbus_ascii(frame[:-2])

    return tuple(
        Frames(v.request and convert(v.request), tuple(map(convert, v.response))) for v in rtu
    )


def modbus_coil_writes(protocol: str, address: int, coils: range = IN_CYCLE) -> tuple[Frames, ...]:
    writes = (frames.modbus(bytes([address, 5, 0, coil, 0xFF, 0])) for coil in coils)
    rtu = tuple(Frames(write, (write,)) for write in writes)
    return _in_ascii(rtu) if protocol == "modbus-ascii" else rtu


def _modbus_file_reads(
    address: int, request_size: int, response_size: int, serials: range
) -> tuple[Frames, ...]:
    """Function 20 has a byte count each way, so it can be any size."""

    def frame(serial: int, size: int) -> bytes:
        return frames.modbus(bytes([address, 20]) + _counted(serial, size - 5))

    return tuple(
        Frames(frame(serial, request_size), (frame(serial, response_size),)) for serial in serials
    )


def _filler(serial: int, size: int) -> bytes:
    return (bytes([serial]) + random.Random(serial).randbytes(size))[:size]


def _iec101_exchange(address: int, request_size: int, response_size: int, serial: int) -> Frames:
    def frame(fixed: int, variable: int, size: int) -> bytes:
        if size <= _IEC101_FIXED_LEN:
            return frames.iec101(fixed, address)
        asdu_len = max(size - _IEC101_EMPTY_VARIABLE_LEN, 0)
        return frames.iec101(variable, address, _filler(serial, asdu_len))

    count_bit = FRAME_COUNT_BIT * (serial % 2)
    request = frame(_CLASS_2_REQUEST | count_bit, _CONFIRMED_DATA | count_bit, request_size)
    if response_size == 1:
        return Frames(request, (frames.IEC101_ACK,))
    return Frames(request, (frame(_NO_DATA, _RESPONSE_DATA, response_size),))


def _bursts(request_size: int, response_size: int, serial: int) -> Frames:
    response = _filler(serial, response_size)
    starts = range(0, response_size, _MAX_BURST_LEN)
    parts = tuple(response[start : start + _MAX_BURST_LEN] for start in starts)
    return Frames(_filler(serial, request_size), parts)


def sized(
    protocol: str, address: int, request_size: int, response_size: int, serials: range = IN_CYCLE
) -> tuple[Frames, ...]:
    if protocol == "dnp3":
        return dnp3_reads(address, request_size, response_size, serials)
    if protocol == "iec101":
        return tuple(_iec101_exchange(address, request_size, response_size, n) for n in serials)
    if protocol == "transparent":
        return tuple(_bursts(request_size, response_size, serial) for serial in serials)
    if protocol == "modbus-ascii":
        # An RTU frame of n bytes takes 2n + 1, so an even size is rounded up.
        return _in_ascii(
            sized("modbus-rtu", address, request_size // 2, response_size // 2, serials)
        )
    if request_size == 8:
        return modbus_reads(address, 3, response_size, serials)
    return _modbus_file_reads(address, request_size, response_size, serials)


def control(protocol: str, address: int, points: int) -> tuple[tuple[Frames, ...], ...]:
    """Each step of one, which goes round at least so many points, up to 256.

    In IEC 101 it has the size of a single command, and E5 confirms it.
    """
    if protocol == "dnp3":
        return dnp3_select_and_operate(address, points)
    if protocol == "iec101":
        return (sized(protocol, address, _IEC101_COMMAND_LEN, 1, _at_least(points)),)
    return (modbus_coil_writes(protocol, address, _at_least(points)),)
