"""A site that is a different module to each of two masters. See "Two masters".

The standby itself needs nothing new: on any line it is a `Module` with `Line.SHARED_MASTER`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Generic, TypeVar

from .module import Module
from .outcomes import Outcome, Reason, Refused
from .settings import BROADCAST_ADDRESS, Line, PayloadProtocol, RandomSource, Settings

_Side = TypeVar("_Side", bound=Module)
_FOR_ANOTHER = (Refused(Reason.WRONG_DESTINATION), Refused(Reason.UNKNOWN_SOURCE))


def other_side(protocol: PayloadProtocol, master: int, site: int) -> tuple[int, int]:
    """The other master's address, and the site's on that side."""
    master_mask, site_mask = (0x0002, 0x0400) if protocol.is_modbus else (0x8000, 0x8000)
    others = master ^ master_mask, site ^ site_mask
    if len({master, site, *others} - {0, BROADCAST_ADDRESS}) < 4:
        raise ValueError(f"addresses {master} and {site} leave none for a second master")
    return others


class Site(Generic[_Side]):
    """Both sides hear every octet. The caller chooses the side that sends each frame."""

    def __init__(
        self,
        settings: Settings,
        primary: int,
        master_keys: Mapping[int, bytes],
        random: RandomSource,
        module_class: type[_Side],
    ) -> None:
        """`settings` are those of the primary's side."""
        standby, address = other_side(settings.protocol, primary, settings.address)
        standby_side = replace(settings, address=address, line=Line.SHARED_DEVICE)
        self.sides = {
            master: module_class(own, {master: master_keys[master]}, random)
            for master, own in ((primary, settings), (standby, standby_side))
        }
        self.sides[standby].alarms = self.sides[primary].alarms

    def receive(self, octets: bytes, now_ns: int) -> list[Outcome]:
        both = zip(*(side.receive(octets, now_ns) for side in self.sides.values()), strict=True)
        return [standby if primary in _FOR_ANOTHER else primary for primary, standby in both]

    def poll(self, now_ns: int) -> bytes:
        return next(filter(None, (side.poll(now_ns) for side in self.sides.values())), b"")
