"""What can be wrong only with a message in fragments. The other damage applies to it too."""

from dataclasses import replace

from ...reference.fragments import Part
from ..drafts import joined
from ..spec import Json
from . import genuine
from .damage import FRAGMENTS, damage
from .genuine import Message
from .world import World


@damage(FRAGMENTS, weight=2)
def fragments_out_of_order(world: World, message: Message) -> None:
    """One is missing, repeated or moved."""
    pieces = message.draft.fragments()
    at = world.rng.randrange(len(pieces))
    piece = pieces.pop(at)
    for place in world.rng.choice(((), (at, at), (world.rng.randint(0, len(pieces)),))):
        pieces.insert(place, piece)
    message.line = joined(pieces)


@damage(FRAGMENTS)
def other_last_fragment(world: World, message: Message) -> None:
    """With another age, or the tag of the whole message."""
    *pieces, last = message.draft.fragments()
    choices = world.octets(2) + last.data[2:], last.data[:2] + message.draft.sealed().tag
    message.line = joined([*pieces, replace(last, data=world.rng.choice(choices))])


@damage(FRAGMENTS, weight=0.5)
def whole_with_the_tag_of_fragments(world: World, message: Message) -> None:
    tag = message.draft.fragments()[-1].data[2:]
    message.line = replace(message.draft.sealed(), tag=tag).line


def _route(world: World) -> Json:
    addresses = (0, 7, 0xFFFF, *[world.settings.address, *world.module.peers] * 2)
    return {"start": world.rng.choice((0xE0, 0xE1)), "address": world.rng.choice(addresses)}


@damage(FRAGMENTS, weight=2)
def other_route(world: World, message: Message) -> None:
    route = _route(world)
    message.line = joined([replace(piece, **route) for piece in message.draft.fragments()])


@damage(FRAGMENTS)
def foreign_content(world: World, message: Message) -> None:
    """Under the key of the peer that sends the fragments."""
    header, sources = message.draft.header, (7, *world.module.peers)
    changes = {"source": world.rng.choice([s for s in sources if s != header.source])}
    if world.chance(0.3):
        changes = {"type_octet": 0x23, "session_id": world.rng.randint(1, 255)}
    message.draft = message.draft.with_header(**changes)


@damage(FRAGMENTS, weight=3)
def stray_fragment_between(world: World, message: Message) -> None:
    """Of any part and length. Most must change nothing."""
    pieces, rng = message.draft.fragments(), world.rng
    data = world.octets(rng.choice((0, 0, 1, 11, 12, 13)))
    stray = replace(pieces[0], part=rng.choice(list(Part)), data=data)
    pieces.insert(
        rng.randrange(len(pieces)), replace(stray, **_route(world) if world.chance(0.3) else {})
    )
    message.line = joined(pieces)


@damage(FRAGMENTS, weight=3)
def traffic_between(world: World, message: Message) -> None:
    """A DTA, a part of one, or a fragment that is cut short."""
    pieces, rng = message.draft.fragments(), world.rng
    data = genuine.dta(world, rng.choice(list(world.module.peers.values()))).draft.line()
    between = rng.choice((data, data, data[: rng.randrange(len(data))], pieces[0].line[:-1]))
    at = rng.randrange(len(pieces))
    message.line = joined(pieces[:at]) + between + joined(pieces[at:])
