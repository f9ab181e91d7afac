"""The designs that run, each on paced pseudo-terminals and the real clock."""

import itertools
import statistics
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

from ..cable import Cable
from ..devices import open_devices
from ..errors import RigError
from ..link import COMPACT, CUT_THROUGH, protected_link
from ..stopwatch import Exchange, Stopwatch, side_by_side
from ..sweep.output.tables import suite_label
from ..sweep.plan import BARE
from .figure import EXCHANGES, MEASURED, Figure
from .ser2net import tls_link

SER2NET = "ser2net with TLS"
_DESIGNS = (BARE, SER2NET, "1", "2", COMPACT, CUT_THROUGH)
# A stall of this machine can lose a poll, or make ser2net send a frame in two parts.
_SPARE_TRIES = 20


def _timer(
    stack: ExitStack, design: str, protocol: str, baud: int, stop: threading.Event
) -> Callable[[Exchange], float | None]:
    """Starts a design. The result times an exchange, or gives `None` if that does not count."""
    tls = None
    if design == BARE:
        cable = stack.enter_context(closing(Cable(baud)))
        ports = cable.a, cable.b
    elif design == SER2NET:
        tls = stack.enter_context(tls_link(baud, stop))
        ports = tls.master_port, tls.rtu_port
    else:
        link = stack.enter_context(protected_link(protocol, design, baud, stop=stop))
        ports = link.master_port, link.rtu_port
    stopwatch = Stopwatch(stack.enter_context(open_devices(*ports)), baud, stop)

    def time(exchange: Exchange) -> float | None:
        stopwatch.pause()
        characters = stopwatch.time(exchange)
        return characters if tls is None or tls.carried_whole(exchange) else None

    return time


def _measure(
    design: str, protocol: str, baud: int, count: int, stop: threading.Event
) -> list[tuple[float, int]]:
    """For each exchange, the median of `count` times, and how many more were left out."""
    results = []
    with ExitStack() as stack:
        time = _timer(stack, design, protocol, baud, stop)
        for exchange in EXCHANGES[protocol]:
            times: list[float] = []
            left_out = 0
            while len(times) < count:
                if (characters := time(exchange)) is not None:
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
    results = dict(zip(cases, side_by_side(jobs, baud), strict=True))
    for (design, protocol), medians in results.items():
        beside = zip(EXCHANGES[protocol], medians, results[BARE, protocol], strict=True)
        for exchange, (total, left_out), (bare, _) in beside:
            name = suite_label(design)
            yield Figure(name, MEASURED, protocol, exchange, total - bare, total, count, left_out)
