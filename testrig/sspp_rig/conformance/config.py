"""How the module under test is configured, and reading that from an ssppd.toml."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..reference import PayloadProtocol, Settings, Suite
from ..reference.settings import NS_PER_S, SUITES, protocol_named
from ..sweep.plan import Port
from ..sweep.toml_file import TomlFile

ROLES = ("master", "field")
_MAX_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class Cell:
    """One place in the matrix, by the names that a config uses."""

    suite: str
    role: str
    protocol: str
    link_address_octets: int = field(default=1, compare=False)
    """Only for IEC 101, whose address lengths share one column."""

    def __str__(self) -> str:
        addresses = f" with {self.link_address_octets}-byte addresses" * (self.protocol == "iec101")
        return f"suite {self.suite}, {self.role}, {self.protocol}{addresses}"


@dataclass(frozen=True)
class Config:
    cell: Cell
    address: int
    peer_address: int
    key: bytes = field(repr=False)
    plaintext: Port
    line: Port
    max_delay_s: float
    tag_octets: int
    hold_off_s: float
    is_group_member: bool = False
    """It is a field unit on a shared line, and must deliver its master's broadcasts."""
    is_multi_drop_master: bool = False
    is_standby_side: bool = False
    """The addresses and the key are those that a field unit has with its standby."""

    @property
    def suite(self) -> Suite:
        return SUITES[self.cell.suite]

    @property
    def protocol(self) -> PayloadProtocol:
        return protocol_named(self.cell.protocol, self.cell.link_address_octets)

    @property
    def is_master(self) -> bool:
        return self.cell.role == "master"

    @property
    def encrypts(self) -> bool:
        return self.suite not in (Suite.CLEAR, Suite.UNKEYED)

    @property
    def is_transparent(self) -> bool:
        return self.protocol is PayloadProtocol.TRANSPARENT

    @property
    def suite_has_early_release(self) -> bool:
        return self.suite in (Suite.PE, Suite.COMPACT_CUT_THROUGH)

    @property
    def releases_early(self) -> bool:
        return self.suite_has_early_release and not (self.protocol.is_iec101 or self.is_transparent)

    def reference_settings(self, address: int) -> Settings:
        """For the reference, at either end of this link."""
        return Settings(
            address,
            self.suite,
            self.protocol,
            char_ns=round(self.line.character_s * NS_PER_S),
            max_delay_ns=round(self.max_delay_s * NS_PER_S),
            compact_tag_octets=self.tag_octets,
            numbered=self.protocol.must_be_numbered,
            fragments=True,
            alarms=True,
            at_master=self.is_master == (address == self.address),
        )


def _choice(value: object) -> str:
    return str(value).strip().lower()


def _port(table: dict[str, Any]) -> Port:
    return Port(int(table["baud"]), _choice(table.get("framing", "8N1")).upper())


def read_config(config: Path) -> Config:
    """The config must be one that `ssppctl` wrote or has checked."""
    top = TomlFile(config, _MAX_FILE_BYTES).values
    line, session = top["ciphertext"], top.get("session", {})
    needed = {"topology": "point-to-point", "duplex": "full", "keying": "none", "dial_up": "off"}
    for setting, value in needed.items():
        if _choice(line.get(setting, value)) != value:
            raise InputError(f'{config}: the rig needs ciphertext.{setting} = "{value}"')
    plaintext = _port(top["plaintext"])
    if not plaintext.framing.startswith("8"):
        raise InputError(f"{config}: the rig needs 8 data bits in plaintext.framing")
    peer = top["peer"][0]
    names = _choice(top.get("suite", 1)), _choice(top["role"]), _choice(top["protocol"])
    return Config(
        Cell(*names, int(top.get("iec101", {}).get("link_address_bytes", 1))),
        address=int(top["address"]),
        peer_address=int(peer["address"]),
        key=bytes.fromhex(
            TomlFile(config.parent / peer["key_file"], _MAX_FILE_BYTES).values["key"]
        ),
        plaintext=plaintext,
        line=_port(line),
        max_delay_s=int(session.get("max_delay_ms", 3000)) / 1000,
        tag_octets=int(session.get("tag_bytes", 8)),
        hold_off_s=int(top.get("modbus", {}).get("hold_off_ms", 0)) / 1000,
    )
