"""Stands between a SCADA stack and its port, since a stack does not say when its bytes moved."""

import os
import select
import threading
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from ...background import in_background
from ...errors import STOP_CHECK_S
from .ports import OpenPort


@dataclass
class Tap:
    path: str
    """What the stack opens."""
    sent: list[float] = field(default_factory=list)
    """When the stack wrote."""
    heard: list[tuple[float, int]] = field(default_factory=list)
    """When bytes came from the port, and how many."""
    check: Callable[[], None] = lambda: None
    """Raises whatever has gone wrong with the port."""


@contextmanager
def tapped(port: OpenPort, hang_up_on: threading.Event | None) -> Iterator[Tap]:
    controller, terminal = os.openpty()
    tap = Tap(os.ttyname(terminal))

    def relay(done: threading.Event) -> None:
        while not done.is_set():
            if hang_up_on and hang_up_on.is_set():
                return hang_up.close()
            ready, _, _ = select.select([controller, port.fileno()], [], [], STOP_CHECK_S)
            if controller in ready:
                tap.sent.append(time.monotonic())
                port.write(os.read(controller, 4096))
            if octets := port.read_some(0):
                tap.heard.append((time.monotonic(), len(octets)))
                # A stack that has stopped reading loses input, as it would from a UART.
                with suppress(BlockingIOError):
                    os.write(controller, octets)

    with ExitStack() as hang_up, ExitStack() as stack:
        hang_up.callback(os.close, controller)
        stack.callback(os.close, terminal)
        tty.setraw(terminal)
        os.set_blocking(controller, False)
        tap.check = stack.enter_context(in_background(relay))
        yield tap
