"""Which release and commit the rig is."""

import subprocess
from importlib.metadata import version
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_IN_WHEEL = _PACKAGE / "commit.txt"


def _commit() -> str:
    if _IN_WHEEL.exists():
        return _IN_WHEEL.read_text()
    return subprocess.check_output([_PACKAGE.parents[1] / "tools/commit/commit.sh"], text=True)


def describe_version() -> str:
    return f"{version('sspp-rig')} (commit {_commit().strip()})"
