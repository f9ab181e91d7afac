"""What a module is configured with. See "Modules" in docs/protocol.md."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, IntEnum, auto

NS_PER_MS = 1_000_000
NS_PER_S = 1_000_000_000

BROADCAST_ADDRESS = 0xFFFF
TAG_OCTETS = 10
MIN_LIFETIME_S = 10
MAX_LIFETIME_S = 24 * 3600

RandomSource = Callable[[int], bytes]


class Suite(IntEnum):
    """The values are the suite numbers that OPN carries."""

    CTR = 0x0001
    PE = 0x0002
    CLEAR = 0x0007
    UNKEYED = 0x0003
    COMPACT = 0x8001
    COMPACT_CUT_THROUGH = 0x8002
    COMPACT_DELTA = 0x8003


def is_compact(suite_number: int) -> bool:
    return suite_number in (Suite.COMPACT, Suite.COMPACT_CUT_THROUGH, Suite.COMPACT_DELTA)


class PayloadProtocol(IntEnum):
    DNP3 = 1
    MODBUS_RTU = 2
    MODBUS_ASCII = 3
    IEC101 = 4
    IEC101_NO_ADDRESS = 5
    IEC101_LONG_ADDRESS = 6
    TRANSPARENT = 7

    @property
    def is_modbus(self) -> bool:
        return self in (PayloadProtocol.MODBUS_RTU, PayloadProtocol.MODBUS_ASCII)

    @property
    def is_iec101(self) -> bool:
        return self in _IEC101_BY_ADDRESS_OCTETS

    @property
    def link_address_octets(self) -> int:
        """Only for IEC 101."""
        return _IEC101_BY_ADDRESS_OCTETS.index(self)

    @property
    def has_addresses(self) -> bool:
        """Without them there is no broadcast, and no multi-drop line."""
        return self not in (PayloadProtocol.IEC101_NO_ADDRESS, PayloadProtocol.TRANSPARENT)

    @property
    def must_be_numbered(self) -> bool:
        return self is not PayloadProtocol.DNP3


_IEC101_BY_ADDRESS_OCTETS = (
    PayloadProtocol.IEC101_NO_ADDRESS,
    PayloadProtocol.IEC101,
    PayloadProtocol.IEC101_LONG_ADDRESS,
)


# By their names in a config and in the vectors
SUITES = {
    "1": Suite.CTR,
    "2": Suite.PE,
    "3": Suite.CLEAR,
    "3-unkeyed": Suite.UNKEYED,
    "compact": Suite.COMPACT,
    "compact-cut-through": Suite.COMPACT_CUT_THROUGH,
    "compact-delta": Suite.COMPACT_DELTA,
}
PROTOCOLS = {
    "dnp3": PayloadProtocol.DNP3,
    "modbus-rtu": PayloadProtocol.MODBUS_RTU,
    "modbus-ascii": PayloadProtocol.MODBUS_ASCII,
    "iec101": PayloadProtocol.IEC101,
    "transparent": PayloadProtocol.TRANSPARENT,
}


def protocol_named(name: str, link_address_octets: int = 1) -> PayloadProtocol:
    protocol = PROTOCOLS[name]
    return _IEC101_BY_ADDRESS_OCTETS[link_address_octets] if protocol.is_iec101 else protocol


class Line(Enum):
    """The module's place on its line, which only decides its short forms and its fragments."""

    POINT_TO_POINT = auto()
    SHARED_MASTER = auto()
    SHARED_DEVICE = auto()


class GroupKind(IntEnum):
    """What vouches for a broadcast. The values are the types of the extensions."""

    SHARED = 2  # the suite's tag, which any member can make
    PER_SITE = 3
    SIGNED = 4


def char_ns_at(baud: int) -> int:
    """The time of one octet at 8N1."""
    return 10 * NS_PER_S // baud


@dataclass(frozen=True)
class Settings:
    address: int
    suite: Suite = Suite.CTR
    protocol: PayloadProtocol = PayloadProtocol.DNP3
    char_ns: int = char_ns_at(9600)
    max_delay_ns: int = 3 * NS_PER_S
    lifetime_s: int = 3600
    compact_tag_octets: int = 8
    numbered: bool = False
    queue_times: bool = True
    fragments: bool = False
    alarms: bool = False
    line: Line = Line.POINT_TO_POINT
    group_sender: bool = False
    group_kind: GroupKind = GroupKind.SHARED  # of the group that a sender makes
    requires_proof: bool = False  # as a member
    at_master: bool | None = None  # if not configured, the lower address is

    def __post_init__(self) -> None:
        if not 0 < self.address < BROADCAST_ADDRESS:
            raise ValueError("address must be from 1 to 0xFFFE")
        if not MIN_LIFETIME_S <= self.lifetime_s <= MAX_LIFETIME_S:
            raise ValueError(f"lifetime_s must be from {MIN_LIFETIME_S} to {MAX_LIFETIME_S}")
        if not 8 <= self.compact_tag_octets <= 16:
            raise ValueError("compact_tag_octets must be from 8 to 16")
        if self.alarms and not self.fragments:
            raise ValueError("a module with alarms must also have fragments")
        if self.char_ns < 0 or self.max_delay_ns <= 0:
            raise ValueError("char_ns must not be negative, and max_delay_ns must be positive")

    @property
    def compact(self) -> bool:
        return is_compact(self.suite)

    @property
    def delta(self) -> bool:
        return self.suite is Suite.COMPACT_DELTA

    def is_master_of(self, peer: int) -> bool:
        return self.address < peer if self.at_master is None else self.at_master

    @property
    def packs(self) -> bool:
        """Whether a payload differs from what the device sent. A stream's has a pause."""
        return self.compact or self.protocol is PayloadProtocol.TRANSPARENT

    @property
    def data_tag_octets(self) -> int:
        return self.compact_tag_octets if self.compact else TAG_OCTETS
