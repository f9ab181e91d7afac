"""Reads the text files that users write."""

import io
from pathlib import Path

from ..errors import InputError


def read_text(path: Path, max_bytes: int) -> str:
    """With Unix line ends, and without a byte-order mark."""
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(raw) > max_bytes:
        raise InputError(f"{path}: is over the limit of {max_bytes // 1024} KiB")
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}:{line}: is not UTF-8; save it as UTF-8") from None
    return io.StringIO(text, newline=None).read()


def name_from(path: Path) -> str:
    """The file's name, fit to print."""
    return "".join(character if character.isprintable() else "?" for character in path.stem)
