"""A pair's recovery from a killed daemon."""

import itertools
import threading
from collections.abc import Iterator
from functools import partial

from ..background import side_by_side
from ..daemon import Daemon
from ..link import PROTOCOLS, open_link
from .row import Row, Table

_POLLS = 7
_MAX_POLLS_LOST_AT_9600 = 2
_MAX_RECOVERY_S_AT_1200 = 6
# With a poll each second, they are nearly idle.
_LINES_AT_ONCE = 6


def _row(protocol: str, baud: int, killed: str, uart: str, stop: threading.Event) -> Row:
    with open_link(protocol, "1", baud, uart=uart, stop=stop) as link:
        link.poll()
        victims = {"master": link.units[:1], "field": link.units[1:], "both": link.units}[killed]
        for action in (Daemon.kill, Daemon.start):
            for unit in victims:
                action(unit)
        answered = link.devices.poll_each_second(protocol, _POLLS)
    lost, back_s = _POLLS - len(answered), min(answered.values(), default=float("inf"))
    cells = {
        "protocol": protocol,
        "baud": baud,
        "killed": killed,
        "polls lost": lost,
        "first answer, s": back_s,
    }
    met = lost <= _MAX_POLLS_LOST_AT_9600 if baud == 9600 else back_s <= _MAX_RECOVERY_S_AT_1200
    return Row(cells, met)


def tables(uart: str) -> Iterator[Table]:
    cases = itertools.product(PROTOCOLS, (9600, 1200), ("master", "field", "both"))
    yield Table(
        f"After kill -9 in suite 1, with a poll each second, {uart} (targets: "
        f"{_MAX_POLLS_LOST_AT_9600} lost at 9600 baud, {_MAX_RECOVERY_S_AT_1200} s at 1200)",
        side_by_side([partial(_row, *case, uart) for case in cases], _LINES_AT_ONCE),
    )
