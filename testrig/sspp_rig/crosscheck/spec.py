"""A module's settings, as docs/protocol.md and `sspp-sim play` write them."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..reference import Line, Settings
from ..reference.settings import NS_PER_MS, PROTOCOLS, SUITES

Json = dict[str, Any]

LINES = {
    "point-to-point": Line.POINT_TO_POINT,
    "shared-master": Line.SHARED_MASTER,
    "shared-device": Line.SHARED_DEVICE,
}


def module_spec(address: int, peer_keys: Mapping[int, bytes], suite: str, **changes: Any) -> Json:
    return {
        "address": address,
        "peers": {str(peer): key.hex() for peer, key in peer_keys.items()},
        "suite": suite,
        "tag_octets": 8 if suite.startswith("compact") else 10,
        "protocol": "dnp3",
        "numbered": False,
        "line": "point-to-point",
        "char_ns": NS_PER_MS,
        "max_delay_ms": 3000,
        "lifetime_s": 3600,
        **changes,
    }


def address_for(specs: Iterable[Json], sender: int, to: int) -> int:
    """What the sender calls the module that the vectors call `to`."""
    sides = (spec["standby"] for spec in specs if spec["address"] == to and "standby" in spec)
    return next((side["address"] for side in sides if side["master"] == sender), to)


def settings_of(spec: Json) -> Settings:
    return Settings(
        address=spec["address"],
        suite=SUITES[spec["suite"]],
        protocol=PROTOCOLS[spec["protocol"]],
        char_ns=spec["char_ns"],
        max_delay_ns=spec["max_delay_ms"] * NS_PER_MS,
        lifetime_s=spec["lifetime_s"],
        compact_tag_octets=spec["tag_octets"],
        numbered=spec["numbered"],
        queue_times=spec.get("queue_times", False),
        fragments=spec.get("fragments", False),
        alarms=spec.get("alarms", False),
        line=LINES[spec["line"]],
        group_sender="group" in spec,
    )
