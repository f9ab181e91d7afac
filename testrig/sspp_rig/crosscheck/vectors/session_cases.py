"""Each control message, and a session's life, in every suite."""

from collections.abc import Iterator

from ...reference import Reason, scada
from ..spec import module_spec
from .conversation import (
    DNP3_READ,
    FIRST_SUITES,
    KEY,
    RTU_BROADCAST,
    RTU_READ,
    RTU_REPLY,
    Conversation,
)

_DNP3_REPLY = scada.dnp3_frame(bytes.fromhex("184401000a00") + bytes(range(0xC0, 0xD3)))


def cases() -> Iterator[Conversation]:
    for suite in FIRST_SUITES:
        yield life(suite)
    for suite in FIRST_SUITES:
        yield shared_line(suite)
    for suite in ("1", "compact"):
        yield _recovery(suite)
    yield _other_settings("another suite draws ERR 2", Reason.WRONG_SUITE, "1", suite="3")
    yield _other_settings(
        "another tag length draws ERR 2", Reason.WRONG_SUITE, "compact", tag_octets=16
    )
    yield _other_settings(
        "another protocol draws ERR 3", Reason.WRONG_PROTOCOL, "1", protocol="modbus-rtu"
    )
    yield _lost_beg("1", None)
    yield _lost_beg("3-unkeyed", Reason.UNKNOWN_SESSION)


def life(suite: str) -> Conversation:
    tag = {"tag_octets": 16} if suite == "compact-cut-through" else {}
    c = Conversation.pair(f"suite {suite}: open, data both ways, close", suite, (1, 2), **tag)
    c.handshake()
    c.send("a request", frame=DNP3_READ)
    c.send("a reply of two blocks", "DTA", 2, frame=_DNP3_REPLY)
    c.send(
        "given up after 16 octets", "abandoned DTA", payload=DNP3_READ[:16], reason=Reason.ABANDONED
    )
    if suite.startswith("compact"):
        c.send("the long form", "long DTA", frame=DNP3_READ)
        c.send("a rekey: the new id has the other lowest bit", "OPN", 2)
        c.send("a request on the new session", frame=DNP3_READ)
        c.send("from the higher address on the new session", "DTA", 2, frame=DNP3_READ)
    c.send("closes the session", "CLS")
    return c


def shared_line(suite: str) -> Conversation:
    devices = 2 if suite == "compact" else 1
    c = Conversation.shared(f"suite {suite}: shared line, numbers and broadcast", suite, devices)
    if suite == "2":
        c.name += "; the group clock passes 2^32"
        c.now_ms = 2**32 - 1000
    # The group goes in BEG if the master opens, and otherwise in ACK.
    c.handshake(2 if suite in ("2", "3", "compact-cut-through") else 1)
    c.now_ms += 300
    c.send("a numbered request", frame=RTU_READ, number=7)
    c.send("its reply", "DTA", 2, frame=RTU_REPLY, number=7)
    line = c.send("a broadcast", "broadcast", frame=RTU_BROADCAST)
    if suite == "2":
        c.now_ms += 1000
        c.send("a broadcast under the next keys", "broadcast", frame=RTU_BROADCAST)
    if suite in ("1", "compact"):
        c.inject("replay: the broadcast again", line, Reason.REPLAYED)
        c.send(
            "a broadcast for one device", "broadcast", frame=RTU_READ, reason=Reason.NOT_A_BROADCAST
        )
        c.send(
            "a late broadcast", "broadcast", frame=RTU_BROADCAST, late_ms=3100, reason=Reason.LATE
        )
    if suite == "compact":
        c.inject("a broadcast to a module with no session", line, Reason.UNKNOWN_GROUP, to=3)
        c.handshake(1, 3)
        c.inject("a broadcast from before the handshake", line, Reason.REPLAYED, to=3)
        c.now_ms += 300
        line = c.send("to the second device", "DTA", 1, 3, frame=RTU_READ, number=8)
        c.inject("wrong address: the same, at the first", line, Reason.WRONG_DESTINATION)
        c.send("its reply", "DTA", 3, frame=RTU_REPLY, number=8)
        c.send(
            "no stamp is left for the number: the long form", "DTA", 3, frame=RTU_REPLY, number=8
        )
        c.send("a rekey", "OPN", 1, 2)
        c.now_ms += 300
        c.send("a request with the other lowest bit", frame=RTU_READ, number=9)
        c.send("its reply", "DTA", 2, frame=RTU_REPLY, number=9)
    return c


def _recovery(suite: str) -> Conversation:
    c = Conversation.pair(f"suite {suite}: a lost session draws ERR 1", suite).handshake()
    c.send("forgets the session, and the peer does not hear", "CLS", 2, lost=True)
    c.send("on a session that the peer lacks", frame=DNP3_READ, reason=Reason.UNKNOWN_SESSION)
    c.inject(
        "replay: the ERR again", bytes.fromhex(c.messages[-1]["line"]), Reason.NAMES_NOTHING, to=1
    )
    c.send("names the old session, and opens a new one", "OPN")
    c.send("on the new session", frame=DNP3_READ)
    return c


def _other_settings(name: str, reason: Reason, own_suite: str, **other: object) -> Conversation:
    c = Conversation(
        name, module_spec(1, {2: KEY}, own_suite), module_spec(2, {1: KEY}, own_suite) | other
    )
    c.send("asks for what the peer does not have", "OPN", reason=reason)
    return c


def _lost_beg(suite: str, reason: Reason | None) -> Conversation:
    c = Conversation.pair(f"suite {suite}: BEG is lost", suite)
    c.send("asks for a session", "OPN", lost_answers=("BEG",))
    what = "an unkeyed tag cannot stand in for BEG" if reason else "stands in for BEG"
    c.send(what, frame=DNP3_READ, reason=reason)
    return c
