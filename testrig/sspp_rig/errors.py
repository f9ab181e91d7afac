"""The rig's failures, and waiting that ends in one."""

import threading
import time
from collections.abc import Callable

PATIENCE_S = 30.0
_CHECK_INTERVAL_S = 0.005


class RigError(Exception):
    """Something did not happen as it should."""


class InputError(RigError):
    """A file or port that the user gave cannot be used."""


class UsageError(RigError):
    """The flags do not go together."""


class StoppedError(Exception):
    """The run was told to stop before this part of it had finished."""


def wait_until(
    condition: Callable[[], object],
    what: str,
    timeout_s: float = PATIENCE_S,
    stop: threading.Event | None = None,
) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if stop and stop.is_set():
            raise StoppedError
        if time.monotonic() > deadline:
            raise RigError(f"waited {timeout_s:g} s for {what}")
        time.sleep(_CHECK_INTERVAL_S)
