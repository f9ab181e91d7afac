"""Management requests, as steps of a case."""

import time

from ...reference import management
from ...reference.message import Message
from ..bench import Bench
from ..verdicts import CaseError, hex_of

_SILENT_REQUESTS = 3
_RESPONSE_WAIT_S = 0.3


def send_request(bench: Bench, request: bytes) -> Message:
    message = bench.far.request(request, time.monotonic_ns())
    bench.send(message, f"REQ {hex_of(request[:1])}")
    return message


def response_to(bench: Bench, message: Message) -> bytes:
    return bench.wait_for(lambda: bench.far.responses.get(message.tag), "an RSP")


def ask(bench: Bench, request: bytes) -> bytes:
    def response() -> bytes | None:
        found = response_to(bench, send_request(bench, request))
        return None if found.startswith(management.STILL_STORING) else found

    return bench.wait_for(response, "the module to finish storing")


def expect(bench: Bench, request: bytes, expected: bytes, what: str) -> None:
    if not (response := ask(bench, request)).startswith(expected):
        raise CaseError(f"the module answered {what} with {hex_of(response)}", hex_of(expected))


def has_management(bench: Bench) -> bool:
    """A module without it says nothing, and the polls show that it had the time."""
    for _ in range(_SILENT_REQUESTS):
        send_request(bench, management.PING)
        bench.exchange()
        bench.pause(0 if bench.far.responses else _RESPONSE_WAIT_S)
        if bench.far.responses:
            return True
    return False
