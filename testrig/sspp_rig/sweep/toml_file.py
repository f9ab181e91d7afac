"""Parses TOML within limits, since tomllib has none: a key costs it the square of its parts."""

import bisect
import re
import reprlib
import tomllib
from pathlib import Path
from typing import Any

from ..errors import InputError
from .text_file import read_text

_MAX_DEPTH = 8
_MAX_WORD_LEN = 200
# A string with no end still matches, so that no text is read twice.
_TOKEN = re.compile(
    r"""
    \#[^\n]*
    | "{3} (?:\\.?|[^\\])*? (?:"{3,5}|\Z)
    | '{3} .*? (?:'{3,5}|\Z)
    | " (?:\\.|[^"\\\n])* "?
    | ' [^'\n]* '?
    | (?P<word>[\w+-]+)
    | [][{}.,=\n]
    """,
    re.VERBOSE | re.DOTALL,
)
Keys = tuple[str | int, ...]


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _statement_starts(path: Path, text: str) -> list[int]:
    """Refuses what is over a limit, and leaves every other mistake to tomllib."""
    starts, depth, dots = [0], 0, 0
    for token in _TOKEN.finditer(text):
        mark = token[0]
        depth += (mark in ("[", "{")) - (mark in ("]", "}"))
        dots = 0 if mark in (",", "=", "\n") else dots + (mark == ".")
        if mark == "\n" and depth == 0:
            starts.append(token.end())
        for is_over, cause in (
            (dots >= _MAX_DEPTH, f"a key is over the limit of {_MAX_DEPTH} dotted parts"),
            (depth > _MAX_DEPTH, f"brackets are nested over the limit of {_MAX_DEPTH} deep"),
            (
                len(token["word"] or "") > _MAX_WORD_LEN,
                f"a number or key is over the limit of {_MAX_WORD_LEN} characters",
            ),
        ):
            if is_over:
                raise InputError(f"{path}:{_line_at(text, token.start())}: {cause}")
    return starts


def _depth(values: Any, keys: Keys) -> int:
    """How many of the keys lead to something."""
    for depth, key in enumerate(keys):
        try:
            values = values[key]
        except (LookupError, TypeError):
            return depth
    return len(keys)


class TomlFile:
    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path, self._text = path, read_text(path, max_bytes).replace("\N{NO-BREAK SPACE}", " ")
        self._starts = _statement_starts(path, self._text)
        try:
            self.values = tomllib.loads(self._text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path}: is not valid TOML: {error}") from None

    def error(self, keys: Keys, cause: str) -> InputError:
        """tomllib keeps no positions, so this finds the shortest part of the file with the keys."""
        at = bisect.bisect_left(
            self._starts[1:],
            _depth(self.values, keys),
            key=lambda end: _depth(tomllib.loads(self._text[:end]), keys),
        )
        name = ".".join(key for key in keys if isinstance(key, str))
        name = name if name.isprintable() and len(name) <= _MAX_WORD_LEN else reprlib.repr(name)
        return InputError(f"{self._path}:{_line_at(self._text, self._starts[at])}: {name}: {cause}")
