"""The rig's one kind of failure, and waiting that ends in it."""

import time
from collections.abc import Callable

PATIENCE_S = 30.0
_CHECK_INTERVAL_S = 0.005


class RigError(Exception):
    """Something did not happen as it should."""


def wait_until(condition: Callable[[], object], what: str, timeout_s: float = PATIENCE_S) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise RigError(f"waited {timeout_s:g} s for {what}")
        time.sleep(_CHECK_INTERVAL_S)
