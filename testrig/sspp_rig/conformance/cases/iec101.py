"""IEC 101's answers, which name no request, and single characters, which have no address."""

from ...reference.iec101 import SINGLE_CHARACTERS
from ..bench import Bench
from ..verdicts import CaseError
from .steps import refuse


def numbered_answers(bench: Bench) -> None:
    """At either end, an answer comes out only with the number of the device's latest request."""

    def number_of(frame: bytes) -> int:
        bench.offer(frame)
        return bench.await_carried(frame).number or 0

    first, latest = (number_of(bench.polls.usual().request) for _ in range(2))
    if not first or latest != first % 255 + 1:
        raise CaseError(f"two requests have numbers {first} and {latest}", "1 to 255, in turn")
    if number := number_of(bench.polls.iec101_send_no_reply()):
        raise CaseError(f"a frame that takes no answer has number {number}", "number 0")
    for number in (first, 0):
        bench.send(bench.seal(bench.polls.usual().reply, number=number), f"answer {number}")
    for number in (latest, 0):
        reply = bench.polls.usual().reply
        bench.deliver(reply, bench.seal(reply, number=number))

    poll, asked = bench.polls.usual(), 200
    bench.deliver(poll.request, bench.seal(poll.request, number=asked))
    if (number := number_of(poll.reply)) != asked:
        raise CaseError(f"an answer has number {number}", f"its request's, {asked}")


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
