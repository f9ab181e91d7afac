"""DTAs that must not be accepted, and whose frames a later check would keep from the device anyway.

An accepted DTA stands in for a lost BEG. So each goes on an offered session, and a module that
accepts it shows so by giving up the session that is in use.
"""

from collections.abc import Callable

from ...bits import flipped
from ...reference import Suite
from ...reference.data import BLOCK_OCTETS, MAX_PAYLOAD_OCTETS, data_tag, pad, pe_encrypt
from ...reference.header import Header, MessageType
from ...reference.message import Message
from ..bench import Bench
from .steps import too_late_s, undisturbed


def _refuse_on_offer(bench: Bench, make: Callable[[Message], Message], what: str) -> None:
    """`make` is given the genuine DTA, while the far module is the one that has the offer."""
    first = bench.far
    bench.restart_far()
    bench.withheld.add(MessageType.BEG)
    bench.open_session()
    bench.withheld.clear()
    message = make(bench.seal(bench.inbound(bench.polls.usual())))
    bench.far = first
    with undisturbed(bench):
        bench.send(message, f"in place of BEG, {what}")


def late_first_data(bench: Bench) -> None:
    """A DTA that is late does not stand in for BEG."""

    def held(message: Message) -> Message:
        bench.pause(too_late_s(bench, message))
        return message

    _refuse_on_offer(bench, held, "a late DTA")


def _with_bad_padding(bench: Bench, header: Header) -> Message:
    keys = bench.far.session.send_keys
    body = pe_encrypt(keys, header, flipped(pad(bytes(BLOCK_OCTETS)), -1))
    return Message(header, body, data_tag(Suite.PE, keys, header.encode() + body))


def bad_length(bench: Bench) -> None:
    """A DTA that is empty, over 4096 octets or wrongly padded does not stand in for BEG."""

    def holding(octets: int) -> Callable[[Message], Message]:
        return lambda message: bench.far.seal_data(message.header, bytes(octets))

    for octets in (0, MAX_PAYLOAD_OCTETS + 1):
        _refuse_on_offer(bench, holding(octets), f"a DTA with a payload of {octets} octets")
    if bench.config.suite is Suite.PE:
        what = "a DTA with wrong padding"
        _refuse_on_offer(bench, lambda message: _with_bad_padding(bench, message.header), what)
