"""Drives the reference one step at a time, with every time and random value given.

Requests and results have the form that `sspp-sim play` uses, so that results can be compared whole.
"""

from dataclasses import asdict, replace
from functools import cache

from ..reference import Accepted, Handled, Module, Outcome, Refused, compact, link
from ..reference.alarms import Kind
from ..reference.bodies import ErrorCode
from ..reference.clock import Arrival
from ..reference.compact import CompactMessage
from ..reference.data import BLOCK_OCTETS, whiten
from ..reference.decoder import Decoded
from ..reference.delta import REFERENCE
from ..reference.header import Header, MessageType
from ..reference.limits import RateLimit
from ..reference.message import Message
from ..reference.peer import Peer
from ..reference.session import Session
from ..reference.settings import RandomSource, Suite
from ..reference.tables import Purpose
from ..reference.two_masters import Site
from .spec import Json, settings_of

_RANDOM_NAMES = {14: "nonce", 16: "share", 32: "private_key", 1: "session_id", 4: "boot_number"}


class ScriptedModule(Module):
    """Without what the document leaves to each implementation: when to open, and rate limits."""

    opn_for: int | None = None
    _is_short = False
    effects: list[str]  # on its current sessions, in the order that they came

    def _judge(self, message: Decoded, now_ns: int) -> Outcome:
        before = [peer.current for peer in self.peers.values()]
        outcome = super()._judge(message, now_ns)
        if any(peer.current and peer.current not in before for peer in self.peers.values()):
            self.effects.append("opened")
        elif isinstance(outcome, Handled) and outcome.message_type == MessageType.CLS:
            self.effects.append("closed")
        elif isinstance(outcome, Handled) and outcome.error_code == ErrorCode.UNKNOWN_SESSION:
            # It may only have named the previous session, while BEG goes in fragments.
            current = self.peers[outcome.peer].current
            self.effects += ["lost"] if current and current.reported_lost else []
        return outcome

    def _on_short_form(self, message: CompactMessage, arrival: Arrival) -> Accepted:
        self._is_short = True
        try:
            return super()._on_short_form(message, arrival)
        finally:
            self._is_short = False

    def _accept(
        self, peer: Peer, session: Session, header: Header, body: bytes, arrival: Arrival
    ) -> Accepted:
        """`sspp-sim play` takes a short reference or difference ahead of its end marker, if it is
        on the first open session that it could be on."""
        clear = whiten(session.receive_keys, header, body[:1]) if self.settings.delta else b""
        alike = [s for s in peer.open_sessions() if not (s.session_id ^ session.session_id) & 1]
        if self._is_short and alike[:1] == [session] and clear >= bytes([REFERENCE]):
            marker_ns = len(link.EOM) * self.settings.char_ns
            arrival = replace(arrival, line_time_ns=arrival.line_time_ns - marker_ns)
        return super()._accept(peer, session, header, body, arrival)

    def _opn_is_due(self, peer: Peer, now_ns: int) -> bool:
        if peer.address != self.opn_for:
            return False
        self.opn_for = None
        return True

    def rate_allows(self, limit: RateLimit, now_ns: int) -> bool:
        return True


class Player:
    def __init__(
        self,
        spec: Json,
        invent: RandomSource = bytes,
        module_class: type[ScriptedModule] = ScriptedModule,
    ) -> None:
        """`invent` gives any random value that `random` lacks, which is then added to it."""
        self._invent = invent
        group = spec.get("group", {})
        self.random: Json = {"session_id": group.get("id"), "share": group.get("secret")}
        self.random["boot_number"] = f"{spec.get('boot_number', 0):08x}"
        peer_keys = {int(peer): bytes.fromhex(key) for peer, key in spec["peers"].items()}
        self._whole: ScriptedModule | Site[ScriptedModule]
        if "standby" in spec:
            [primary] = peer_keys.keys() - {spec["standby"]["master"]}
            self._whole = Site(settings_of(spec), primary, peer_keys, self._draw, module_class)
            self._sides, self.module = self._whole.sides, self._whole.sides[primary]
        else:
            self._whole = self.module = module_class(settings_of(spec), peer_keys, self._draw)
            self._sides = dict.fromkeys(peer_keys, self.module)
        self.random = {}
        self.outcomes: list[Outcome] = []
        self.answer_random: Json = {}  # what the last `receive` drew for an answer in fragments
        # The reference's CRCs are slow, and scripts repeat their frames.
        self._pack = cache(self.module.pack)
        self._released: dict[tuple[bytes, bool, bool], bytes | Refused] = {}

    def _draw(self, octets: int) -> bytes:
        name = _RANDOM_NAMES[octets]
        if name not in self.random:
            value = self._invent(octets)
            self.random[name] = value[0] if octets == 1 else value.hex()
        return bytes([self.random[name]]) if octets == 1 else bytes.fromhex(self.random[name])

    def side(self, peer: int) -> ScriptedModule:
        """That is `module`, but for a site's standby."""
        return self._sides.get(peer, self.module)

    def payload(self, request: Json) -> bytes:
        if "frame" in request:
            return self._pack(bytes.fromhex(request["frame"]))
        return bytes.fromhex(request["payload"])

    def send(self, request: Json, at_ns: int) -> Json:
        module = self.side(request.get("to", 0))
        for name, more in request.get("raise", {}).items():
            assert module.alarms is not None
            module.alarms.add(Kind[name.upper()], more)
        lines = self._due(at_ns)
        match request["send"]:
            case "OPN":
                module.opn_for = request["to"]
                lines.append(module.poll(at_ns))
            case "first fragment of OPN":
                module.open_in_fragments(request["to"], at_ns)
                lines.append(module.next_fragment(request["to"], at_ns))
            case "fragment":
                lines += filter(None, [module.next_fragment(request["to"], at_ns)])
            case "token":
                lines.append(module.token(request["to"]))
            case "alarm report":
                kind = Kind[request["alarm"].upper()]
                lines += filter(None, [module.alarm_report(request["to"], kind, at_ns)])
            case "CLS":
                module.close(request["to"])
                lines += self._due(at_ns)
            case "broadcast":
                queue_ms = request.get("queue_ms", 0)
                lines.append(module.broadcast(self.payload(request), at_ns, queue_ms))
            case "DTA" | "long DTA" | "abandoned DTA" if module.can_send(request["to"], at_ns):
                lines.append(self._data(request, at_ns))
        return {"sent": sorted(line.hex() for line in lines)} if lines else {}

    def _due(self, at_ns: int) -> list[bytes]:
        return list(iter(lambda: self._whole.poll(at_ns), b""))

    def _data(self, request: Json, at_ns: int) -> bytes:
        options: Json = {name: request[name] for name in ("number", "queue_ms") if name in request}
        options["long_form"] = request["send"] == "long DTA"
        if "purpose" in request:
            options["purpose"] = Purpose(request["purpose"])
        to = request["to"]
        message = self.side(to).make_data(to, self.payload(request), at_ns, **options)
        return self._abandoned(message) if request["send"] == "abandoned DTA" else message.line

    def _abandoned(self, message: Message) -> bytes:
        """All that could be sent before the payload was known to have ended."""
        if message.compact_form is not None:
            start, fields = compact.shorten(message.header, message.compact_form)
            return compact.abandoned(start, fields + message.body)
        content = message.header.encode() + message.body
        is_padded = self.module.settings.suite is Suite.PE
        return link.abandoned(content[:-BLOCK_OCTETS] if is_padded else content)

    def receive(self, line: bytes, at_ns: int) -> Json:
        """All the octets arrive at once. An ACK's share is drawn here, as the OPN arrives."""
        peers = [side.peers[address] for address, side in self._sides.items()]
        effects: list[str] = []
        for side in self._sides.values():
            side.effects = effects
        outgoing = [peer.outgoing for peer in peers]
        self.outcomes = self._whole.receive(line, at_ns)
        self.answer_random = {}
        for peer, old_outgoing in zip(peers, outgoing, strict=True):
            if peer.outgoing not in (old_outgoing, None):
                self.answer_random = dict(self.random)
                if peer.is_being_sent(MessageType.ACK):
                    self.answer_random["session_id"] = peer.last_offered_id
        accepted = [self._accepted(o, at_ns) for o in self.outcomes if isinstance(o, Accepted)]
        learns = [asdict(learned) for peer in peers for learned in peer.learned]
        for peer in peers:
            peer.learned.clear()
        observed = {"accepted": accepted, "effects": effects, "learns": learns}
        return {name: value for name, value in observed.items() if value}

    def _accepted(self, accepted: Accepted, at_ns: int) -> Json:
        key = accepted.payload, accepted.broadcast, at_ns <= accepted.release_by_ns
        if key not in self._released:
            self._released[key] = self.module.release(accepted, at_ns)
        frame = self._released[key]
        return {
            "peer": accepted.peer,
            "payload": accepted.payload.hex(),
            "number": accepted.number,
            "broadcast": accepted.broadcast,
            "frame": frame.hex() if isinstance(frame, bytes) else None,
            "release_by_ns": max(0, accepted.release_by_ns),  # the format has no sign
        }
