"""Stands between a SCADA stack and its port, since a stack does not say when its bytes moved."""

import os
import select
import threading
import time
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import serial

from .background import in_background
from .ports import WAKE_S, read_some, write


@dataclass
class Tap:
    path: str
    """What the stack opens."""
    sent: list[float] = field(default_factory=list)
    """When the stack wrote."""
    heard: list[tuple[float, int]] = field(default_factory=list)
    """When bytes came from the port, and how many."""


@contextmanager
def tapped(port: serial.Serial) -> Iterator[Tap]:
    controller, terminal = os.openpty()
    tap = Tap(os.ttyname(terminal))

    def relay(done: threading.Event) -> None:
        while not done.is_set():
            ready, _, _ = select.select([controller, port.fileno()], [], [], WAKE_S)
            if controller in ready:
                tap.sent.append(time.monotonic())
                write(port, os.read(controller, 4096))
            if octets := read_some(port, 0):
                tap.heard.append((time.monotonic(), len(octets)))
                # A stack that has stopped reading loses input, as it would from a UART.
                with suppress(BlockingIOError):
                    os.write(controller, octets)

    with ExitStack() as stack:
        stack.callback(os.close, controller)
        stack.callback(os.close, terminal)
        tty.setraw(terminal)
        os.set_blocking(controller, False)
        stack.enter_context(in_background(relay))
        yield tap
