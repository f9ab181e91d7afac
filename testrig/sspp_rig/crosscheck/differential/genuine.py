"""The messages that a peer could rightly send now, or that it could not, if none is awaited."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ...reference import Line, bodies, delta, fragments, keys
from ...reference.bodies import Ack, Beg, Cls, Err, Feature, Opn
from ...reference.clock import PeerClock
from ...reference.compact import Form
from ...reference.delta import Body
from ...reference.header import NONCE_OCTETS, MessageType, control_header, data_header
from ...reference.keys import Keys
from ...reference.peer import Peer
from ...reference.session import Session
from ...reference.settings import BROADCAST_ADDRESS
from ...reference.tables import MAX_FRAMES, MAX_REQUEST_OCTETS, FieldTable, MasterTable
from ..drafts import Cut, Draft, cause_of
from .world import World


@dataclass
class Message:
    """`make` gives the draft for a timestamp, and `clock` is what the module will judge that by."""

    kind: str
    make: Callable[[int], Draft]
    clock: PeerClock | None = None
    timestamp_ms: int = 0
    floor_ms: int = 0
    # Set by damage
    line: bytes | None = None
    arrives_ns: int | None = None
    draft: Draft = field(init=False)

    def __post_init__(self) -> None:
        self.set_timestamp(self.timestamp_ms)

    def set_timestamp(self, timestamp_ms: int) -> None:
        self.timestamp_ms = min(max(timestamp_ms, 0), 2**32 - 1)
        self.draft = self.make(self.timestamp_ms)


def _control(world: World, peer: Peer, kind: str, body: bytes, nonce: bytes = b"") -> Draft:
    nonce = nonce or world.rng.randbytes(NONCE_OCTETS)
    header = control_header(MessageType[kind], world.settings.address, peer.address, nonce)
    return Draft(world.settings, header, body, peer.key)


def _share(world: World) -> bytes:
    """Any 32 octets are a public key, and the reference will know the shared secret."""
    return world.rng.randbytes(bodies.share_octets(world.settings.suite))


def _lifetime_s(world: World) -> int:
    return world.rng.choice((30, 600, 3600, 3600, 86400))


def _features(world: World) -> Feature:
    features = Feature.NUMBERED, Feature.QUEUE_TIMES, Feature.FRAGMENTS, Feature.KEEPS_TABLES
    return Feature(sum(feature for feature in features if world.chance(0.8)))


def _sometimes_queued(world: World, make: Callable[[int], Draft]) -> Callable[[int], Draft]:
    """Whatever the session has agreed, and now and then to a module without the feature."""
    if not world.chance(0.2 if world.settings.queue_times else 0.02):
        return make
    queue_ms = world.queue_ms()
    return lambda timestamp_ms: make(timestamp_ms).with_queue_time(queue_ms)


def _gives_group(world: World) -> bool:
    return world.settings.line is Line.SHARED_DEVICE and world.chance(0.9)


def _some_session(world: World, peer: Peer) -> Session | None:
    """Mostly the current one."""
    if peer.current is not None and world.chance(0.6):
        return peer.current
    return world.rng.choice(peer.sessions() or [None])


def _name(world: World, session: Session | None) -> tuple[bytes, bytes]:
    if session is None:
        return world.rng.randbytes(NONCE_OCTETS), world.rng.randbytes(NONCE_OCTETS)
    return session.opn_nonce, session.ack_nonce


def opn(world: World, peer: Peer) -> Message:
    settings, session = world.settings, _some_session(world, peer)
    in_use = (session.session_id, session.mark) if session else (0, bodies.NO_MARK)
    if world.chance(0.25):  # the peer has restarted, or holds a session that the module has lost
        in_use = world.rng.choice(((0, bodies.NO_MARK), (world.rng.randint(1, 255), b"lost")))
    features = _features(world)
    if settings.line is Line.SHARED_DEVICE:
        group = Feature.GROUP_IN_BEG
        features |= world.rng.choice((Feature.NONE, group, group, group | Feature.DATA_BEHIND))
    offer = bodies.DATA_SESSION, settings.suite, settings.data_tag_octets, settings.protocol
    extensions = bodies.features_extension(features)
    body = Opn(*offer, *in_use, _lifetime_s(world), _share(world), extensions)
    return Message("OPN", lambda _: _control(world, peer, "OPN", body.encode()))


def ack(world: World, peer: Peer) -> Message:
    rng, share, nonce = world.rng, _share(world), world.rng.randbytes(NONCE_OCTETS)
    sent = rng.choice(peer.awaited) if peer.awaited else None
    reuses_id = peer.current is not None and world.chance(0.1)
    session_id = peer.current.session_id if peer.current and reuses_id else rng.randint(1, 255)
    extensions = bodies.features_extension(_features(world))
    if sent is not None and _gives_group(world):
        split = b""
        if world.settings.compact:
            psk = keys.pre_shared_key(peer.key, world.settings.address, peer.address)
            shared_secret = keys.x25519(sent.private_key, share)
            split = keys.noise_split(psk, sent.body.share, share, shared_secret)
        group = world.peers_group(sent.peer_clock.epoch_ns)
        mask = keys.group_mask(sent.nonce, nonce, split)
        extensions += bodies.group_extension(group.masked(mask))
    opn_nonce, lifetime_s = sent.nonce if sent else nonce, _lifetime_s(world)

    def make(timestamp_ms: int) -> Draft:
        body = Ack(opn_nonce, timestamp_ms, session_id, lifetime_s, share, extensions)
        return _control(world, peer, "ACK", body.encode(), nonce)

    return _timed(world, "ACK", make, sent.peer_clock if sent else None)


def beg(world: World, peer: Peer) -> Message:
    session = world.rng.choice(peer.offers) if peer.offers else _some_session(world, peer)
    name, extensions = _name(world, session), b""
    if session is not None and _gives_group(world):
        group = world.peers_group(session.peer_clock.epoch_ns)
        extensions = bodies.group_extension(group.masked(session.group_mask))

    def make(timestamp_ms: int) -> Draft:
        return _control(world, peer, "BEG", Beg(*name, timestamp_ms, extensions).encode())

    return _timed(world, "BEG", make, session.peer_clock if session else None)


def cls(world: World, peer: Peer) -> Message:
    body = Cls(*_name(world, _some_session(world, peer))).encode()
    return Message("CLS", lambda _: _control(world, peer, "CLS", body))


def err(world: World, peer: Peer) -> Message:
    cause = cause_of(world.rng.choice(list(world.sent)[-4:])) if world.sent else bytes(10)
    session = _some_session(world, peer)
    session_id = session.session_id if session and world.chance(0.8) else 0
    body = Err(world.rng.choice((1, 1, 1, 1, 2, 3)), session_id, cause).encode()
    return Message("ERR", lambda _: _control(world, peer, "ERR", body))


def _short_form(world: World, peer: Peer) -> Form:
    if world.settings.line is Line.POINT_TO_POINT:
        return Form.FROM_LOWER if peer.address < world.settings.address else Form.FROM_HIGHER
    return Form.TO_MASTER if world.settings.line is Line.SHARED_MASTER else Form.FROM_MASTER


def random_keys(world: World) -> Keys:
    return Keys(*(world.rng.randbytes(octets) for octets in (16, 16, 20)))


def _poll(world: World, table: FieldTable, payload: bytes) -> Body:
    rng, held = world.rng, [number for number, slot in table.slots.items() if slot.request]
    if not held or world.chance(0.2):
        if world.chance(0.1):
            payload = world.octets(MAX_REQUEST_OCTETS + rng.randrange(2))
        return delta.whole_poll(rng.choice((0, 1, 0x7E)), payload)
    # A slot whose request was too long to keep gives no base.
    number = rng.choice(held if world.chance(0.9) else list(table.slots))
    slot = table.slots[number]
    version = slot.version if world.chance(0.8) else rng.randrange(delta.HAS_DIFFERENCE)
    request = slot.request or payload
    return delta.reference(number, version, request, world.varied(request))


def _reply(world: World, table: MasterTable, payload: bytes) -> Body:
    """Now and then late, or after lost frames. It may be to a poll that is no longer awaited."""
    rng = world.rng
    poll = table.awaited[-1] if world.chance(0.7) else rng.choice(table.awaited)
    name = poll.name if world.chance(0.9) else rng.choice(list(table.slots.values())).name
    index = poll.next_index
    if world.chance(0.2):
        edges = max(0, index - 1), index + 1, MAX_FRAMES - 1, MAX_FRAMES
        index = rng.choice((*edges, rng.randrange(delta.HINTS)))
    base = poll.slot.frame(index) if world.chance(0.9) else payload
    return delta.bound(name, index, world.varied(base) if base else payload, base)


def _delta_body(world: World, peer: Peer, payload: bytes) -> Body | None:
    if not world.settings.delta or world.chance(0.1):
        return None
    if isinstance(peer.table, FieldTable):
        return _poll(world, peer.table, payload)
    return _reply(world, peer.table, payload) if peer.table.awaited else None


def dta(world: World, peer: Peer) -> Message:
    settings, rng, session = world.settings, world.rng, _some_session(world, peer)
    payload, form = world.payloads[rng.choice(world.frames)], None
    if settings.compact:
        form = Form.LONG if world.chance(0.25) else _short_form(world, peer)
    session_id = session.session_id if session else rng.randint(1, 255)
    session_keys = session.receive_keys if session else random_keys(world)
    body = _delta_body(world, peer, payload)

    def make(timestamp_ms: int) -> Draft:
        number = None
        if session is not None and session.numbered:
            number = rng.randrange(256) if form in (None, Form.LONG) else timestamp_ms % 256
        header = data_header(settings.address, peer.address, session_id, timestamp_ms, number)
        draft = Draft(settings, header, b"", session_keys, form)
        return draft.with_body(body) if body else draft.with_payload(payload)

    if session is None:
        return Message("DTA", make)
    kind = "numbered DTA" if session.numbered else "DTA"
    return _timed(world, kind, _sometimes_queued(world, make), session.peer_clock, session.floor_ms)


def broadcast(world: World, peer: Peer) -> Message:
    settings, session = world.settings, _some_session(world, peer)
    group = session.group if session and session.group else world.peers_group(world.now_ns)
    payload = world.payloads[world.rng.choice(world.broadcast_frames)]

    def make(timestamp_ms: int) -> Draft:
        time_ms = group.epoch_ms + timestamp_ms
        header = data_header(BROADCAST_ADDRESS, peer.address, group.group_id, time_ms % 2**32)
        group_keys = keys.broadcast_keys(settings.suite, group.secret, time_ms, peer.address)
        form = Form.LONG if settings.compact else None
        return Draft(settings, header, b"", group_keys, form).with_payload(payload)

    if session is None:
        return Message("broadcast", make)
    floor_ms = max(session.floor_ms, session.group_timestamp_ms)
    return _timed(world, "broadcast", _sometimes_queued(world, make), session.peer_clock, floor_ms)


def cut_up(world: World, peer: Peer, message: Message) -> None:
    """Has a control message go in fragments. `timestamp_ms` then includes its age."""
    rng, make = world.rng, message.make
    # On a point-to-point line a peer names the destination, as a master does.
    place = Line.SHARED_DEVICE if world.settings.line is Line.SHARED_MASTER else Line.SHARED_MASTER
    route = fragments.route(place, peer.address, world.settings.address)
    octets = rng.choice((12, 12, 63, rng.randint(5, 63)))
    oldest = rng.choice((0, 1, 0xFA, 0x0564, fragments.MAX_AGE))

    def make_cut(timestamp_ms: int) -> Draft:
        age = min(oldest, timestamp_ms // fragments.AGE_UNIT_MS) if message.clock else oldest
        draft = make(max(0, timestamp_ms - age * fragments.AGE_UNIT_MS))
        return replace(draft, cut=Cut(*route, age, octets))

    message.make = make_cut
    message.set_timestamp(message.timestamp_ms)


def _timed(
    world: World,
    kind: str,
    make: Callable[[int], Draft],
    clock: PeerClock | None,
    floor_ms: int = -1,
) -> Message:
    timestamp_ms = max(clock.reading_ms(world.now_ns), floor_ms + 1) if clock else 0
    return Message(kind, make, clock, timestamp_ms, floor_ms)
