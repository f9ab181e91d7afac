"""Broadcasts that must be refused. A module that takes no broadcasts refuses them too."""

import time

from ...reference.header import MessageType
from ..bench import SETTLE_S, Bench
from .steps import refuse

_AHEAD_MS = 60_000


def _join_group(bench: Bench) -> None:
    """With BEG put off, so that the session has a time before it."""
    bench.restart_far(group_sender=True)
    bench.withheld.add(MessageType.BEG)
    bench.open_session()
    bench.pause(SETTLE_S)
    bench.withheld.clear()
    session = bench.far.session
    session.beg_is_due = True
    bench.wait_for(lambda: not session.beg_is_due, "a free line")


def bad_broadcast(bench: Bench) -> None:
    """A broadcast is refused if it predates the handshake, is ahead, or is for one device."""
    bench.turn_inbound()
    _join_group(bench)
    far, session = bench.far, bench.far.session
    early = far.broadcast_at(1, bench.polls.broadcast())
    refuse(bench, early, "a broadcast from before the handshake")

    bench.turn_inbound()
    ahead_ms = session.clock_ms(time.monotonic_ns()) + _AHEAD_MS
    refuse(bench, far.broadcast_at(ahead_ms, bench.polls.broadcast()), "a broadcast that is ahead")

    frame = bench.turn_inbound()
    # It shares the session's floor. The pause makes sure that it is not ahead as well.
    session.last_stamp_ms += 1
    bench.pause(SETTLE_S)
    message = far.broadcast_at(session.last_stamp_ms, frame)
    refuse(bench, message, "a broadcast with one device's address")
