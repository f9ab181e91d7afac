"""Finds and runs the project's Rust programs."""

import shutil
import subprocess
from pathlib import Path

from .errors import RigError

_CHECKOUT_BUILD = Path(__file__).resolve().parents[2] / "target" / "release"


def find(name: str) -> str:
    """The checkout's build if there is one, or else the installed program."""
    path = shutil.which(name, path=_CHECKOUT_BUILD) or shutil.which(name)
    if path is None:
        raise RigError(f"cannot find {name}: run `make build`, or put it on the PATH")
    return path


def output_of(name: str, *arguments: object) -> str:
    command = [find(name), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RigError(f"{name} failed: {result.stderr.strip()}")
    return result.stdout
