"""Opening, renewing, closing and recovering sessions."""

import math
import time

from ...reference import Handled, Suite
from ...reference.bodies import ErrorCode
from ...reference.header import MessageType
from ...reference.session import Session
from ...reference.settings import MIN_LIFETIME_S, NS_PER_S
from ..bench import Bench
from ..verdicts import RetryableError, SkipError
from .steps import answer_to, first_received, refuse, require_err

_POLL_GAP_S = 0.15
# A session must outlast many handshakes and long frames.
_LIFETIME_OCTETS = 5000
_CLS_WAIT_S = 0.5


def _await_opening(bench: Bench, old: Session | None) -> None:
    def is_open() -> bool:
        return bench.far.peer.current not in (None, old)

    bench.repeat_until(bench.offer, is_open, "the module to open a session")
    bench.resume_polling()


def _poll_through_rekey(bench: Bench, limit_s: float, gap_s: float) -> None:
    old, deadline_s = bench.far.session, time.monotonic() + limit_s
    while bench.far.session is old:
        if time.monotonic() > deadline_s:
            raise RetryableError(f"no new session in {limit_s:.0f} s", "OPN, ACK and BEG")
        bench.transcript.start_step()
        bench.exchange()
        bench.pause(gap_s)
    bench.exchange()
    bench.exchange()


def open_by_reference(bench: Bench) -> None:
    """The module answers OPN with ACK, and after BEG a poll crosses."""
    bench.restart_far()
    bench.open_session()
    bench.exchange()


def open_by_module(bench: Bench) -> None:
    """With a frame to send and no session, the module opens one."""
    bench.turn_outbound()
    bench.close_session()
    _await_opening(bench, None)


def lost_beg(bench: Bench) -> None:
    """A DTA stands in for a lost BEG, except in 3-unkeyed, where it is refused."""
    frame = bench.turn_inbound()
    first = bench.far
    bench.restart_far()
    bench.withheld.add(MessageType.BEG)
    bench.open_session()
    if bench.config.suite is Suite.UNKEYED:
        message = bench.seal(frame)
        bench.far = first
        refuse(bench, message, "a DTA in place of BEG")
    else:
        bench.deliver(frame)
        bench.answer()
        bench.exchange()


def rekey_by_reference(bench: Bench) -> None:
    """The reference renews the session between polls, and no frame is lost."""
    bench.far.open(bench.config.address)
    _poll_through_rekey(bench, bench.timeout_s + bench.line_time_s(_LIFETIME_OCTETS), 0)


def rekey_by_module(bench: Bench) -> None:
    """The module renews a short-lived session between polls, and no frame is lost."""
    bench.restart_far(max(MIN_LIFETIME_S, math.ceil(bench.line_time_s(_LIFETIME_OCTETS))))
    bench.open_session()
    lifetime_s = bench.far.session.lifetime_ns / NS_PER_S
    # Or the reference would renew it first.
    bench.far.session.lifetime_ns *= 100
    _poll_through_rekey(bench, lifetime_s + bench.timeout_s, _POLL_GAP_S)


def close_by_reference(bench: Bench) -> None:
    """After CLS, a DTA on that session does not come out and gets ERR 1."""
    message = bench.seal(bench.turn_inbound())
    bench.close_session()
    err = bench.repeat_until(
        lambda: bench.send(message, "a DTA on the closed session"),
        lambda: answer_to(bench, message),
        "an ERR that names the DTA",
    )
    require_err(err, ErrorCode.UNKNOWN_SESSION)
    bench.open_session()
    bench.exchange()


def close_by_module(bench: Bench) -> None:
    """When it is asked to stop, the module's CLS ends the session."""

    def has_closed() -> bool:
        return any(
            h.is_a(MessageType.CLS) and isinstance(h.outcome, Handled) for h in bench.received
        )

    bench.unit.halt(gracefully=True)
    try:
        bench.pause(0 if bench.unit.must_match_ssppd else _CLS_WAIT_S)
        if not bench.unit.must_match_ssppd and not first_received(bench, MessageType.CLS):
            raise SkipError("the module restarted without CLS, which the protocol allows")
        bench.wait_for(has_closed, "a CLS that names the session")
    finally:
        bench.unit.reset()
    _await_opening(bench, None)


def restart_of_reference(bench: Bench) -> None:
    """The reference forgets the session and sends ERR 1, and the module opens another."""
    bench.turn_outbound()
    bench.restart_far()
    _await_opening(bench, None)


def restart_of_module(bench: Bench) -> None:
    """After a restart the module works again, and refuses a DTA from before it."""
    old = bench.far.session
    recording = bench.seal(bench.turn_inbound())
    bench.unit.halt(gracefully=False)
    bench.unit.reset()
    _await_opening(bench, old)
    # With no key in the tag, only the id tells two sessions apart.
    if bench.config.suite is not Suite.UNKEYED or bench.far.session.session_id != old.session_id:
        refuse(bench, recording, "a DTA from before the restart")
