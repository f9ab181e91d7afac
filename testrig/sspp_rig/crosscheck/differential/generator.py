"""Makes one script from a seed, and notes what the reference does at each step."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from ...reference import Accepted, Handled, Line, Refused, delta, link
from ...reference.fragments import MAX_AGE
from ...reference.header import MAX_QUEUE_MS, MessageType
from ...reference.peer import Peer
from ...reference.session import Session
from ...reference.settings import NS_PER_MS, NS_PER_S
from ...reference.tables import MasterTable, Purpose
from ..player import ScriptedModule
from ..spec import Json
from . import choices, fragment_damage, genuine, line_damage, sealed_damage, time_damage  # noqa: F401
from .damage import ANY, CONTROL, DAMAGES, FRAGMENTS
from .genuine import Message
from .world import World

MESSAGES_PER_SCRIPT = 250
UNDAMAGED = "none"
ERR_START = (link.SOM + bytes([MessageType.ERR])).hex()

# Whole, or in a first fragment
_OPN_START = re.compile(rb"\xfa(\xa1|[\xe0\xe1].{2,4}[\x41-\x7f])\x21", re.DOTALL)
_DAMAGED_SHARE = 0.6


@dataclass(frozen=True)
class Step:
    what: str
    request: Json
    expected: Json
    may_omit_err: bool = False


def _form_of(world: World, accepted: Accepted) -> str:
    first = accepted.body[0]
    if world.settings.is_master_of(accepted.peer):
        return f"reply: {delta.reply_form(accepted.body).name}"
    if first < delta.REFERENCE:
        return "no poll" if first == delta.NO_POLL else "whole poll"
    return "reference with a difference" if accepted.body[2:] else "reference"


class Script:
    def __init__(self, seed: int, module_class: type[ScriptedModule]) -> None:
        self.seed = seed
        self.world = world = World(seed, module_class)
        self.steps: list[Step] = []
        self.tally: Counter[tuple[str, str, bool]] = Counter()  # kind, damage, whether accepted
        self.seen: Counter[str] = Counter()  # reasons for refusing, and forms of body
        self._damages = {
            kind: [d for d in DAMAGES if kind in d.kinds and d.applies(world.settings)]
            for kind in ANY + FRAGMENTS
        }
        self._lost: set[Session | None] = set()  # to an ERR 1, or to clocks that may have parted
        self._next_opn_ns = self._next_err_ns = self._held_until_ns = self._unsure_until_ns = 0
        while self.tally.total() < MESSAGES_PER_SCRIPT:
            self._move()

    def _move(self) -> None:
        world = self.world
        peer = world.rng.choice(list(world.module.peers.values()))
        world.now_ns += world.rng.randrange(world.rng.choice((2, 50, 500)) * NS_PER_MS)
        for other in world.module.peers.values():
            if other.outgoing and other.outgoing.age(world.now_ns) > MAX_AGE:  # see `choices`
                self._send({"send": "fragment", "to": other.address})
                self._send({"send": "answer"})
        has_session = peer.current is not None
        has_group = peer.current is not None and peer.current.group is not None
        is_member = world.settings.line is Line.SHARED_DEVICE
        moves: dict[Callable[[World, Peer], Message | None], float] = {
            genuine.dta: 50 if peer.sessions() else 5,
            genuine.broadcast: 35 if has_group else 3 if is_member else 0.5,
            genuine.opn: 3 if peer.sessions() else 20,
            genuine.ack: 25 if peer.awaited else 0.5,
            genuine.beg: 25 if peer.offers else 0.5,
            genuine.cls: 1.5,
            genuine.err: 3,
            self._open: 2 if has_session or peer.awaited else 20,
            self._send_data: (40 if world.settings.delta else 8) if has_session else 0.5,
            self._send_fragments: 25 if peer.outgoing else 0.3 * world.settings.fragments,
            self._close: 0.1,
            self._wait: 0.7,
        }
        [move] = world.rng.choices(list(moves), list(moves.values()))
        if message := move(world, peer):
            share = 0.35 if world.settings.fragments else 0.02
            if message.kind in CONTROL and world.chance(share):
                genuine.cut_up(world, peer, message)
            self._deliver(message)

    # What the module is asked to do

    def _open(self, world: World, peer: Peer) -> None:
        in_fragments = world.settings.fragments and world.chance(0.3)
        self._send({"send": "first fragment of OPN" if in_fragments else "OPN", "to": peer.address})
        self._send({"send": "answer"})  # any BEG that it displaced

    def _send_fragments(self, world: World, peer: Peer) -> None:
        self._send({"send": "answer"})
        if world.settings.line is Line.SHARED_MASTER and world.chance(0.2):
            self._send({"send": "token", "to": peer.address})
        for _ in range(world.rng.randint(1, 9) if peer.outgoing else 1):
            self._send({"send": "fragment", "to": peer.address})

    def _close(self, world: World, peer: Peer) -> None:
        self._send({"send": "CLS", "to": peer.address})
        world.arrived.clear()  # see `choices`

    def _send_data(self, world: World, peer: Peer) -> None:
        while peer.owes_beg:
            self._send({"send": "answer"})
            if (
                world.module.can_send(peer.address, world.now_ns)
                and peer.previous not in self._lost
            ):
                break
            self._send({"send": "fragment", "to": peer.address})  # see `choices`
        session = peer.sending_session()
        if session and session.reported_lost and world.now_ns < self._held_until_ns:
            return
        send, frames = world.rng.choice(("DTA", "DTA", "DTA", "long DTA")), world.frames
        if world.settings.compact and session and session.numbered:
            send = "DTA"  # this and the wait are explained in `choices`
            if world.settings.group_sender:
                world.now_ns = max(world.now_ns, self._unsure_until_ns)
        if world.settings.group_sender and world.chance(0.3):
            send, frames = "broadcast", world.broadcast_frames
        frame, number = world.rng.choice(frames).hex(), world.rng.randrange(256)
        request = {"send": send, "to": peer.address, "frame": frame, "number": number}
        if world.chance(0.3):
            request["queue_ms"] = world.queue_ms() if world.chance(0.8) else MAX_QUEUE_MS + number
        if world.settings.delta and send != "broadcast" and world.chance(0.9):
            self._give_purpose(peer, request)
        self._send(request)
        if send == "broadcast":
            self._unsure_until_ns = world.now_ns + choices.TIMESTAMP_LAG_NS

    def _give_purpose(self, peer: Peer, request: Json) -> None:
        """And mostly a payload that is like one in the table."""
        world, table = self.world, peer.table
        if isinstance(table, MasterTable):
            request["purpose"] = Purpose.POLL
            payload = table.awaited[0].slot.request if table.awaited else b""
        else:
            request["purpose"] = Purpose.REPLY if world.chance(0.7) else Purpose.LAST_REPLY
            poll = table.answering
            payload = world.varied(poll.slot.frame(poll.next_index) or b"\0") if poll else b""
        if len(payload) > 1 and world.chance(0.7):
            del request["frame"]
            request["payload"] = payload.hex()

    def _wait(self, world: World, peer: Peer) -> None:
        """Long enough for drift, for a short timestamp to wrap, or for a session to end."""
        world.now_ns += world.rng.choice((5, 20, 38, 70, 1000)) * NS_PER_S
        if peer.current is not None and world.chance(0.3):
            settings = world.settings
            grace_ns = settings.max_delay_ns + link.MAX_CONTENT_OCTETS * settings.char_ns
            end_ns = peer.current.epoch_ns + peer.current.lifetime_ns
            after_ns = world.rng.choice((-peer.current.head_start_ns, grace_ns))
            near_ns = end_ns + after_ns - 500 * NS_PER_MS
            world.now_ns = max(world.now_ns, near_ns)
        if world.chance(0.2):
            world.restart_group()

    def _send(self, request: Json) -> None:
        world, player = self.world, self.world.player
        offers = [offer for peer in world.module.peers.values() for offer in peer.offers]
        expected = player.send(request, world.now_ns)
        random, player.random = player.random, {}
        for peer in world.module.peers.values():
            if peer.offers and peer.offers[-1] not in offers:
                random["session_id"] = peer.offers[-1].session_id

        lines: list[str] = expected.get("sent", [])
        errs = sum(line.startswith(ERR_START) for line in lines)
        may_omit_err = errs > 1 or (errs == 1 and world.now_ns < self._next_err_ns)
        request = {**request, "random": random, "at_ns": world.now_ns}
        self.steps.append(Step(f"send {request['send']}", request, expected, may_omit_err))
        if errs:
            self._next_err_ns = world.now_ns + choices.err_interval_ns(world.settings)
        for line in map(bytes.fromhex, lines):
            is_whole = not request["send"].startswith(("f", "token"))
            if is_whole and (request["send"] != "answer" or world.chance(0.1)):
                world.sent.append(line)
            if request["send"].endswith("DTA"):
                world.last_data = line, world.now_ns
            world.now_ns += len(line) * world.settings.char_ns

    # What it is given

    def _deliver(self, message: Message) -> None:
        world, damage_name = self.world, UNDAMAGED
        if world.chance(_DAMAGED_SHARE):
            is_cut_wrong = message.draft.cut and world.chance(0.5)
            damages = self._damages[FRAGMENTS[0] if is_cut_wrong else message.kind]
            [damage] = world.rng.choices(damages, [damage.weight for damage in damages])
            untouched = message.draft, None, None
            damage.spoil(world, message)
            if (message.draft, message.line, message.arrives_ns) != untouched:
                damage_name = damage.name
        line = message.draft.line() if message.line is None else message.line
        if not line:
            return
        ends_itself = bool(message.draft.covered) and message.draft.body >= bytes([delta.REFERENCE])
        if ends_itself:
            line = choices.with_end_marker_after_tag(message.draft, line)
        if world.settings.fragments:
            line = choices.with_fragments_outside_messages(world.module.decoder, line)
        arrives_ns = self._arrival_ns(message, line)
        is_accepted = False
        # In two parts, since a short form's timestamp is restored before the message ends.
        at = world.rng.randrange(len(line)) if world.chance(0.1) and not ends_itself else 0
        for part, at_ns in ((line[:at], world.now_ns), (line[at:], arrives_ns)):
            if part:
                is_accepted |= self._receive(f"{message.kind}, damage: {damage_name}", part, at_ns)
        self.tally[message.kind, damage_name, is_accepted] += 1
        if len(line) < 1000:
            world.arrived.append(line)

    def _arrival_ns(self, message: Message, line: bytes) -> int:
        world, arrives_ns = self.world, message.arrives_ns
        if _OPN_START.search(line):
            world.now_ns = max(world.now_ns, self._next_opn_ns)
        if arrives_ns is None:
            clock = message.clock
            starts_ns = clock.epoch_ns + message.timestamp_ms * NS_PER_MS if clock else world.now_ns
            delay_ns = world.rng.randrange(20 * NS_PER_MS)
            arrives_ns = starts_ns + len(line) * world.settings.char_ns + delay_ns
        arrives_ns = max(arrives_ns, world.now_ns)
        if _OPN_START.search(line):
            self._next_opn_ns = arrives_ns + choices.ack_interval_ns(world.settings)
        return arrives_ns

    def _receive(self, what: str, octets: bytes, at_ns: int) -> bool:
        world = self.world
        world.now_ns = at_ns = max(at_ns, world.now_ns)
        expected = world.player.receive(octets, at_ns)
        request: Json = {"at_ns": at_ns, "line": octets.hex()}
        if world.player.answer_random:
            request["answer_random"] = world.player.answer_random
        self.steps.append(Step(what, request, expected))
        outcomes = world.player.outcomes
        self.seen.update(o.reason.name for o in outcomes if isinstance(o, Refused))
        if world.settings.delta:
            self.seen.update(
                _form_of(world, o) for o in outcomes if isinstance(o, Accepted) and not o.broadcast
            )
        self._lost |= {peer.current for peer in world.module.peers.values() if peer.session_wanted}
        if "lost" in expected.get("effects", ()):
            self._held_until_ns = at_ns + choices.HOLD_NS
        if "opened" in expected.get("effects", ()):
            self._unsure_until_ns = at_ns + choices.TIMESTAMP_LAG_NS
        if world.chance(0.2):
            world.now_ns += world.rng.randrange(30 * NS_PER_MS)
        self._send({"send": "answer"})
        return any(
            isinstance(o, Accepted) or (isinstance(o, Handled) and o.message_type) for o in outcomes
        )
