"""Finds and runs the project's Rust programs."""

import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import RigError

_PACKAGE = Path(__file__).resolve().parent
_IN_WHEEL = _PACKAGE / "bin"
CHECKOUT_TARGET = _PACKAGE.parents[1] / "target"
_CHECKOUT_BUILD = CHECKOUT_TARGET / "release"


def find(name: str) -> str:
    """The wheel's own copy, or else the checkout's build, or else the installed program."""
    places = (_IN_WHEEL, _CHECKOUT_BUILD, None)
    path = next(filter(None, (shutil.which(name, path=place) for place in places)), None)
    if path is None:
        raise RigError(f"cannot find {name}: run `make build`, or put it on the PATH")
    return path


def flags(values: Mapping[str, object]) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def output_of(name: str, *arguments: object, given: str | None = None) -> str:
    """`given` is its standard input."""
    command = [find(name), *map(str, arguments)]
    result = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RigError(f"{name} failed: {result.stderr.strip()}")
    return result.stdout


@contextmanager
def running(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[Any]"]:
    """A process that is killed at the end of the block."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
