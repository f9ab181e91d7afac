"""Polls whose responses change from turn to turn, for a suite whose cost depends on that."""

import functools
import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .. import frames
from .device import Frames, Poll
from .traffic import FIR, FRAME_COUNT_BIT, TRANSPORT_SEQUENCES

# Every counter is then back where it began.
_TURNS = TRANSPORT_SEQUENCES
_POINT_LEN = 2
# In a message, which is a frame without its start, length and checks.
_TRANSPORT_AT, _APPLICATION_AT, _OBJECTS_AT, _INDICATIONS_LEN = 5, 6, 8, 2
_REQUEST_DATA_AT = {"dnp3": _OBJECTS_AT, "transparent": 0}
# Any other response repeats its request, and a unit checks that.
_MODBUS_DATA_FUNCTIONS = (1, 2, 3, 4, 20, 23)
_Edit = Callable[[bytearray], None]


def _message(protocol: str, frame: bytes) -> bytes:
    match protocol:
        case "dnp3":
            return frame[3:8] + frames.dnp3_data(frame)
        case "modbus-rtu":
            return frame[:-2]
        case "modbus-ascii":
            return bytes.fromhex(frame[1:-4].decode())
        case "iec101":
            return frame[4 if frame[0] == frames.IEC101_VARIABLE_START else 1 : -2]
    return frame


def _edited(protocol: str, frame: bytes, edit: _Edit) -> bytes:
    edit(edited := bytearray(_message(protocol, frame)))
    message = bytes(edited)
    match protocol:
        case "dnp3":
            to, source = (int.from_bytes(message[at : at + 2], "little") for at in (1, 3))
            return frames.dnp3(message[0], to, source, message[_TRANSPORT_AT:])
        case "modbus-rtu":
            return frames.modbus(message)
        case "modbus-ascii":
            return frames.modbus_ascii(message)
        case "iec101" if message:
            is_variable = frame[0] == frames.IEC101_VARIABLE_START
            return frames.iec101(message[0], message[1], message[2:] if is_variable else None)
    return message or frame


def _points_len(protocol: str, frame: bytes) -> int:
    """The points are the end of a response's message."""
    message = _message(protocol, frame)
    match protocol:
        case "dnp3":
            is_first = any(octet & FIR for octet in message[_TRANSPORT_AT:_APPLICATION_AT])
            head_len = _OBJECTS_AT + _INDICATIONS_LEN if is_first else _APPLICATION_AT
        case "modbus-rtu" | "modbus-ascii":
            head_len = 3 if message[1] in _MODBUS_DATA_FUNCTIONS else len(message)
        case _:
            head_len = 2 if protocol == "iec101" else 0
    return max(len(message) - head_len, 0)


def _masked(protocol: str, frame: bytes, mask: bytes) -> bytes:
    def flip(message: bytearray) -> None:
        message[:] = (int.from_bytes(message) ^ int.from_bytes(mask)).to_bytes(len(message))

    return _edited(protocol, frame, flip)


def _with_masks(protocol: str, exchange: Frames, mask_of_len: Callable[[int], bytes]) -> Frames:
    response = (
        _masked(protocol, frame, mask_of_len(_points_len(protocol, frame)))
        for frame in exchange.response
    )
    return Frames(exchange.request, tuple(response))


def _masks(length: int, percent: float, rng: np.random.Generator) -> list[bytes]:
    """For each turn. They go there and back, so that the last leads to the first as any other."""
    points = rng.integers(0, 256, (math.ceil(length / _POINT_LEN), _POINT_LEN), np.uint8)
    masks = [points.tobytes()[:length]]
    for count in np.diff(np.ceil(np.arange(_TURNS // 2 + 1) * len(points) * percent / 100)):
        chosen = rng.choice(len(points), int(count), replace=False)
        points[chosen] ^= rng.integers(1, 256, (len(chosen), _POINT_LEN), np.uint8)
        masks.append(points.tobytes()[:length])
    return masks + masks[-2:0:-1]


def _set_bits(message: bytearray, at: int, mask: int, value: int) -> None:
    if at < len(message):
        message[at] = message[at] & ~mask | value & mask


def _request(protocol: str, frame: bytes, number: int, sequence: int) -> bytes:
    def edit(message: bytearray) -> None:
        # So that two polls of one shape ask for different things.
        _set_bits(message, _REQUEST_DATA_AT.get(protocol, 2) + 1, 0xFF, number)
        if protocol == "dnp3":
            _set_bits(message, _TRANSPORT_AT, TRANSPORT_SEQUENCES - 1, sequence)
            _set_bits(message, _APPLICATION_AT, 0x0F, sequence)
        elif protocol == "iec101":
            _set_bits(message, 0, FRAME_COUNT_BIT, sequence * FRAME_COUNT_BIT)

    return _edited(protocol, frame, edit)


def _dnp3_segment(frame: bytes, sequence: int, transport_sequence: int) -> bytes:
    def edit(message: bytearray) -> None:
        _set_bits(message, _TRANSPORT_AT, TRANSPORT_SEQUENCES - 1, transport_sequence)
        if message[_TRANSPORT_AT] & FIR:
            _set_bits(message, _APPLICATION_AT, 0x0F, sequence)

    return _edited("dnp3", frame, edit)


@functools.lru_cache(maxsize=4)
def changing(protocol: str, polls: tuple[Poll, ...], seed: int) -> tuple[Poll, ...]:
    """Each repeats its request, and its share of points changes, at random places.

    A device's counters run on through the cycle. A poll on a timer has counters of its own.
    """
    masks = []
    for number, poll in enumerate(polls):
        rng = np.random.default_rng([seed, number])
        percent = 100 if poll.changing_percent is None else poll.changing_percent
        lens = (_points_len(protocol, frame) for frame in poll.variants[0].response)
        masks.append([_masks(length, percent, rng) for length in lens])
    turns: list[list[Frames]] = [[] for _ in polls]
    requests: Counter[object] = Counter()
    segments: Counter[object] = Counter()
    for turn in range(_TURNS):
        for number, poll in enumerate(polls):
            first, sender = poll.variants[0], (poll.address, poll.every_s and number)
            response = []
            for frame, mask in zip(first.response, masks[number], strict=True):
                response.append(_masked(protocol, frame, mask[turn]))
                if protocol == "dnp3":
                    response[-1] = _dnp3_segment(response[-1], requests[sender], segments[sender])
                    segments[sender] += 1
            request = first.request and _request(protocol, first.request, number, requests[sender])
            requests[sender] += 1
            turns[number].append(Frames(request, tuple(response)))
    return tuple(map(_in_turns, polls, turns))


def _in_turns(poll: Poll, turns: Sequence[Frames]) -> Poll:
    return replace(poll, variants=tuple(turns), has_turns=True)


def replayed(protocol: str, polls: Sequence[Poll]) -> list[Poll]:
    """Every other pass of a recording has its points inverted.

    That keeps each difference within a pass, but no response looks constant by going round.
    """
    recorded = (poll.variants[0] for poll in polls)
    passes = ((each, _with_masks(protocol, each, lambda n: b"\xff" * n)) for each in recorded)
    return list(map(_in_turns, polls, passes))


def all_new(protocol: str, polls: Sequence[Poll], turns: int, seed: int) -> list[Poll]:
    """No response is like another, even if a recording repeats its request."""
    noise = random.Random(seed).randbytes
    return [
        _in_turns(poll, [_with_masks(protocol, poll.variants[0], noise) for _ in range(turns)])
        for poll in polls
    ]
