"""DTAs that must be refused."""

import time
from collections.abc import Callable
from dataclasses import replace

from ...bits import flipped
from ...reference import Suite, iec101, stream
from ...reference.compact import Form
from ...reference.data import BLOCK_OCTETS
from ...reference.header import TIMESTAMP_OCTETS
from ...reference.message import Message
from ..bench import Bench
from ..verdicts import RetryableError, SkipError
from .steps import LATE_MARGIN_S, ignore, refuse, too_late_s, with_spoilt_tag

_AHEAD_MARGIN_S = 30
# A compact numbered message can look half a second older than it is.
_FRESH_MARGIN_S = 0.6
# Markers, header, padding and tag.
_DATA_OVERHEAD_OCTETS = 43


def _unknown_address(bench: Bench) -> int:
    return min({1, 2, 3} - {bench.config.address, bench.config.peer_address})


def _timestamped_later(message: Message, by_ms: int) -> Message:
    return message.with_header(
        sequence=(message.header.timestamp_ms + by_ms).to_bytes(TIMESTAMP_OCTETS)
    )


def _with_short_tag(message: Message) -> Message:
    # The end marker's FA would make a compact tag that ends in FA whole again.
    return replace(message, tag=message.tag.removesuffix(b"\xfa")[:-1])


def altered_body(bench: Bench) -> None:
    """A DTA with a changed body is refused, even if the change keeps the frame's CRC good."""
    bench.await_short_form()
    for index in (0, BLOCK_OCTETS):
        message = bench.seal(bench.turn_inbound())
        altered = replace(message, body=flipped(message.body, index))
        refuse(bench, altered, f"a DTA with octet {index} of its body changed")
    # Whoever knows a frame can turn it into another without the key, in all but PE.
    if bench.config.suite is not Suite.PE:
        message = bench.seal(bench.turn_inbound())
        other = bench.far.pack(bench.inbound(bench.polls.usual()))
        forged = replace(message, body=bench.far.seal_data(message.header, other).body)
        refuse(bench, forged, "a DTA changed to hold another good frame")


def altered_header(bench: Bench) -> None:
    """A DTA with a changed timestamp, session id, address or number is refused."""
    bench.await_short_form()
    message = _timestamped_later(bench.seal(bench.turn_inbound()), 1)
    # Suite 2 marks that timestamp as used, so the next DTA must not have it.
    bench.far.session.last_timestamp_ms += 1
    refuse(bench, message, "a DTA with its timestamp changed")
    for field in ("session_id", "destination", "source", "number"):
        message = bench.seal(bench.turn_inbound())
        if (value := getattr(message.header, field)) is None:
            continue
        if message.compact_form and field != "session_id":  # which a short form leaves out
            message = replace(message, compact_form=Form.LONG)
        altered = message.with_header(**{field: value ^ 1})
        refuse(bench, altered, f"a DTA with its {field.replace('_', ' ')} changed")


def altered_tag(bench: Bench) -> None:
    """A DTA with a changed or short tag is refused. Suite 2 may release its frame, once."""
    bench.await_short_form()
    changes: dict[str, Callable[[Message], Message]] = {
        "a DTA with its tag's first octet changed": lambda message: with_spoilt_tag(message, 0),
        "a DTA with its tag's last octet changed": with_spoilt_tag,
        "a DTA with its tag cut short": _with_short_tag,
    }
    for what, change in changes.items():
        frame = bench.turn_inbound()
        message = bench.seal(frame)
        if bench.config.suite is Suite.PE and bench.config.releases_early:
            bench.device.allow(frame)
            bench.send(change(message), what, tag_lags=True)
            refuse(bench, message, "the same DTA with its right tag")
        else:
            refuse(bench, change(message), what)


def replayed(bench: Bench) -> None:
    """A DTA is refused the second time, and so is one that a later DTA has overtaken."""
    bench.await_short_form()
    frame = bench.turn_inbound()
    message = bench.seal(frame)
    bench.deliver(frame, message)
    bench.answer()
    refuse(bench, message, "the last DTA again")

    overtaken = bench.seal(bench.turn_inbound())
    bench.deliver(bench.inbound(bench.polls.usual()))
    bench.answer()
    refuse(bench, overtaken, "a DTA from before the last")


def late(bench: Bench) -> None:
    """A DTA that is held up for longer than max_delay is refused."""
    bench.await_short_form()
    message = bench.seal(bench.turn_inbound())
    held_s = too_late_s(bench, message)
    bench.pause(held_s)
    refuse(bench, message, f"a DTA that was held for {held_s:.1f} s")


def late_in_queue(bench: Bench) -> None:
    """A frame that becomes late while it waits behind a long one does not come out."""
    config, poll = bench.config, bench.polls.longest()[0]
    long, short = bench.inbound(poll), bench.inbound(bench.polls.smallest())
    long_s, short_s = (len(frame) * config.plaintext.character_s for frame in (long, short))
    head_start_s = bench.line_time_s(len(long)) if config.releases_early else 0
    wait_s = long_s - head_start_s - bench.line_time_s(len(short) + _DATA_OVERHEAD_OCTETS)
    # By this age the short frame is wholly out, if it was fresh when it started.
    out_by_s = config.max_delay_s + LATE_MARGIN_S + short_s
    held_s = max(0, out_by_s + LATE_MARGIN_S - wait_s)
    if held_s > max(0, config.max_delay_s - _FRESH_MARGIN_S):
        raise SkipError("the plaintext port is too fast for a frame to become late while it waits")

    first = bench.seal(bench.turn_inbound(poll))
    bench.device.allow(long)
    bench.device.allow(short)
    bench.pause(held_s)
    bench.send(first, "a long DTA")
    started_s = time.monotonic()
    header = bench.seal(short).header
    timestamp_ms = bench.far.session.clock_ms(time.monotonic_ns()) - round(held_s * 1000)
    timestamp_ms = max(timestamp_ms, first.header.timestamp_ms + 1)
    header = replace(header, sequence=timestamp_ms.to_bytes(TIMESTAMP_OCTETS))
    bench.send(bench.far.seal_data(header, bench.far.pack(short)), "a DTA that must wait behind it")
    bench.pause(out_by_s - held_s)
    if bench.device.take(short):
        # It may have been fresh, so this shows nothing either way.
        if time.monotonic() - started_s > wait_s - LATE_MARGIN_S / 2:
            raise RetryableError(
                "the rig was held up, and cannot tell if a frame was late", "no stall"
            )
        raise SkipError("the plaintext port did not hold the frame up")
    bench.device.forbid(short)
    bench.wait_for(lambda: bench.device.take(long), "the long frame to come out")
    # A pseudo-terminal shows it at once, while the module still counts its time.
    bench.pause(long_s + held_s - out_by_s + LATE_MARGIN_S)
    bench.deliver(bench.inbound(bench.polls.usual()))
    bench.answer()


def ahead(bench: Bench) -> None:
    """A DTA timestamped in the future is refused, and does not lock out the next."""
    frame = bench.turn_inbound()
    lead_ms = round((2 * bench.config.max_delay_s + _AHEAD_MARGIN_S) * 1000)
    header = _timestamped_later(bench.seal(frame), lead_ms).header
    message = bench.far.seal_data(header, bench.far.pack(frame))
    refuse(bench, message, f"a DTA timestamped {lead_ms} ms ahead")


def wrong_address(bench: Bench) -> None:
    """A DTA or OPN with a right tag is dropped if it is for, or from, another module."""
    for field in ("destination", "source"):
        change = {field: _unknown_address(bench)}
        frame = bench.turn_inbound()
        header = bench.seal(frame).with_header(**change).header
        message = bench.far.seal_data(header, bench.far.pack(frame))
        refuse(bench, message, f"a DTA with another {field}")
        ignore(bench, bench.far.opn(header=change), f"an OPN with another {field}")


def _bad_payloads(bench: Bench) -> list[bytes]:
    frame, is_compact = bench.inbound(bench.polls.usual()), bench.far.settings.compact
    if bench.config.is_transparent:
        return [stream.payload_of(bytes(octets)) for octets in (0, stream.MAX_OCTETS + 1)]
    # A packed frame has no CRC to spoil.
    payloads = [bench.far.pack(frame)[:1] if is_compact else flipped(frame, -4)]
    if bench.config.protocol.is_iec101:
        fixed = iec101.packed(bench.inbound(bench.polls.smallest()))
        packed = [b"\xe6", b"\xe5\xe5", fixed + b"\x00", iec101.VARIABLE + fixed[1:-1]]
        whole = [flipped(frame, at) for at in (2, 3, -1)]  # length, second start and end
        payloads += packed if is_compact else [*map(iec101.unpacked, packed), *whole]
    return payloads


def bad_frame(bench: Bench) -> None:
    """A DTA with a right tag is dropped if its payload is not a good frame."""
    for payload in _bad_payloads(bench):
        message = bench.seal(bench.turn_inbound())
        spoilt = bench.far.seal_data(message.header, payload, message.compact_form)
        refuse(bench, spoilt, "a DTA that holds no good frame")
