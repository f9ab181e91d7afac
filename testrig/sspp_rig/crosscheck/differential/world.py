"""One script's module, its clock, and what its peers remember."""

from collections import deque
from random import Random

from ...reference import PayloadProtocol, char_ns_at, iec101, scada, stream
from ...reference.bodies import Group
from ...reference.settings import NS_PER_MS, PROTOCOLS, SUITES
from ..drafts import with_bit_7
from ..player import Player, ScriptedModule
from ..spec import Json, module_spec
from .choices import RECENT_MESSAGES

PLACES = ("lower", "higher", "shared-master", "shared-device")
# Markers, codes, DNP3's start and padding, which random octets would seldom put side by side.
AWKWARD_OCTETS = bytes.fromhex("fa fa fa 05 64 05 64 a1 92 8c 9d b8 c7 d0 d3 d7 d8 d9 80 00")

_ADDRESSES = (1, 2, 3, 0x00FA, 0x0564, 0x6405, 0x8C05, 0xFA8C, 0xFAA1, 0xFAFA, 0xFFFE)
_FRAMES_OF_EACH_KIND = 6


def suite_of(seed: int) -> str:
    return list(SUITES)[seed % len(SUITES)]


def place_of(seed: int) -> str:
    return PLACES[seed // len(SUITES) % len(PLACES)]


def _spec(seed: int, rng: Random) -> Json:
    """Any 28 seeds in a row have every suite in every place."""
    suite, place = suite_of(seed), place_of(seed)
    count = rng.randint(2, 4) if place == "shared-master" else 2
    is_higher = place in ("higher", "shared-device")
    own, *peers = sorted(rng.sample(_ADDRESSES, count), reverse=is_higher)
    # Transparent mode is for point-to-point lines only.
    protocols = [name for name in PROTOCOLS if name != "transparent" or "shared" not in place]
    protocol = rng.choice(protocols)
    spec = module_spec(
        own,
        {peer: rng.randbytes(32) for peer in peers},
        suite,
        protocol=protocol,
        numbered=rng.random() < 0.5 or protocol == "transparent",
        line=place if place.startswith("shared") else "point-to-point",
        char_ns=char_ns_at(rng.choice((1200, 9600, 9600, 115200))),
        max_delay_ms=rng.choice((500, 3000, 3000, 10_000)),
        lifetime_s=rng.choice((60, 3600, 86400)),
    )
    if rng.random() < 0.75:
        spec["queue_times"] = True
    if rng.random() < 0.75:
        spec["fragments"] = True
    if suite.startswith("compact"):
        spec["tag_octets"] = rng.choice((8, 16, rng.randint(9, 15)))
    if place == "shared-master":
        spec["group"] = {"id": rng.randint(1, 255), "secret": rng.randbytes(16).hex()}
    return spec


class World:
    def __init__(self, seed: int, module_class: type[ScriptedModule]) -> None:
        self.rng = rng = Random(seed)
        self.spec = _spec(seed, rng)
        self.player = Player(self.spec, rng.randbytes, module_class)
        self.module = self.player.module
        self.settings = self.module.settings
        self.now_ns = self._start_ms() * NS_PER_MS
        self.arrived: deque[bytes] = deque(maxlen=RECENT_MESSAGES)
        self.held_back: deque[bytes] = deque(maxlen=2)
        self.sent: deque[bytes] = deque(maxlen=RECENT_MESSAGES)
        self.last_data: tuple[bytes, int] | None = None  # the DTA, and when it started
        self.frames = [self._frame(broadcast=False) for _ in range(_FRAMES_OF_EACH_KIND)]
        self.broadcast_frames = [self._frame(broadcast=True) for _ in range(_FRAMES_OF_EACH_KIND)]
        self.payloads = {f: self.module.pack(f) for f in self.frames + self.broadcast_frames}
        self.restart_group()

    def _start_ms(self) -> int:
        """Often so that a group clock's low 32 bits wrap round during the script."""
        return self.rng.choice((1000, 2**32 - self.rng.randrange(60_000)))

    def restart_group(self) -> None:
        self._group = self.rng.randint(1, 255), self.rng.randbytes(16)
        self._group_origin_ns = self.now_ns - self._start_ms() * NS_PER_MS

    def peers_group(self, epoch_ns: int) -> Group:
        """What the master would give us, for a session whose epoch at its end is this."""
        group_id, secret = self._group
        return Group(group_id, max(0, epoch_ns - self._group_origin_ns) // NS_PER_MS, secret)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def queue_ms(self) -> int:
        """Most leave time to release the frame."""
        max_delay_ms = self.settings.max_delay_ns // NS_PER_MS
        return self.rng.choice((1, 0xFA, 0x0564, self.rng.randint(1, max_delay_ms), max_delay_ms))

    def octets(self, count: int) -> bytes:
        if self.chance(0.5):
            return self.rng.randbytes(count)
        return bytes(self.rng.choices(AWKWARD_OCTETS, k=count))

    def varied(self, payload: bytes) -> bytes:
        """Of the same length, with none, a few or many of its octets changed."""
        octets = bytearray(payload)
        for _ in range(self.rng.choice((0, 0, 1, 1, 2, len(payload) // 2, len(payload)))):
            octets[self.rng.randrange(len(octets))] = self.octets(1)[0]
        return bytes(octets)

    def _frame(self, *, broadcast: bool) -> bytes:
        rng, protocol = self.rng, self.settings.protocol
        data = self.octets(250 if self.chance(0.02) else rng.randrange(34))
        if protocol is PayloadProtocol.DNP3:
            to = rng.randint(0xFFFD, 0xFFFF) if broadcast else rng.choice((10, 0xFFFC, 0x6405))
            header = bytes([5 + len(data), 0xC4]) + to.to_bytes(2, "little") + b"\x01\x00"
            return scada.dnp3_frame(header + data)
        if protocol is PayloadProtocol.TRANSPARENT:
            return self.octets(stream.MAX_OCTETS if self.chance(0.02) else 1 + len(data))
        if protocol.is_iec101:
            return self._iec101_frame(data, broadcast=broadcast)
        message = bytes([0 if broadcast else rng.choice((1, 0x30, 0x64, 0xFA)), rng.randrange(256)])
        if protocol is PayloadProtocol.MODBUS_RTU:
            return scada.rtu_frame(message + data)
        text = scada.ascii_frame(message + data)
        text = text.lower() if self.chance(0.15) else text
        return with_bit_7(text, rng.choice(("clear", "set", "even", "odd")))

    def _iec101_frame(self, data: bytes, *, broadcast: bool) -> bytes:
        rng = self.rng
        if not broadcast and self.chance(0.15):
            return rng.choice(iec101.SINGLE_CHARACTERS)
        fields = self.octets(1) + bytes([0xFF if broadcast else rng.choice((0, 0xFE, 0x05))])
        if self.chance(0.3):
            return iec101.unpacked(iec101.FIXED + fields)
        if self.chance(0.05):
            data = self.octets(iec101.MAX_COVERED_OCTETS - len(fields))
        return iec101.unpacked(iec101.VARIABLE + fields + data)
