"""What can be done to a message on the line, with no key."""

from dataclasses import replace

from ...bits import flipped
from ...reference import compact, link
from ...reference.header import MAX_QUEUE_MS
from .damage import ANY, DATA, damage
from .genuine import Message
from .world import World

_CODES = bytes.fromhex("a1 92 8c 9d b8 c7 d0 d1 d2 d3 d4 d5 d6 d7 d8 d9 e0 e1 fa 00")


def _cut(world: World, line: bytes) -> tuple[bytes, bytes]:
    """Often beside a marker, where a decoder changes state."""
    near_marker = (0, 1, 2, len(line) - 2, len(line) - 1, max(0, line.find(link.SOT)))
    at = world.rng.choice(near_marker) if world.chance(0.3) else world.rng.randrange(len(line))
    return line[:at], line[at:]


def _recording(world: World, message: Message) -> bytes:
    return world.rng.choice(world.arrived) if world.arrived else message.draft.line()


def _put_in_its_place(world: World, message: Message, line: bytes) -> None:
    message.kind, message.line, message.arrives_ns = "recording", line, world.now_ns


@damage(ANY, weight=3)
def bit_flips(world: World, message: Message) -> None:
    line = message.draft.line()
    for bit in world.rng.sample(range(8 * len(line)), world.rng.choice((1, 1, 1, 2, 8))):
        line = flipped(line, bit // 8, bit % 8)
    message.line = line


@damage(ANY)
def truncation(world: World, message: Message) -> None:
    head, tail = _cut(world, message.draft.line())
    message.line = world.rng.choice((head, head + link.EOM, tail[1:]))


@damage(ANY)
def deletion(world: World, message: Message) -> None:
    head, tail = _cut(world, message.draft.line())
    message.line = head + tail[world.rng.randint(1, 3) :]


@damage(ANY)
def insertion(world: World, message: Message) -> None:
    head, tail = _cut(world, message.draft.line())
    message.line = head + world.octets(world.rng.randint(1, 4)) + tail


@damage(ANY)
def splice(world: World, message: Message) -> None:
    lines = [message.draft.line(), _recording(world, message)]
    world.rng.shuffle(lines)
    message.line = _cut(world, lines[0])[0] + _cut(world, lines[1])[1]


@damage(ANY)
def broken_message_in_front(world: World, message: Message) -> None:
    broken = _cut(world, _recording(world, message))[0] + world.octets(world.rng.randrange(3))
    message.line = broken + message.draft.line()


@damage(ANY, weight=2)
def inserted_marker(world: World, message: Message) -> None:
    head, tail = _cut(world, message.draft.line())
    message.line = head + bytes([0xFA, world.rng.choice(_CODES)]) + tail


@damage(ANY)
def changed_marker(world: World, message: Message) -> None:
    line = bytearray(message.draft.line())
    at = world.rng.choice([i for i, octet in enumerate(line[:-1]) if octet == 0xFA])
    line[at + 1] = world.rng.choice([code for code in _CODES if code != line[at + 1]])
    message.line = bytes(line)


@damage(ANY, weight=2)
def other_escaping(world: World, message: Message) -> None:
    """The same octets under a right tag, but with an escape too many or too few."""
    line = message.draft.line()
    swaps = [(b"\x64", b"\xfa\xc7"), (b"\xfa\xc7", b"\x64"), (b"\xfa\xb8", b"\xfa")]
    if message.draft.form is not None:
        swaps.append((b"\xfa", b"\xfa\xb8"))
    inner = range(2, len(line) - 2)
    places = [(at, old, new) for old, new in swaps for at in inner if line.startswith(old, at)]
    at, old, new = world.rng.choice(places or [(2, b"", b"\xfa\xc7")])
    message.line = line[:at] + new + line[at + len(old) :]


@damage(DATA)
def queue_time_removed(world: World, message: Message) -> None:
    draft = message.draft
    sealed = draft.with_queue_time(MAX_QUEUE_MS).sealed()
    message.line = replace(sealed, header=draft.header, compact_form=draft.form).line


@damage(ANY, weight=0.5)
def abandonment(world: World, message: Message) -> None:
    line = message.draft.line()
    if message.draft.form is None:
        message.line = line.partition(link.SOT)[0] + link.EOM
    else:
        message.line = line[: -world.rng.choice((2, 2 + world.settings.data_tag_octets))]
        message.line += compact.ABANDON


@damage(ANY, weight=2)
def replay(world: World, message: Message) -> None:
    _put_in_its_place(world, message, _recording(world, message))


@damage(ANY, weight=2)
def reordering(world: World, message: Message) -> None:
    """This one is held back, and one that was held back before comes in its place."""
    earlier = world.held_back.popleft() if world.held_back else b""
    world.held_back.append(message.draft.line())
    _put_in_its_place(world, message, earlier)


@damage(ANY, weight=0.5)
def reflection(world: World, message: Message) -> None:
    _put_in_its_place(world, message, world.rng.choice(world.sent) if world.sent else b"")
