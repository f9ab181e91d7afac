"""Broadcasts that must be refused. A module that takes no broadcasts refuses them too."""

import time

from ...reference.header import MessageType
from ...reference.message import Message
from ..bench import SETTLE_S, Bench
from .steps import refuse, with_spoilt_tag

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


def _timely(bench: Bench, frame: bytes) -> Message:
    """Just above the session's floor, which it shares."""
    session = bench.far.session
    session.last_timestamp_ms += 1
    # So that it is not ahead.
    bench.pause(SETTLE_S)
    return bench.far.broadcast_at(session.last_timestamp_ms, frame)


def _replay(bench: Bench) -> None:
    bench.turn_inbound()
    frame = bench.polls.broadcast()
    message = _timely(bench, frame)
    if bench.config.is_group_member:
        # Or the refusals would show only that it takes no broadcast at all.
        bench.deliver(frame, message)
    else:
        if bench.config.protocol.has_addresses:
            bench.device.allow(frame)
        bench.send(message, "a good broadcast")
    refuse(bench, message, "the last broadcast again")


def bad_broadcast(bench: Bench) -> None:
    """A broadcast is refused if it is too early, ahead, altered, replayed or for one device."""
    bench.turn_inbound()
    _join_group(bench)
    far, session = bench.far, bench.far.session
    early = far.broadcast_at(1, bench.polls.broadcast())
    refuse(bench, early, "a broadcast from before the handshake")

    bench.turn_inbound()
    ahead_ms = session.clock_ms(time.monotonic_ns()) + _AHEAD_MS
    refuse(bench, far.broadcast_at(ahead_ms, bench.polls.broadcast()), "a broadcast that is ahead")

    refuse(bench, _timely(bench, bench.turn_inbound()), "a broadcast with one device's address")

    bench.turn_inbound()
    altered = with_spoilt_tag(_timely(bench, bench.polls.broadcast()))
    refuse(bench, altered, "a broadcast with its tag changed")
    _replay(bench)
