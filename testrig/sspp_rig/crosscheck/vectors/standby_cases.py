"""A site of two masters."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...reference import Reason, scada
from ...reference.compact import Form
from ...reference.header import MessageType, control_header, data_header
from ...reference.settings import NS_PER_MS, PROTOCOLS
from ...reference.two_masters import other_side
from ..drafts import Draft
from ..spec import Json, module_spec
from .conversation import (
    DNP3_READ,
    GROUP,
    KEY,
    OTHER_KEY,
    RTU_BROADCAST,
    RTU_READ,
    RTU_REPLY,
    Conversation,
)

_PRIMARY, _SITE = 1, 2
# With the primary's id, so that only the source tells the two groups apart.
_STANDBY_GROUP = GROUP | {"secret": bytes(range(0xC0, 0xD0)).hex()}
# A request, its reply and a broadcast
_FRAMES = {
    "dnp3": (
        DNP3_READ,
        scada.dnp3_frame(bytes.fromhex("0a 44 0100 0a00 c0c1810000")),
        scada.dnp3_frame(bytes.fromhex("08 c4 ffff 0100 c0c118")),
    ),
    "modbus-rtu": (RTU_READ, RTU_REPLY, RTU_BROADCAST),
}


class _Side(NamedTuple):
    name: str
    master: int
    site: int


def cases() -> Iterator[Conversation]:
    yield _polls("1", "dnp3", shared=True)
    yield _polls("compact", "modbus-rtu", shared=True)
    yield _polls("1", "modbus-rtu", shared=False)
    yield _polls("compact", "dnp3", shared=False)
    yield _fragments()


def _two_masters(
    name: str, suite: str, protocol: str, *, shared: bool, **all_: bool
) -> tuple[Conversation, _Side, _Side]:
    """With a session on each side."""
    standby, address = other_side(PROTOCOLS[protocol], _PRIMARY, _SITE)
    specs = [
        module_spec(_PRIMARY, {_SITE: KEY}, suite),
        module_spec(_SITE, {_PRIMARY: KEY, standby: OTHER_KEY}, suite),
        module_spec(standby, {address: OTHER_KEY}, suite, line="shared-master"),
    ]
    specs[1]["standby"] = {"master": standby, "address": address}
    if shared:
        specs[0] |= {"line": "shared-master", "group": GROUP}
        specs[1] |= {"line": "shared-device"}
        specs[2] |= {"group": _STANDBY_GROUP}
    for spec in specs:
        spec |= {"protocol": protocol, "numbered": protocol != "dnp3", **all_}
    c = Conversation(f"suite {suite}: {name}", *specs).handshake().handshake(standby, _SITE)
    return c, _Side("primary", _PRIMARY, _SITE), _Side("standby", standby, address)


def _poll(c: Conversation, side: _Side) -> tuple[bytes, bytes]:
    request, reply, _ = _FRAMES[c.specs[0]["protocol"]]
    number: Json = {"number": 7} if c.specs[0]["numbered"] else {}
    c.now_ms += 600
    return (
        c.send(f"the {side.name}'s request", "DTA", side.master, _SITE, frame=request, **number),
        c.send(f"a reply to the {side.name}", "DTA", _SITE, side.master, frame=reply, **number),
    )


def _polls(suite: str, protocol: str, *, shared: bool) -> Conversation:
    name = f"two masters of {protocol} on a {'shared' if shared else 'point-to-point'} line"
    c, primary, standby = _two_masters(name, suite, protocol, shared=shared)
    for side, other in ((primary, standby), (standby, primary)):
        for kind, line in zip(("request", "reply"), _poll(c, side), strict=True):
            what = f"wrong peer: that {kind}, at the {other.name}"
            c.inject(what, line, _reason_at_other_master(line), to=other.master)
        if shared:
            frame = _FRAMES[protocol][2]
            c.send(f"the {side.name}'s broadcast", "broadcast", side.master, _SITE, frame=frame)
        _refusals(c, side, other)
    _poll(c, primary)
    c.send("ends only the primary's session", "CLS")
    _poll(c, standby)
    return c


def _reason_at_other_master(line: bytes) -> Reason:
    form = line[1] & ~1
    if form in (Form.FROM_LOWER, Form.FROM_HIGHER):
        return Reason.WRONG_FRAMING
    return Reason.UNKNOWN_SOURCE if form == Form.TO_MASTER else Reason.WRONG_DESTINATION


def _refusals(c: Conversation, side: _Side, other: _Side) -> None:
    master = c.players[side.master].module
    settings, peer = master.settings, master.peers[side.site]
    session, others = peer.current, c.players[other.master].module.peers[other.site].current
    assert session is not None
    assert others is not None
    timestamp_ms = session.clock_ms(c.now_ms * NS_PER_MS)
    number = timestamp_ms % 256 if session.numbered else None
    header = data_header(side.site, side.master, session.session_id, timestamp_ms, number)
    dta = Draft(settings, header, b"", session.send_keys, Form.LONG if settings.compact else None)
    dta = dta.with_payload(master.pack(_FRAMES[c.specs[0]["protocol"]][0]))
    header = control_header(MessageType.OPN, side.site, side.master, bytes(range(14)))
    opn = Draft(settings, header, bytes.fromhex(c.messages[0]["body"]), peer.key)

    moved = {"destination": other.site, "source": other.master}
    moved_dta = dta.sealed().with_header(**moved, session_id=others.session_id)
    readdressed = {"OPN": opn.sealed().with_header(**moved), "DTA": moved_dta}
    if settings.compact:
        readdressed["short DTA"] = replace(moved_dta, compact_form=Form.FROM_MASTER)
    for kind, message in readdressed.items():
        what = f"bad tag: the {side.name}'s {kind}, with the addresses of the {other.name}'s side"
        c.inject(what, message.line, Reason.BAD_TAG)
    # That of the standby's side, since the primary's refuses it too.
    reason = Reason.UNKNOWN_SOURCE if side.master == _PRIMARY else Reason.WRONG_DESTINATION
    for kind, draft in (("OPN", opn), ("DTA", dta)):
        what = f"wrong peer: the {side.name}'s {kind} with a right tag, to the site's other address"
        c.inject(what, draft.with_header(destination=other.site), reason)


def _fragments() -> Conversation:
    name = "two masters rekey at once in fragments, on a point-to-point line"
    c, *sides = _two_masters(name, "compact", "dnp3", shared=False, fragments=True)
    for side in sides:
        c.send(f"the {side.name} makes an OPN", "first fragment of OPN", side.master, _SITE)
    standby = sides[1]
    for kind in ("OPN", "ACK", "BEG"):
        if kind == "ACK":
            c.send("lets the site send the standby one fragment", "token", standby.master, _SITE)
        routes = {s: (_SITE, s.master) if kind == "ACK" else (s.master, _SITE) for s in sides}
        # The two sides' messages are equally long, so they end together.
        sender, to = routes[sides[0]]
        while c.players[sender].side(to).peers[to].outgoing:
            for side, route in routes.items():
                c.send(f"a fragment of {kind}, on the {side.name}'s side", "fragment", *route)
    for side in sides:
        _poll(c, side)
    return c
