"""What a signal does to a command that has results to write."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from .procfs import children

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# `timeout` and a closing terminal each send one request as two signals.
_SAME_REQUEST_S = 0.2
_SPAWN_S = 0.05


class Stop(threading.Event):
    signal_number: int | None = None
    """If a signal set it."""


def _exit_at_once(status: int) -> NoReturn:
    while pids := children(os.getpid()):
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        # A job may have been about to start another.
        time.sleep(_SPAWN_S)
    os._exit(status)


@contextmanager
def stopping_on_signals(stop: Stop) -> Iterator[None]:
    """The first only asks jobs to stop, so that no file is cut short. A second does not wait."""
    asked_at = 0.0

    def handle(number: int, _frame: object) -> None:
        nonlocal asked_at
        if stop.signal_number is None:
            stop.signal_number, asked_at = number, time.monotonic()
            stop.set()
        elif time.monotonic() - asked_at > _SAME_REQUEST_S:
            _exit_at_once(128 + number)

    # One that is ignored, as under nohup, stays ignored.
    wanted = [number for number in _SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, handle) for number in wanted}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
