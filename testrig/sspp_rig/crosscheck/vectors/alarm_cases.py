"""Each rule of "Alarms"."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...bits import flipped
from ...reference import Reason
from ...reference.alarms import MAX_COUNT, report_data
from ...reference.bodies import NO_MARK, Beg, Opn
from ...reference.fragments import NAMES_DESTINATION, Fragment, Part, parse
from ...reference.session import Session
from ..spec import Json
from .conversation import DNP3_READ, Conversation

_MASTER, _SITE = 1, 2
_BOOT_NUMBER = 0xB007FA01


def cases() -> Iterator[Conversation]:
    for suite, tag_octets in (("1", 10), ("3-unkeyed", 10), ("compact", 16)):
        yield _reports(suite, tag_octets)
    yield _shared_line()
    yield _sessions()
    yield _handshakes()
    yield _not_offered()


def _with_alarms(c: Conversation, *addresses: int) -> Conversation:
    def changed(spec: Json) -> Json:
        boot = {} if spec["address"] == _MASTER else {"boot_number": _BOOT_NUMBER}
        return spec | {"alarms": True} | boot if spec["address"] in addresses else spec

    return Conversation(c.name, *map(changed, c.specs))


def _pair(name: str, suite: str = "1", **both: Any) -> Conversation:
    c = Conversation.pair(f"suite {suite}: {name}", suite, fragments=True, **both)
    return _with_alarms(c, _MASTER, _SITE)


def _raising(**counts: int) -> Json:
    return {"raise": counts}


def _report(c: Conversation, what: str, kind: str, more: int, **options: Any) -> Fragment:
    line = c.send(what, "alarm report", _SITE, alarm=kind, **_raising(**{kind: more}), **options)
    report = parse(line[1], line[2:])
    assert report is not None
    return report


def _made_report(c: Conversation, session: Session, count: str) -> bytes:
    """On a session as the master holds it."""
    suite = c.players[_MASTER].module.settings.suite
    data = report_data(suite, session.receive_keys, bytes.fromhex(count))
    return Fragment(NAMES_DESTINATION, _MASTER, Part.TOKEN, data).line


def _reports(suite: str, tag_octets: int) -> Conversation:
    c = _pair("alarm reports", suite, tag_octets=tag_octets)
    c.send("the site has counts already", "OPN", _SITE, **_raising(late=2, bad_mac=1))
    first = _report(c, "one more", "bad_mac", 1)
    c.inject("the same again does nothing", first.line, to=_MASTER)
    lost = _report(c, "is lost", "bad_mac", 2, lost=True)
    for what, at in (("wrong tag", -1), ("wrong tag: the count is changed", 1)):
        c.inject(what, replace(lost, data=flipped(lost.data, at)).line, Reason.BAD_TAG, to=_MASTER)
    _report(c, "makes good the lost one", "bad_mac", 1)
    c.inject("a lower count does nothing", lost.line, to=_MASTER)
    _report(c, "a count with escapes", "replayed", 0xFA0564)
    _report(c, "a count stops at 2^28 - 1", "replayed", MAX_COUNT)
    c.inject("an unknown kind does nothing", _made_report(c, c.session(), "f0000001"), to=_MASTER)
    c.inject("a site takes no report", replace(first, address=_SITE).line, Reason.UNKNOWN_SESSION)
    c.send("a request", frame=DNP3_READ)
    return c


def _shared_line() -> Conversation:
    name = "suite compact: alarm reports on a shared line"
    c = _with_alarms(Conversation.shared(name, "compact", devices=2, fragments=True), 1, 2, 3)
    c.handshake().handshake(_MASTER, 3)
    lost = _report(c, "is lost", "plaintext_port_lost", 1, lost=True)
    moved = replace(lost, address=3)
    c.inject("wrong tag: it names the other site", moved.line, Reason.BAD_TAG, to=_MASTER)
    c.inject("wrong peer", replace(moved, address=4).line, Reason.UNKNOWN_SOURCE, to=_MASTER)
    c.inject("the report itself", lost.line, to=_MASTER)
    for kind in ("plaintext_port_back", "ciphertext_port_lost", "config_changed"):
        _report(c, "another kind", kind, 1)
    return c


def _sessions() -> Conversation:
    c = _pair("alarms across sessions").handshake()
    old = c.session()
    _report(c, "is lost", "late", 3, lost=True)
    c.send("a rekey, whose ACK makes that good", "OPN")
    c.inject("on the previous session", _made_report(c, old, "30000004"), to=_MASTER)
    c.send("ends the previous session", "DTA", _SITE, frame=DNP3_READ)
    line = _made_report(c, old, "30000005")
    c.inject("wrong tag: that session is forgotten", line, Reason.BAD_TAG, to=_MASTER)

    c.send("tells nothing yet", "OPN", _SITE, lost_answers=("BEG",), **_raising(replayed=1))
    _report(c, "wrong tag: the session is only offered", "bad_mac", 1, reason=Reason.BAD_TAG)
    c.send("stands in for BEG, so the OPN's counts are taken", "DTA", _SITE, frame=DNP3_READ)

    c.send("makes an OPN", "first fragment of OPN", _SITE)
    _report(c, "between fragments, which it leaves alone", "bad_mac", 1)
    while c.players[_SITE].module.peers[_MASTER].outgoing:
        c.send("more of the OPN", "fragment", _SITE)
    return c


def _handshakes() -> Conversation:
    """The site's messages are only put on the line, so that it can seem to restart."""
    c = _pair("alarms in handshakes")

    def open_with(what: str, value: str) -> Session:
        extensions = bytes.fromhex(f"010150 05{len(bytes.fromhex(value)):02x} {value}")
        opn = Opn(1, 1, 10, 1, 0, NO_MARK, 3600, bytes(range(16)), extensions)
        c.inject(what, c.control("OPN", opn.encode(), to_first=True), to=_MASTER)
        offer = c.players[_MASTER].module.peers[_SITE].offers[-1]
        beg = Beg(offer.opn_nonce, offer.ack_nonce, 0).encode()
        c.inject("opens it", c.control("BEG", beg, to_first=True), to=_MASTER)
        return offer

    session = open_with("too short an extension counts as none", "000001")
    line = _made_report(c, session, "10000001")
    c.inject("so the session has no alarms", line, Reason.UNKNOWN_SESSION, to=_MASTER)
    what = "kinds out of order, repeated and unknown, and a count cut short"
    open_with(what, "00000001 30000001 10000005 10000002 00000009 80000009 200000")
    open_with("one count is lower, and one higher", "00000001 10000004 30000003")
    session = open_with("another boot number", "00000002 10000001")
    c.inject("the other counts began again at 0", _made_report(c, session, "30000001"), to=_MASTER)
    return c


def _not_offered() -> Conversation:
    c = Conversation.pair("suite 1: a site with alarms, and a master without", "1", fragments=True)
    c = _with_alarms(c, _SITE)
    c.send("its ACK has no flag 40", "OPN", _SITE, **_raising(bad_mac=1))
    c.send("its ACK has no flag 40, and no counts", "OPN")
    line = _made_report(c, c.session(), "10000001")
    c.inject("a length that is not allowed", line, Reason.BAD_FRAGMENT_LENGTH, to=_MASTER)
    return c
