"""What IEC 101 and transparent mode cost, in the simulator."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf

from .. import binaries, frames
from ..cable import BITS_PER_CHARACTER, IDEAL
from ..link import COMPACT
from . import added
from .added import Line
from .row import Row, Table

_BAUD = 9600
_EXCHANGES = 200
_STREAM_LEN = 64 * 1024
_MAX_POLL_CHARACTERS, _MIN_STREAM_PERCENT = 40, 90
_CLASS_2_REQUEST, _NO_DATA = frames.iec101(0x5B, 1), frames.iec101(0x09, 1)


def _poll_characters(answer: bytes, uart: str) -> float:
    line = Line("iec101", COMPACT, _BAUD, uart)
    return added.virtual_mean(line, (_CLASS_2_REQUEST, answer), _EXCHANGES)


def _stream_percent(uart: str) -> float:
    flags = binaries.flags(
        {"protocol": "transparent", "suite": COMPACT, "baud": _BAUD, "uart": uart}
    )
    share = binaries.output_of("sspp-sim", "stream", _STREAM_LEN, *flags).strip()
    return 0 if share == "lost" else 100 * float(share)


def _key_ms(uart: str) -> float:
    """Half of what is added to a key and its echo."""
    line = Line("transparent", COMPACT, _BAUD, uart)
    return (
        added.virtual_mean(line, (b"a", b"a"), _EXCHANGES) / 2 * 1000 * BITS_PER_CHARACTER / _BAUD
    )


def tables(uart: str) -> Iterator[Table]:
    def row(name: str, measure: Callable[[str], float], least: float = 0, most: float = inf) -> Row:
        figures = {each: measure(each) for each in (uart, IDEAL)}
        target = f"at least {least}" if least else f"at most {most}" if most < inf else ""
        is_met = least <= figures[IDEAL] <= most and all(0 < it < inf for it in figures.values())
        return Row({"figure": name, **figures, "ideal target": target}, is_met)

    answers = {"E5": frames.IEC101_ACK, "a fixed frame": _NO_DATA}
    rows = [
        row(
            f"characters added to an IEC 101 poll and {name}",
            partial(_poll_characters, answer),
            most=_MAX_POLL_CHARACTERS,
        )
        for name, answer in answers.items()
    ]
    stream = "a 64 KB stream with flow control, % of the line's rate"
    rows += [
        row(stream, _stream_percent, _MIN_STREAM_PERCENT),
        row("ms added to one typed key", _key_ms),
    ]
    yield Table(f"IEC 101 and transparent mode, in compact at {_BAUD} baud", rows)
