"""A strict reader for TOML tables, whose errors name the line and the setting."""

import difflib
import math
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from .text_file import read_text
from .toml_file import Keys, line_of, parse

_MAX_BYTES = 64 * 1024
_MAX_NAME_LEN = 80
# These can make a name, or the figures beside it, read in another order.
_BIDI_CONTROLS = frozenset(
    "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
)


def _shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 40 else f"{text[:40]}..."


@dataclass(frozen=True)
class Table:
    path: Path
    text: str
    keys: Keys
    values: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Table":
        text = read_text(path, _MAX_BYTES)
        return cls(path, text, (), parse(path, text))

    def error(self, key: str, cause: str) -> InputError:
        keys = (*self.keys, key) if key in self.values else self.keys
        name = ".".join(part for part in (*self.keys, key) if isinstance(part, str))
        name = name if name.isprintable() and len(name) <= _MAX_NAME_LEN else _shown(name)
        return InputError(f"{self.path}:{line_of(self.path, self.text, keys)}: {name}: {cause}")

    def allow_only(self, *known: str) -> None:
        for key in self.values:
            if key not in known:
                close = difflib.get_close_matches(key.lower(), known, n=1)
                fix = f"did you mean {close[0]}?" if close else f"use one of {', '.join(known)}"
                raise self.error(key, f"is not a setting here; {fix}")

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self.values:
                raise self.error(key, "is missing")

    def _allow_up_to(self, key: str, count: int, limit: int) -> None:
        if count > limit:
            raise self.error(key, f"there are {count}, and the limit is {limit}")

    def _number(self, key: str, value: object, low: float, high: float, whole: bool) -> float:
        try:
            is_plain = isinstance(value, int | float | str) and not isinstance(value, bool)
            number = float(str(value)) if is_plain else math.nan
        except ValueError:
            number = math.nan
        if not low <= number <= high or (whole and number % 1):
            kind = "a whole number" if whole else "a number"
            raise self.error(key, f"{_shown(value)} is not {kind} from {low:g} to {high:g}")
        return number

    def number(self, key: str, low: float, high: float) -> float | None:
        return self._number(key, self.values[key], low, high, False) if key in self.values else None

    def whole(self, key: str, allowed: range) -> int | None:
        if key not in self.values:
            return None
        return int(self._number(key, self.values[key], allowed[0], allowed[-1], True))

    def wholes(self, key: str, allowed: range, limit: int) -> tuple[int, ...]:
        """One, or a list of them."""
        value = self.values[key]
        values = value if isinstance(value, list) and value else [value]
        self._allow_up_to(key, len(values), limit)
        numbers = (self._number(key, each, allowed[0], allowed[-1], True) for each in values)
        return tuple(sorted(set(map(int, numbers))))

    def choice(self, key: str, options: Collection[str]) -> str | None:
        if key not in self.values:
            return None
        for option in options:
            if str(self.values[key]).strip().lower() == option.lower():
                return option
        raise self.error(key, f"{_shown(self.values[key])} is not one of {', '.join(options)}")

    def name(self, key: str) -> str | None:
        if key not in self.values:
            return None
        value = self.values[key]
        name = str(value).strip() if isinstance(value, str | int) else ""
        has_controls = any(unicodedata.category(c) in ("Cc", "Zl", "Zp") for c in name)
        if has_controls or not 0 < len(name) <= _MAX_NAME_LEN:
            raise self.error(key, f"must be one line of 1 to {_MAX_NAME_LEN} printable characters")
        if found := _BIDI_CONTROLS.intersection(name):
            raise self.error(key, f"has the text direction control U+{ord(min(found)):04X} in it")
        return name

    def tables(self, key: str, limit: int) -> Iterator["Table"]:
        value = self.values[key]
        if not (isinstance(value, list) and value and all(isinstance(v, dict) for v in value)):
            raise self.error(key, f"write each one under [[{key}]], with two brackets")
        self._allow_up_to(key, len(value), limit)
        for index, values in enumerate(value):
            yield Table(self.path, self.text, (*self.keys, key, index), values)
