"""The optional queue time, in each direction."""

import time

from ...reference.header import MAX_QUEUE_MS
from ...reference.message import Message
from ..bench import HANDSHAKE_OCTETS, Bench
from ..verdicts import RetryableError, SkipError
from .steps import LATE_MARGIN_S, refuse

_NO_FEATURE = "the module has no queue times, which the protocol allows"
# A module may start counting a little before or after the rig does.
_TOLERANCE_S = 0.15


def _queued(bench: Bench, frame: bytes, queue_ms: int, delay_s: float = 0) -> Message:
    """The DTA for an inbound frame, after it has been held up for `delay_s`."""
    header = bench.seal(frame, long_form=True).header.with_queue_time(queue_ms)
    message = bench.far.seal_data(header, bench.far.pack(frame))
    if delay_s:
        # A pseudo-terminal takes none of the line time that the module allows for.
        bench.pause(delay_s + bench.line_time_s(len(message.line)))
    return message


def queue_time_received(bench: Bench) -> None:
    """A frame does not come out if its stated wait and its delay together exceed max_delay."""
    if not bench.far.session.queue_times:
        refuse(bench, _queued(bench, bench.turn_inbound(), 1), "a DTA of a type it did not ask for")
        raise SkipError(_NO_FEATURE)
    part_s = bench.config.max_delay_s * 2 / 3
    part_ms = round(part_s * 1000)
    for queue_ms, delay_s in ((part_ms, 0), (1, part_s)):
        frame = bench.turn_inbound()
        bench.deliver(frame, _queued(bench, frame, queue_ms, delay_s))
        bench.answer()
    message = _queued(bench, bench.turn_inbound(), part_ms, part_s)
    refuse(bench, message, f"a DTA that waited for {part_s:.1f} s, and was held for as long")
    refuse(bench, _queued(bench, bench.turn_inbound(), 0), "a DTA with a queue time of 0")

    frame = bench.turn_inbound()
    header = bench.seal(frame, long_form=True).header
    stale = bench.far.seal_data(header.with_queue_time(MAX_QUEUE_MS), bench.far.pack(frame))
    refuse(bench, stale.with_header(**vars(header)), "a DTA with its queue time taken out")


def queue_time_sent(bench: Bench) -> None:
    """The module states the wait of a frame that had to wait for a session."""
    config, frame = bench.config, bench.outbound(bench.polls.usual())
    if not bench.far.session.queue_times:
        raise SkipError(_NO_FEATURE)
    wait_s = config.max_delay_s / 3
    if wait_s + bench.line_time_s(HANDSHAKE_OCTETS) + LATE_MARGIN_S > config.max_delay_s:
        raise SkipError("max_delay is too short for a frame to wait for a session")
    frame_s = len(frame) * config.plaintext.character_s
    bench.turn_outbound()
    bench.far.answers_opn = False
    bench.close_session()
    offered_s = time.monotonic()
    bench.offer(frame)
    bench.pause(frame_s + wait_s)
    bench.open_session()
    try:
        queue_ms = bench.await_carried(frame).queue_ms
    except RetryableError:
        if bench.unit.must_match_ssppd:
            raise
        raise SkipError(
            "the module kept no frame for a session, which the protocol allows"
        ) from None
    if queue_ms is None and not bench.unit.must_match_ssppd:
        raise SkipError("the module did not state the wait, which the protocol allows")
    least_s = wait_s - _TOLERANCE_S
    most_s = time.monotonic() - offered_s + frame_s + _TOLERANCE_S
    if not least_s <= (queue_ms or 0) / 1000 <= most_s:
        expected = f"a queue time of {least_s:.2f} to {most_s:.2f} s"
        raise RetryableError(f"the module stated a wait of {queue_ms or 0} ms", expected)
    bench.resume_polling()
