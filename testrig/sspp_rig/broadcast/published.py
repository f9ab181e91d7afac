"""Schemes that we do not build, from their sizes at the 80-bit level.

Tesfay and Le Boudec, "Experimental Comparison of Multicast Authentication for Wide Area Monitoring
Systems", give the formulas and parameters. Only one scheme is shorter than a signature, and it
withstands only one stolen unit. Signing and checking each take less than a character, so `signed`
precomputes nothing.
"""

import math
from dataclasses import dataclass

from ..cable import BITS_PER_CHARACTER
from .cost import Cost

_KEY_LEN = 10
# That thieves hold all of a given site's keys.
_COVER_CHANCE = 1e-4
# The paper's number of stolen units, and the fewest.
_THEFTS = (10, 1)
_ONE_BIT_KEY_FACTOR = 4


@dataclass(frozen=True)
class Scheme:
    name: str
    proof_len: int
    key_len_per_site: int = 0
    key_len_per_line: int = 0

    def cost(self, group: Cost, tag_len: int) -> Cost:
        """As `group`, with this proof in place of its tag, and with no time to compute."""
        extra_len = self.proof_len - tag_len
        return Cost(
            group.baud,
            group.sites,
            self.name,
            "computed",
            group.bytes + extra_len,
            group.delay_ms + 1000 * extra_len * BITS_PER_CHARACTER / group.baud,
            group.key_bytes + self.key_len_per_line + self.key_len_per_site * group.sites,
        )


def _tv_hors() -> Scheme:
    element_len, salt_len, revealed, elements = 6, 10, 16, 1024
    signature_len, public_key_len = (n * element_len + salt_len for n in (revealed, elements))
    return Scheme("TV-HORS", signature_len, key_len_per_line=public_key_len)


def _key_sets(thefts: int) -> tuple[Scheme, Scheme]:
    per_site = math.e * math.log(1 / _COVER_CHANCE)
    key_count, site_len = math.ceil(per_site * (thefts + 1)), round(per_site) * _KEY_LEN
    one_bit_len = math.ceil(_ONE_BIT_KEY_FACTOR * key_count / 8)
    return (
        Scheme(f"key set, {thefts} stolen", key_count * _KEY_LEN, site_len),
        Scheme(f"one-bit key set, {thefts} stolen", one_bit_len, _ONE_BIT_KEY_FACTOR * site_len),
    )


SCHEMES = (_tv_hors(), *(scheme for thefts in _THEFTS for scheme in _key_sets(thefts)))
