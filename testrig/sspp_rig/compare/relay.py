"""Puts a paced line in the middle of a TCP connection over loopback."""

import os
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from ..background import in_background
from ..errors import STOP_CHECK_S

LOOPBACK = "127.0.0.1"
_READ_LEN = 4096


def _copy(listener: socket.socket, line: int, done: threading.Event) -> None:
    while not select.select([listener], [], [], STOP_CHECK_S)[0]:
        if done.is_set():
            return
    # A peer that dies shows as an exchange that does not cross.
    with listener.accept()[0] as peer, suppress(ConnectionError):
        listener.close()
        # Otherwise the end of a record would wait for an acknowledgement.
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while not done.is_set():
            ready = select.select([peer.fileno(), line], [], [], STOP_CHECK_S)[0]
            if line in ready:
                peer.sendall(os.read(line, _READ_LEN))
            if peer.fileno() in ready:
                if not (octets := peer.recv(_READ_LEN)):
                    return
                os.write(line, octets)


@contextmanager
def relay(line_port: str) -> Iterator[int]:
    """Yields a loopback port. Its first and only connection is joined to this end of a line."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
        port: int = listener.getsockname()[1]
        line = os.open(line_port, os.O_RDWR | os.O_NOCTTY)
        stack.callback(os.close, line)
        stack.enter_context(in_background(partial(_copy, listener, line)))
        yield port
