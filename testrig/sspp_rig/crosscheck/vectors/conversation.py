"""Records what two or more reference modules say to each other, as one case of the vectors."""

from itertools import count, islice
from typing import Any, Self

from ...reference import Accepted, Reason, Refused, scada
from ...reference.compact import Form
from ...reference.header import MessageType, control_header, data_header
from ...reference.session import Session
from ...reference.settings import NS_PER_MS, SUITES
from ..drafts import Draft
from ..player import Player
from ..spec import Json, address_for, module_spec
from .intermediates import intermediates

KEY = bytes(range(32))
OTHER_KEY = bytes(range(32, 64))
GROUP = {"id": 0x47, "secret": bytes(range(0xE0, 0xF0)).hex()}

# `compact-delta` has its cases at the end of the file.
FIRST_SUITES = [suite for suite in SUITES if suite != "compact-delta"]

DNP3_READ = bytes.fromhex("05640bc40a000100acd1c0c1013c0106f973")
RTU_READ = scada.rtu_frame(bytes.fromhex("1103006b0003"))
RTU_REPLY = scada.rtu_frame(bytes.fromhex("110302ae41"))
RTU_BROADCAST = scada.rtu_frame(bytes.fromhex("000600010003"))

# Far enough apart that no sensible limit on the rate of ERRs leaves one out.
ERR_INTERVAL_MS = 2000


def outcome_of(player: Player, observed: Json) -> str:
    if accepted := observed.get("accepted"):
        return "delivered" if accepted[0]["frame"] else "discarded"
    is_handled = any(not isinstance(outcome, Refused) for outcome in player.outcomes)
    return "handled" if is_handled else "refused"


class Conversation:
    """A message arrives after exactly its line time, unless it is said to be `late_ms` more."""

    def __init__(self, name: str, *specs: Json) -> None:
        self.name, self.specs = name, specs
        self._octets = (value % 256 for value in count(0x40))
        self.players = {spec["address"]: Player(spec, self._invent) for spec in specs}
        self.first, self.second = list(self.players)[:2]
        self.messages: list[Json] = []
        self.now_ms = 1000

    @classmethod
    def pair(cls, name: str, suite: str, addresses: tuple[int, int] = (1, 2), **both: Any) -> Self:
        a, b = addresses
        specs = module_spec(a, {b: KEY}, suite, **both), module_spec(b, {a: KEY}, suite, **both)
        return cls(name, *specs)

    @classmethod
    def shared(cls, name: str, suite: str, devices: int = 1, **all_: Any) -> Self:
        all_ = {"protocol": "modbus-rtu", "numbered": True, **all_}
        keys = dict(list({2: KEY, 3: OTHER_KEY}.items())[:devices])
        master = module_spec(1, keys, suite, line="shared-master", group=GROUP, **all_)
        others = (module_spec(a, {1: keys[a]}, suite, line="shared-device", **all_) for a in keys)
        return cls(name, master, *others)

    def _invent(self, length: int) -> bytes:
        return bytes(islice(self._octets, length))

    def as_json(self) -> Json:
        return {"name": self.name, "modules": self.specs, "messages": self.messages}

    # Messages that a module sends

    def handshake(self, opener: int | None = None, answerer: int | None = None) -> Self:
        """OPN, and the ACK and BEG that answer it."""
        self.send("asks for a session", "OPN", opener, answerer)
        return self

    def send(
        self,
        what: str,
        send: str = "DTA",
        sender: int | None = None,
        to: int | None = None,
        *,
        lost: bool = False,
        lost_answers: tuple[str, ...] = (),
        late_ms: int = 0,
        reason: Reason | None = None,
        **fields: Any,
    ) -> bytes:
        sender = sender or self.first
        to = to or (self.second if sender == self.first else self.first)
        request = {k: v.hex() if isinstance(v, bytes) else v for k, v in fields.items()}
        player = self.players[sender]
        if send.endswith(("DTA", "broadcast")):
            request["payload"] = player.payload(request).hex()
        self.now_ms += 2
        peer = address_for(self.specs, sender, to)
        [line] = player.send({"send": send, "to": peer, **request}, self._now_ns)["sent"]
        message = self._sent(what, send, sender, to, request, line)
        self._carry(message, lost, late_ms, reason, lost_answers)
        return bytes.fromhex(line)

    def _sent(self, what: str, send: str, sender: int, to: int, fields: Json, line: str) -> Json:
        player, peer = self.players[sender], address_for(self.specs, sender, to)
        module = player.side(peer)
        random, player.random = player.random, {}
        random.pop("session_id", None)  # or the jitter of a retry
        if send == "ACK":
            random["session_id"] = module.peers[peer].offers[-1].session_id
        message = {"what": what, "send": send, "from": sender, "to": to, "sent_ms": self.now_ms}
        message |= ({"random": random} if random else {}) | fields
        return message | intermediates(module, peer, send, bytes.fromhex(line)) | {"line": line}

    # Messages that are put on the line

    def inject(
        self,
        what: str,
        line: bytes | Draft,
        reason: Reason | None = None,
        *,
        to: int | None = None,
        late_ms: int = 0,
    ) -> None:
        """Checks that the reference refuses it for this reason, or with none that it does not."""
        octets = line.line() if isinstance(line, Draft) else line
        message = {"what": what, "to": to or self.second, "line": octets.hex()}
        self._carry(message, False, late_ms, reason, ())

    def session(self) -> Session:
        """The first module's, with the second."""
        session = self.players[self.first].module.peers[self.second].current
        assert session is not None
        return session

    def data(
        self, payload: bytes, ahead_ms: int = 0, *, long_form: bool = False, to_first: bool = False
    ) -> Draft:
        """A DTA between the first module and the second, which starts now."""
        to, source = (self.first, self.second) if to_first else (self.second, self.first)
        module = self.players[source].module
        settings, session = module.settings, module.peers[to].current
        assert session is not None
        timestamp_ms = session.clock_ms(self._now_ns) + ahead_ms
        header = data_header(to, source, session.session_id, timestamp_ms)
        short_form = Form.FROM_HIGHER if to_first else Form.FROM_LOWER
        form = (Form.LONG if long_form else short_form) if settings.compact else None
        return Draft(settings, header, b"", session.send_keys, form).with_payload(payload)

    def control(self, kind: str, body: bytes, *, to_first: bool = False) -> Draft:
        to, source = (self.first, self.second) if to_first else (self.second, self.first)
        header = control_header(MessageType[kind], to, source, self._invent(15)[:14])
        return Draft(self.players[source].module.settings, header, body, KEY)

    def last_body(self) -> bytes:
        return bytes.fromhex(self.messages[-1]["body"])

    # Receiving

    @property
    def _now_ns(self) -> int:
        return self.now_ms * NS_PER_MS

    def _carry(
        self,
        message: Json,
        lost: bool,
        late_ms: int,
        reason: Reason | None,
        lost_answers: tuple[str, ...],
    ) -> None:
        line, to = bytes.fromhex(message["line"]), message["to"]
        self.messages.append(message)
        self.now_ms += len(line) + late_ms
        if lost:
            message["outcome"] = "not-received"
            return
        player = self.players[to]
        observed = player.receive(line, self._now_ns)
        last = player.outcomes[-1] if player.outcomes else None
        refusal = player.module.release(last, self._now_ns) if isinstance(last, Accepted) else last
        if (refusal.reason if isinstance(refusal, Refused) else None) != reason:
            raise ValueError(f"{self.name}: {message['what']}: {refusal!r}, and not {reason}")
        for accepted in observed.get("accepted", ()):
            names = ("frame", "payload", "number")
            message |= {name: accepted[name] for name in names if accepted[name] is not None}
        message |= {"arrives_ms": self.now_ms, "outcome": outcome_of(player, observed)}
        if "effects" in observed:
            message["session"] = observed["effects"]
        if "learns" in observed:
            message["learns"] = observed["learns"]
        if player.answer_random:
            message["answer_random"] = player.answer_random
        self._answer(message, lost_answers)

    def _answer(self, message: Json, lost_answers: tuple[str, ...]) -> None:
        answerer, at_ms = message["to"], self.now_ms + 2
        player = self.players[answerer]
        for line in player.send({"send": "answer"}, at_ms * NS_PER_MS).get("sent", ()):
            self.now_ms = at_ms
            send = message["answer"] = MessageType(int(line[4:6], 16)).name
            peers = player.module.peers
            to = message.get("from") or next(iter(peers))
            answer = self._sent("answers", send, answerer, to, {}, line)
            # A module that did not send the cause has no use for the answer.
            self._carry(
                answer, send in lost_answers or "from" not in message, 0, None, lost_answers
            )
            self.now_ms += ERR_INTERVAL_MS if send == "ERR" else 0
        player.random = {}
