"""The character times that two units add to an exchange, on each clock."""

import statistics
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from .. import binaries, frames
from ..background import lines_at_once, side_by_side
from ..cable import IDEAL
from ..devices import wait_for_idle_line
from ..frames import Exchange
from ..link import BARE, open_link

MAX_CLOCK_DIFFERENCE = 3
"""In character times."""


@dataclass(frozen=True)
class Line:
    protocol: str
    suite: str
    baud: int
    uart: str = IDEAL
    plaintext_baud: int | None = None
    sites: tuple[int, ...] = ()
    """Of a multi-drop line. The exchanges are with the first."""


def virtual(line: Line, exchanges: Sequence[Exchange]) -> list[float | None]:
    """For each exchange, unless it was lost."""
    flags = {name: value for name, value in vars(line).items() if value and name != "sites"}
    arguments = [*binaries.flags(flags), *(f"--site={address}" for address in line.sites)]
    given = "\n".join(f"{request.hex()} {response.hex()}" for request, response in exchanges)
    answers = binaries.output_of("sspp-sim", "latency", *arguments, given=given).split()
    return [None if answer == "lost" else float(answer) for answer in answers]


def virtual_mean(line: Line, exchange: Exchange, count: int) -> float:
    """Infinite if any was lost."""
    added = virtual(line, [exchange] * count)
    return statistics.mean(float("inf") if each is None else each for each in added)


def real_count(baud: int) -> int:
    """A faster line has time for more exchanges, and a stall is more of its characters."""
    return max(5, baud // 600)


def _real_median(line: Line, exchange: Exchange, stop: threading.Event) -> float | None:
    """Each on an idle line. A stall of this machine can lose one, which is left out."""
    setting = (line.protocol, line.suite, line.baud, line.plaintext_baud)
    times = []
    with open_link(*setting, sites=line.sites, uart=line.uart, stop=stop) as link:
        # The first poll opens a shared line's session, and shows each unit how its ports batch.
        first = frames.small_exchange(line.protocol) if line.uart == IDEAL else exchange
        link.devices.time(first, line.baud, stop)
        for _ in range(real_count(line.baud)):
            wait_for_idle_line(line.baud, stop)
            times.append(link.devices.time(exchange, line.baud, stop))
    answered = [each for each in times if each is not None]
    return statistics.median(answered) if 2 * len(answered) > len(times) else None


def real(cases: Sequence[tuple[Line, Exchange]]) -> list[float | None]:
    """The median through real daemons, less a bare cable's. The lines are of one speed."""
    baud = cases[0][0].baud
    bare = [(Line(line.protocol, BARE, baud), exchange) for line, exchange in cases]
    runs = list(dict.fromkeys([*cases, *bare]))
    jobs = [partial(_real_median, *run) for run in runs]
    medians = dict(zip(runs, side_by_side(jobs, lines_at_once(baud)), strict=True))
    pairs = ((medians[case], medians[cable]) for case, cable in zip(cases, bare, strict=True))
    return [None if ours is None or cable is None else ours - cable for ours, cable in pairs]
