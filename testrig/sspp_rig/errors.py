"""The rig's failures, and waiting that ends in one."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

PATIENCE_S = 30.0
STOP_CHECK_S = 0.05
"""No wait is longer, so that a thread notices when it is told to stop."""
_CHECK_INTERVAL_S = 0.005
_Result = TypeVar("_Result")


class RigError(Exception):
    """Something did not happen as it should."""


class InputError(RigError):
    """A file or port that the user gave cannot be used."""


class UsageError(RigError):
    """The flags do not go together."""


class StoppedError(Exception):
    """The run was told to stop before this part of it had finished."""


def wait_until(
    condition: Callable[[], _Result],
    what: str,
    timeout_s: float = PATIENCE_S,
    stop: threading.Event | None = None,
) -> _Result:
    """Returns the first true value that `condition` gives."""
    started_at = time.monotonic()
    while not (result := condition()):
        if stop and stop.is_set():
            raise StoppedError
        if (waited_s := time.monotonic() - started_at) > timeout_s:
            raise RigError(f"waited {timeout_s:g} s for {what}")
        # A check may run a program, so a long wait makes fewer.
        time.sleep(min(_CHECK_INTERVAL_S + waited_s / 20, STOP_CHECK_S))
    return result
