"""Parses TOML within limits, since tomllib has none: a key costs it the square of its parts."""

import bisect
import re
import tomllib
from pathlib import Path
from typing import Any

from ..errors import InputError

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


def parse(path: Path, text: str) -> dict[str, Any]:
    _statement_starts(path, text)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: is not valid TOML: {error}") from None


def line_of(path: Path, text: str, keys: Keys) -> int:
    """tomllib keeps no positions, so this finds the shortest part of the file that has the key."""

    def is_before(end: int) -> bool:
        document: Any = tomllib.loads(text[:end])
        try:
            for key in keys:
                document = document[key]
        except (LookupError, TypeError):
            return False
        return True

    starts = _statement_starts(path, text)
    return _line_at(text, starts[bisect.bisect_left(starts[1:], True, key=is_before)])
