"""Lists of settings, and a server's verdict on a change. See "Settings" and "Changing settings".

The server here has only the suite, the tag length and the lifetime, and stores them in memory.
"""

import struct
from dataclasses import dataclass, replace
from enum import IntEnum

from .management import CHANGE
from .settings import (
    MAX_LIFETIME_S,
    MIN_LIFETIME_S,
    NS_PER_S,
    TAG_OCTETS,
    Settings,
    Suite,
    is_compact,
)

Values = dict[int, int]

REQUEST = struct.Struct(">cBH")  # code, step and limit, ahead of the list
_PAIR = struct.Struct(">BI")
_IN_THE_CLEAR = (Suite.CLEAR, Suite.UNKEYED)


class Setting(IntEnum):
    """Those that the reference or a conformance case looks at."""

    SUITE = 1
    TAG_OCTETS = 2
    LIFETIME_S = 4
    LINE_BAUD = 14


class Step(IntEnum):
    CHECK = 0
    TRY = 1
    KEEP = 2


class Verdict(IntEnum):
    POSSIBLE = 0
    PENDING = 1
    IN_FORCE = 2
    STORED = 3
    NO_CHANGES = 0x80
    WEAKER = 0x81
    OUT_OF_RANGE = 0x82
    OTHER_TRIAL = 0x85
    NOT_ON_TRIAL = 0x86

    def response(self, about: int = 0) -> bytes:
        return CHANGE + bytes([self, about])


def encode_list(values: Values) -> bytes:
    return bytes([len(values)]) + b"".join(_PAIR.pack(*pair) for pair in values.items())


def decode_list(octets: bytes) -> Values | None:
    """None if it is cut short."""
    if not octets or len(octets) < (end := 1 + octets[0] * _PAIR.size):
        return None
    return dict(_PAIR.iter_unpack(octets[1:end]))


def request(step: int, values: Values, limit_s: int = 0) -> bytes:
    return REQUEST.pack(CHANGE, step, limit_s) + encode_list(values)


def values_of(settings: Settings) -> Values:
    return {
        Setting.SUITE: settings.suite,
        Setting.TAG_OCTETS: settings.data_tag_octets,
        Setting.LIFETIME_S: settings.lifetime_s,
    }


def _result(old: Settings, values: Values) -> tuple[int, int, int]:
    """The suite, the tag length and the lifetime."""
    suite = values.get(Setting.SUITE, old.suite)
    usual_octets = (old.compact_tag_octets if old.compact else 8) if is_compact(suite) else 10
    tag_octets = values.get(Setting.TAG_OCTETS, usual_octets)
    return suite, tag_octets, values.get(Setting.LIFETIME_S, old.lifetime_s)


def changed(old: Settings, values: Values) -> Settings:
    suite, tag_octets, lifetime_s = _result(old, values)
    return replace(old, suite=Suite(suite), compact_tag_octets=tag_octets, lifetime_s=lifetime_s)


def refusal(old: Settings, values: Values) -> bytes:
    """The response, or nothing if the change may be made."""
    suite, tag_octets, lifetime_s = _result(old, values)
    is_weaker_suite = (
        suite in (Suite.PE, Suite.UNKEYED)
        or (suite in _IN_THE_CLEAR and old.suite not in _IN_THE_CLEAR)
        or (old.compact and not is_compact(suite))
    )
    if suite != old.suite and is_weaker_suite:
        return Verdict.WEAKER.response(Setting.SUITE)
    if tag_octets < old.data_tag_octets:
        return Verdict.WEAKER.response(Setting.TAG_OCTETS)
    fits = {
        Setting.SUITE: suite in set(Suite),
        Setting.TAG_OCTETS: tag_octets <= (16 if is_compact(suite) else TAG_OCTETS),
        Setting.LIFETIME_S: MIN_LIFETIME_S <= lifetime_s <= MAX_LIFETIME_S,
    }
    return next((Verdict.OUT_OF_RANGE.response(n) for n in fits if not fits[n]), b"")


@dataclass
class _Trial:
    values: Values
    lapses_ns: int
    is_in_force: bool = False


@dataclass
class Changes:
    stored: Settings
    _trial: _Trial | None = None

    def respond(self, step: Step, values: Values, limit_s: int, now_ns: int) -> bytes:
        trial, lapses_ns = self._live_trial(now_ns), now_ns + limit_s * NS_PER_S
        if trial and trial.values == values:
            if step is Step.TRY:
                trial.lapses_ns = min(trial.lapses_ns, lapses_ns)
            if step is Step.KEEP and trial.is_in_force:
                self.stored, self._trial = changed(self.stored, values), None
                return Verdict.STORED.response()
            return (Verdict.IN_FORCE if trial.is_in_force else Verdict.PENDING).response()
        if trial and step is Step.TRY:
            return Verdict.OTHER_TRIAL.response()
        if values.items() <= values_of(self.stored).items():
            return Verdict.STORED.response()
        if refused := refusal(self.stored, values):
            return refused
        if step is Step.TRY:
            self._trial = _Trial(values, lapses_ns)
            return Verdict.PENDING.response()
        return (Verdict.POSSIBLE if step is Step.CHECK else Verdict.NOT_ON_TRIAL).response()

    def put_into_force(self, now_ns: int) -> Settings:
        """What the server must run with from now on. Every response must have left."""
        if (trial := self._live_trial(now_ns)) is None:
            return self.stored
        trial.is_in_force = True
        return changed(self.stored, trial.values)

    def _live_trial(self, now_ns: int) -> _Trial | None:
        return self._trial if self._trial and now_ns < self._trial.lapses_ns else None
