"""The register of ways to spoil a message, which the `*_damage` modules fill."""

from collections.abc import Callable
from dataclasses import dataclass

from ...reference import Settings
from .genuine import Message
from .world import World

DATA = ("DTA", "numbered DTA", "broadcast")
CONTROL = ("OPN", "ACK", "BEG", "CLS", "ERR")
ANY = DATA + CONTROL
FRAGMENTS = ("fragments",)  # any control message that goes in them

Spoil = Callable[[World, Message], None]


@dataclass(frozen=True)
class Damage:
    name: str
    spoil: Spoil
    kinds: tuple[str, ...]
    applies: Callable[[Settings], bool]
    weight: float


DAMAGES: list[Damage] = []


def damage(
    kinds: tuple[str, ...], applies: Callable[[Settings], bool] = lambda _: True, weight: float = 1
) -> Callable[[Spoil], Spoil]:
    def register(spoil: Spoil) -> Spoil:
        DAMAGES.append(Damage(spoil.__name__.replace("_", " "), spoil, kinds, applies, weight))
        return spoil

    return register
