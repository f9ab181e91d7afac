"""A file of recorded frames: on each line `M` (master) or `O` (outstation), then hexadecimal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import frames
from ..errors import InputError
from . import traffic
from .device import ROUND_ROBIN, Device, Frames, Poll, Turnaround
from .text_file import name_from, read_text

_MAX_BYTES = 1024 * 1024
_TURNAROUND = Turnaround(mean_s=0.02)
_CHECKS = {"dnp3": frames.is_dnp3, "modbus-rtu": frames.is_modbus}
_DNP3_FUNCTION_AT = 12
# Confirm, read and delay measurement.
_DNP3_READS = (0, 1, 23)
_MODBUS_READS = (1, 2, 3, 4, 7, 11, 12, 17, 20, 24)


@dataclass(frozen=True)
class _Recorded:
    place: str
    line: int
    from_master: bool
    frame: bytes


def _lines(path: Path) -> Iterator[_Recorded]:
    for number, line in enumerate(read_text(path, _MAX_BYTES).split("\n"), 1):
        words, place = line.partition("#")[0].split(), f"{path}:{number}"
        if not words:
            continue
        if words[0].upper() not in ("M", "O"):
            raise InputError(f"{place}: must begin with M (master) or O (outstation), and a space")
        try:
            frame = bytes.fromhex(" ".join(words[1:]))
        except ValueError:
            raise InputError(f"{place}: the frame is not pairs of hexadecimal digits") from None
        yield _Recorded(place, number, words[0].upper() == "M", frame)


def _protocol(recorded: list[_Recorded]) -> str:
    first = recorded[0]
    protocol = next((name for name, check in _CHECKS.items() if check(first.frame)), None)
    if protocol is None:
        raise InputError(f"{first.place}: is not one DNP3 or Modbus RTU frame with a right CRC")
    for each in recorded:
        if not _CHECKS[protocol](each.frame):
            raise InputError(f"{each.place}: is not one {protocol} frame with a right CRC")
    return protocol


def _continues_fragment(dnp3_frame: bytes) -> bool:
    return len(dnp3_frame) > 10 and not dnp3_frame[10] & traffic.FIR


def _is_command(request: bytes, protocol: str) -> bool:
    if protocol == "modbus-rtu":
        return request[1] not in _MODBUS_READS
    if len(request) == 10 or _continues_fragment(request):
        return False
    # A first segment may end before the function, which could then be any.
    return len(request) - 2 <= _DNP3_FUNCTION_AT or request[_DNP3_FUNCTION_AT] not in _DNP3_READS


def _exchanges(recorded: list[_Recorded], protocol: str) -> list[tuple[int, Frames]]:
    """Each request with the response that follows it, and the line on which it begins."""
    exchanges: list[tuple[int, Frames]] = []
    for each in recorded:
        line, latest = exchanges[-1] if exchanges else (each.line, Frames(None, ()))
        if each.from_master:
            exchanges.append((each.line, Frames(each.frame, ())))
        elif protocol == "modbus-rtu" and latest.request is None:
            raise InputError(f"{each.place}: a Modbus response needs a request before it")
        elif not latest.response or (protocol == "dnp3" and _continues_fragment(each.frame)):
            exchanges[-1:] = [(line, Frames(latest.request, (*latest.response, each.frame)))]
        else:
            # A further DNP3 response goes unsolicited. A Modbus device has to be asked again.
            request = None if protocol == "dnp3" else latest.request
            exchanges.append((each.line, Frames(request, (each.frame,))))
    return exchanges


def read_recording(path: Path) -> Device:
    recorded = list(_lines(path))
    if not recorded:
        raise InputError(f"{path}: holds no frames")
    return _device(name_from(path), recorded)


def recording_of(name: str, sent: Iterable[tuple[bool, bytes]]) -> Device:
    """Each frame follows whether it is the master's."""
    return _device(name, [_Recorded(f"{name}:{n}", n, *each) for n, each in enumerate(sent, 1)])


def _device(name: str, recorded: list[_Recorded]) -> Device:
    protocol = _protocol(recorded)
    polls = tuple(
        Poll(f"line {line}", (exchange,), _TURNAROUND)
        for line, exchange in _exchanges(recorded, protocol)
    )
    description = f"{len(recorded)} recorded {protocol} frames, in {len(polls)} exchanges"
    commands = (r.place for r in recorded if r.from_master and _is_command(r.frame, protocol))
    return Device(
        name,
        protocol,
        polls,
        description,
        schedules=(ROUND_ROBIN,),
        tests=("polling", "noise"),
        is_recorded=True,
        first_command=next(commands, None),
    )
