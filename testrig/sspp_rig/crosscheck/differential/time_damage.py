"""Genuine messages at the wrong time, most within a nanosecond or a millisecond of a limit."""

from dataclasses import replace

from ...reference.bodies import Err, ErrorCode
from ...reference.clock import PeerClock
from ...reference.settings import NS_PER_MS, NS_PER_S
from ..drafts import cause_of
from .damage import DATA, damage
from .genuine import Message
from .world import World

_TIMESTAMPED = (*DATA, "ACK", "BEG")
_NEAR_NS = (-NS_PER_MS, -1, 0, 1, NS_PER_MS)


def _with_drift_ns(clock: PeerClock, without_ns: int, sign: int) -> int:
    """Solves `t = without + sign * drift(t)`."""
    at_ns = without_ns
    for _ in range(5):
        at_ns = without_ns + sign * clock.drift_ns(at_ns)
    return at_ns


def _arrive_near_the_limit(world: World, message: Message, queue_ms: int) -> None:
    if clock := message.clock:
        message.line = message.draft.line()
        limit_ns = world.settings.max_delay_ns // (1 if message.kind in DATA else 2)
        line_time_ns = message.draft.line_octets() * world.settings.char_ns
        last_ns = (
            clock.epoch_ns + (message.timestamp_ms - queue_ms) * NS_PER_MS + line_time_ns + limit_ns
        )
        message.arrives_ns = _with_drift_ns(clock, last_ns, 1) + world.rng.choice(_NEAR_NS)


@damage(_TIMESTAMPED, weight=3)
def nearly_late(world: World, message: Message) -> None:
    _arrive_near_the_limit(world, message, 0)


@damage(DATA, lambda settings: settings.queue_times, weight=2)
def nearly_late_with_its_queue_time(world: World, message: Message) -> None:
    queue_ms = world.queue_ms()
    message.draft = message.draft.with_queue_time(queue_ms)
    _arrive_near_the_limit(world, message, queue_ms)


@damage(_TIMESTAMPED, weight=2)
def nearly_ahead(world: World, message: Message) -> None:
    if clock := message.clock:
        limit_ns = NS_PER_MS if message.kind == "broadcast" else world.settings.max_delay_ns
        lead_ms = (limit_ns + clock.drift_ns(world.now_ns)) // NS_PER_MS
        message.set_timestamp(message.timestamp_ms + lead_ms + 5)
        first_ns = clock.epoch_ns + message.timestamp_ms * NS_PER_MS - limit_ns
        message.arrives_ns = _with_drift_ns(clock, first_ns, -1) + world.rng.choice(_NEAR_NS)


@damage(DATA)
def timestamp_near_the_floor(world: World, message: Message) -> None:
    message.set_timestamp(message.floor_ms + world.rng.choice((-1, 0, 0, 1, 1)))


@damage(_TIMESTAMPED)
def timestamp_far_off(world: World, message: Message) -> None:
    """Some are at the ends of what a short form's 16 bits can show."""
    shift_ms = world.rng.choice((20_000, -45_535, 65_536, -65_536, 2**31, 2**32, -(2**32)))
    if message.kind not in DATA:  # one far ahead is accepted, and would wear out the 32 bits
        shift_ms = min(shift_ms, 65_536)
    message.set_timestamp(message.timestamp_ms + shift_ms + world.rng.randint(-1, 1))
    message.arrives_ns = world.now_ns


@damage(("ERR",), lambda settings: settings.compact, weight=6)
def nearly_forgotten_cause(world: World, message: Message) -> None:
    if world.last_data is not None:
        line, sent_ns = world.last_data
        body = Err(ErrorCode.UNKNOWN_SESSION, 0, cause_of(line)).encode()
        message.draft = replace(message.draft, body=body)
        age_ns = 40 * NS_PER_S - world.rng.choice((0, world.settings.max_delay_ns // 2))
        message.arrives_ns = sent_ns + age_ns + world.rng.choice(_NEAR_NS)


@damage(_TIMESTAMPED)
def faster_than_the_line(world: World, message: Message) -> None:
    message.arrives_ns = world.now_ns
