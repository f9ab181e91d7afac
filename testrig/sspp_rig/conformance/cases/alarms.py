"""The optional alarms. Nothing on the line shows what a master makes of them."""

import time

from ...bits import flipped
from ...reference import Handled, Reason, Refused
from ...reference.alarms import Counts, Kind, Learned
from ...reference.bodies import Ack, Feature, find_alarms, find_features
from ..bench import Bench
from ..verdicts import CaseError, RetryableError, SkipError
from .steps import ignore, undisturbed, with_spoilt_tag

# `ssppd` may hold a count back for the longer of these.
_REPORT_WAIT_S, _REPORT_WAIT_OCTETS = 10, 6000
_POLL_GAP_S = 0.2


def _open(bench: Bench, *, alarms: bool) -> Ack:
    bench.restart_far(alarms=alarms)
    bench.received.clear()
    bench.open_session()
    nonce = bench.far.session.ack_nonce
    body = next(seen.body for seen in bench.received if seen.nonce == nonce)
    ack = Ack.decode(body, bench.config.suite)
    if alarms and Feature.ALARMS not in find_features(ack.extensions):
        raise SkipError("the module has no alarms, which the protocol allows")
    bench.exchange()
    return ack


def _counts_in_handshake(bench: Bench) -> Counts:
    if (counts := find_alarms(_open(bench, alarms=True).extensions)) is None:
        raise CaseError("the site's ACK has flag 40 and no boot number", "extension 5")
    return counts


def _forge(bench: Bench) -> None:
    """Polls follow it."""
    ignore(bench, with_spoilt_tag(bench.far.cls(bench.far.session)), "a forged CLS")


def alarm_reported(bench: Bench) -> None:
    """A forged message is reported to the master as one alarm, with no new session."""
    _counts_in_handshake(bench)
    learned = bench.far.peer.learned
    learned.clear()
    _forge(bench)
    wait_s = max(_REPORT_WAIT_S, bench.line_time_s(_REPORT_WAIT_OCTETS)) + bench.timeout_s
    deadline_s = time.monotonic() + wait_s
    while not learned and time.monotonic() < deadline_s:
        bench.exchange()
        bench.pause(_POLL_GAP_S)
    if learned != [Learned("bad_mac", 1)]:
        said = ", ".join(f"{it.count} {it.alarm}" for it in learned) or "no alarm"
        raise RetryableError(f"the module reported {said}", "an alarm report of 1 bad_mac")


def alarm_not_offered(bench: Bench) -> None:
    """A master that did not set flag 40 gets no report. A later handshake has the count."""
    before = _counts_in_handshake(bench)
    if Feature.ALARMS in find_features(_open(bench, alarms=False).extensions):
        raise CaseError("the ACK has flag 40, which the OPN lacked", "no flag 40")
    _forge(bench)
    # That is what a report is to a module without alarms.
    if any(seen.outcome == Refused(Reason.BAD_FRAGMENT_LENGTH) for seen in bench.received):
        raise CaseError("the module sent an alarm report on a session without alarms", "none")
    after = _counts_in_handshake(bench)
    if after.boot_number != before.boot_number:
        raise CaseError("the boot number changed", "the same until the module restarts")
    if after.values[Kind.BAD_MAC] <= before.values[Kind.BAD_MAC]:
        raise CaseError("the next handshake left out the forged message", "a higher bad_mac")


def alarm_received(bench: Bench) -> None:
    """A master sends no counts of its own, and answers no alarm report, be it good or forged."""
    if find_alarms(_open(bench, alarms=True).extensions):
        raise CaseError("the master's ACK has extension 5", "none")
    # With a count of 0, it raises no alarm at the module.
    report = bench.far.alarm_report(bench.config.address, Kind.LATE, time.monotonic_ns())
    with undisturbed(bench):
        bench.send_octets(report, "an alarm report")
        bench.send_octets(flipped(report, -1), "a forged alarm report")
    if any(seen.header or isinstance(seen.outcome, Handled) for seen in bench.received):
        raise CaseError("the module answered an alarm report", "no answer")
