"""The optional second master. The reference plays both, and the module is their site."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ... import frames
from ...reference import keys, management
from ...reference.management import ENROL, REVOKE, STATUS, enrolment_tag
from ...reference.two_masters import other_side
from ..bench import Bench
from ..far_end import LIFETIME_S, FarEnd
from ..polls import Poll
from ..verdicts import CaseError, RetryableError, SkipError, hex_of
from .requests import ask, expect, has_management
from .steps import ignore, refuse

_NO_FEATURE = "the module takes no second master, which the protocol allows"
_SHARE_OCTETS = 32


def _has_standby(bench: Bench) -> bool:
    return ask(bench, STATUS)[management.STATUS_RESPONSE.size :].startswith(b"\x01")


def _enrolment(share: bytes, tag: bytes) -> bytes:
    return ENROL + share + tag + int(time.time()).to_bytes(4)


def _enrol(bench: Bench) -> FarEnd:
    config, private_key = bench.config, os.urandom(32)
    try:
        standby, site = other_side(config.protocol, config.peer_address, config.address)
    except ValueError as error:
        raise SkipError(str(error)) from None
    if not has_management(bench):
        raise SkipError(_NO_FEATURE)
    if not bench.has_enrolled and _has_standby(bench):
        raise SkipError("the module has a key with a standby, which this case would destroy")
    bench.has_enrolled = True
    share = keys.public_share(private_key)
    request = _enrolment(share, enrolment_tag(config.key, share))
    response = ask(bench, request)
    if response.startswith(management.UNKNOWN_REQUEST):
        raise SkipError(_NO_FEATURE)
    offer = response[1 : 1 + _SHARE_OCTETS]
    expected = ENROL + offer + enrolment_tag(config.key, share, offer)
    if not response.startswith(expected):
        summary = f"the module answered an enrolment with {hex_of(response)}"
        raise CaseError(summary, "05, a public key and the right tag")
    expect(bench, request, expected, "the same enrolment again")
    key = management.enrolled_key((standby, site), (share, offer), keys.x25519(private_key, offer))
    side = replace(config, address=site, peer_address=standby, key=key, is_standby_side=True)
    return FarEnd(side, LIFETIME_S, group_sender=False)


@contextmanager
def _two_masters(bench: Bench) -> Iterator[tuple[FarEnd, FarEnd]]:
    """Each has a session, and the primary speaks. The module is left with no standby."""
    primary, standby = bench.far, _enrol(bench)
    bench.speak_as(standby)
    bench.open_session()
    bench.speak_as(primary)
    yield primary, standby
    bench.speak_as(primary)
    expect(bench, REVOKE, REVOKE, "revoke")


def _carry_to(bench: Bench, master: FarEnd, frame: bytes, what: str) -> None:
    bench.offer(frame)
    if bench.await_carried(frame).peer != master.peer.address:
        expected = f"a DTA to master {master.settings.address}"
        raise RetryableError(f"{what} went to the other master", expected)


def _poll(bench: Bench, master: FarEnd) -> None:
    poll = bench.polls.usual()
    bench.speak_as(master)
    bench.deliver(poll.request)
    _carry_to(bench, master, poll.reply, "a reply")


def enrol_standby(bench: Bench) -> None:
    """A standby that is enrolled over the line opens a session, and each master gets its reply."""
    with _two_masters(bench) as (primary, standby):
        if not _has_standby(bench):
            raise CaseError("the module's status shows no standby", "a last octet 01")
        bench.speak_as(standby)
        bench.await_short_form()
        for master in (standby, primary, standby, standby, primary):
            _poll(bench, master)


def _dnp3_poll(source: int) -> Poll:
    request = frames.dnp3(0xC4, 10, source, bytes.fromhex("c0 c1 01 3c0106"))
    return Poll(request, frames.dnp3(0x44, source, 10, bytes.fromhex("c0 c1 81 0000")))


def overtaken_request(bench: Bench) -> None:
    """Of two masters, a reply goes to the one that asked, and an unsolicited one to the latest."""
    with _two_masters(bench) as (primary, standby):
        polls = {primary: _dnp3_poll(1), standby: _dnp3_poll(2)}
        for first, latest, first_source in ((primary, standby, 1), (standby, primary, 2)):
            for master in (first, latest):
                bench.speak_as(master)
                bench.deliver(polls[master].request)
            for master in (first, latest):
                _carry_to(bench, master, polls[master].reply, "a reply")
            unsolicited = frames.dnp3(0x44, first_source, 10, bytes.fromhex("c0 d1 82 0000"))
            _carry_to(bench, latest, unsolicited, "an unsolicited response")


def other_masters_address(bench: Bench) -> None:
    """One master's message is refused with the addresses of the other's side, or one of them."""
    with _two_masters(bench) as (primary, standby):
        for master, other in ((primary, standby), (standby, primary)):
            bench.speak_as(master)
            site = other.peer.address
            moved = {"destination": site, "source": other.settings.address}
            frame = bench.polls.usual().request
            message = bench.seal(frame, long_form=True, is_plain=True)
            readdressed = message.with_header(**moved, session_id=other.session.session_id)
            refuse(bench, readdressed, "a DTA readdressed to the other side")
            header = bench.seal(frame, long_form=True, is_plain=True).header
            mixed = master.seal_data(replace(header, destination=site), master.pack(frame))
            refuse(bench, mixed, "a DTA to the site's address on the other side")
            ignore(bench, master.opn(header=moved), "an OPN under the other side's key")
            ignore(bench, master.opn(header={"destination": site}), "an OPN that mixes the sides")


def bad_enrolment(bench: Bench) -> None:
    """An enrolment with a wrong tag or a weak public key is refused, and the standby stays."""
    with _two_masters(bench) as (_, standby):
        share, weak = keys.public_share(os.urandom(32)), bytes(_SHARE_OCTETS)
        for what, request in (
            ("a wrong tag", _enrolment(share, enrolment_tag(standby.peer.key, share))),
            ("a key of all zeros", _enrolment(weak, enrolment_tag(bench.config.key, weak))),
        ):
            expect(bench, request, management.OUT_OF_STEP, f"an enrolment with {what}")
        _poll(bench, standby)
        bench.open_session()


def revoke_standby(bench: Bench) -> None:
    """Revoke ends the standby's session and its key, and the primary's go on."""
    with _two_masters(bench) as (primary, standby):
        _poll(bench, standby)
        bench.speak_as(primary)
        expect(bench, REVOKE, REVOKE, "revoke")
        if _has_standby(bench):
            raise CaseError("the module's status still shows a standby", "no last octet 01")
        bench.speak_as(standby)
        message, opn = bench.seal(bench.polls.usual().request), standby.opn()
        bench.speak_as(primary)
        refuse(bench, message, "a DTA from the revoked master")
        ignore(bench, opn, "an OPN from the revoked master")
