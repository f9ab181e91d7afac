"""The single characters of IEC 101, which have no address."""

from ...reference.iec101 import SINGLE_CHARACTERS
from ..bench import Bench
from .steps import refuse


def unasked_character(bench: Bench) -> None:
    """A single character that answers nothing comes out, but not at a multi-drop line's master."""
    acknowledgement = SINGLE_CHARACTERS[0]

    def send_unasked(what: str) -> None:
        if bench.config.is_multi_drop_master:
            refuse(bench, bench.seal(acknowledgement), f"a single character {what}")
        else:
            bench.deliver(acknowledgement)

    for answer in (bench.inbound(bench.polls.usual()), acknowledgement):
        bench.turn_inbound()
        bench.deliver(answer)
        send_unasked("after the answer")
    bench.carry(bench.polls.iec101_send_no_reply())
    send_unasked("after a frame that takes no answer")
