"""The designs that run, each on paced pseudo-terminals and the real clock."""

import itertools
import statistics
import threading
from collections.abc import Iterator
from functools import partial

from ..background import lines_at_once, side_by_side
from ..devices import wait_for_idle_line
from ..errors import RigError
from ..link import BARE, COMPACT, CUT_THROUGH, open_link
from ..sweep.output.tables import suite_label
from .figure import EXCHANGES, MEASURED, Figure
from .ser2net import TlsLink, tls_link

SER2NET = "ser2net with TLS"
_DESIGNS = (BARE, SER2NET, "1", "2", COMPACT, CUT_THROUGH)
# A stall of this machine can lose a poll, or make ser2net send a frame in two parts.
_SPARE_TRIES = 20


def _measure(
    design: str, protocol: str, baud: int, count: int, stop: threading.Event
) -> list[tuple[float, int]]:
    """For each exchange, the median of `count` times, and how many more were left out."""
    results = []
    opened = (
        tls_link(baud, stop) if design == SER2NET else open_link(protocol, design, baud, stop=stop)
    )
    with opened as link:
        for exchange in EXCHANGES[protocol]:
            times: list[float] = []
            left_out = 0
            while len(times) < count:
                wait_for_idle_line(baud, stop)
                characters = link.devices.time(exchange, baud, stop)
                is_whole = not isinstance(link, TlsLink) or link.carried_whole(exchange)
                if is_whole and characters is not None:
                    times.append(characters)
                elif (left_out := left_out + 1) > count + _SPARE_TRIES:
                    raise RigError(
                        f"{suite_label(design)}: {left_out} {protocol} exchanges did not cross "
                        "whole; try a lower --baud or a quieter machine"
                    )
            results.append((statistics.median(times), left_out))
    return results


def figures(baud: int, count: int) -> Iterator[Figure]:
    cases = list(itertools.product(_DESIGNS, EXCHANGES))
    jobs = [partial(_measure, design, protocol, baud, count) for design, protocol in cases]
    results = dict(zip(cases, side_by_side(jobs, lines_at_once(baud)), strict=True))
    for (design, protocol), medians in results.items():
        beside = zip(EXCHANGES[protocol], medians, results[BARE, protocol], strict=True)
        for exchange, (total, left_out), (bare, _) in beside:
            name = suite_label(design)
            yield Figure(name, MEASURED, protocol, exchange, total - bare, total, count, left_out)
