"""Steps that several cases share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ...bits import flipped
from ...reference.bodies import Beg, ErrorCode
from ...reference.header import MessageType
from ...reference.message import Message
from ..bench import SETTLE_S, Bench
from ..far_end import Received
from ..verdicts import CaseError, RetryableError

# Past a limit by more than any module's clock can be out.
LATE_MARGIN_S = 0.4
_LONGEST_CONTROL_OCTETS = 100


def with_spoilt_tag(message: Message, index: int = -1) -> Message:
    return replace(message, tag=flipped(message.tag, index))


def too_late_s(bench: Bench, message: Message) -> float:
    return bench.config.max_delay_s + LATE_MARGIN_S + bench.line_time_s(len(message.line))


def refuse(bench: Bench, message: Message, what: str) -> None:
    """Frames keep their order, so once a later one is out, this one never will be."""
    bench.transcript.start_step()
    bench.send(message, what, tag_lags=bench.config.suite_has_early_release)
    bench.pause(SETTLE_S)
    # Within the same poll: after a new request, a Modbus module would drop the reply as stale.
    bench.deliver(bench.inbound(bench.polls.usual()))
    bench.answer()


def first_received(bench: Bench, message_type: MessageType) -> Received | None:
    return next((received for received in bench.received if received.is_a(message_type)), None)


def answer_to(bench: Bench, message: Message) -> Received | None:
    """The ACK, BEG or ERR that names this message."""
    nonce = message.header.sequence
    for received in bench.received:
        if received.is_a(MessageType.ERR):
            if received.body[2:12] == message.cause:
                return received
        elif nonce in (received.body[:14], received.body[14:28]):
            return received
    return None


def await_answer(bench: Bench, make: Callable[[], Message], what: str) -> tuple[Message, Received]:
    """Each try is a new message, since a module need not answer one twice."""
    sent: list[Message] = []

    def send() -> None:
        sent.append(make())
        bench.send(sent[-1], what)

    def answered() -> tuple[Message, Received] | None:
        return next(((m, answer) for m in sent if (answer := answer_to(bench, m))), None)

    return bench.repeat_until(send, answered, f"an answer to {what}")


def offered_nonces(bench: Bench) -> tuple[bytes, bytes]:
    """Gets the module to offer a session, beside the one that is in use."""
    opn, ack = await_answer(bench, bench.far.opn, "a good OPN")
    if not ack.is_a(MessageType.ACK):
        raise CaseError(f"the module answered a good OPN with {ack.name}", "ACK")
    return opn.header.sequence, ack.nonce


def beg_for(bench: Bench, opn_nonce: bytes, ack_nonce: bytes) -> Message:
    return bench.far.control(MessageType.BEG, Beg(opn_nonce, ack_nonce, 0).encode())


def too_slow_s(bench: Bench) -> float:
    line_time_s = bench.line_time_s(2 * _LONGEST_CONTROL_OCTETS)
    return bench.config.max_delay_s / 2 + LATE_MARGIN_S + line_time_s


def require_err(answer: Received, code: ErrorCode) -> None:
    if not answer.is_a(MessageType.ERR):
        raise CaseError(f"the module answered with {answer.name}", f"ERR {code}")
    if answer.body[0] != code:
        raise CaseError(f"the module answered with ERR {answer.body[0]}", f"ERR {code}")


def require_no_answer(bench: Bench, message: Message, what: str) -> None:
    if answer := answer_to(bench, message):
        raise CaseError(f"the module answered {what} with {answer.name}", "no answer")


@contextmanager
def undisturbed(bench: Bench) -> Iterator[None]:
    """What is sent within must leave the session working, and not make the module open another."""
    bench.transcript.start_step()
    bench.received.clear()
    yield
    bench.pause(SETTLE_S)
    # Two, since a module may keep a control message until it has sent a DTA.
    bench.exchange()
    bench.exchange()
    if first_received(bench, MessageType.OPN):
        raise RetryableError("the module gave up a working session", "no OPN")


def ignore(bench: Bench, message: Message, what: str) -> None:
    """A control message must have no answer and no effect."""
    with undisturbed(bench):
        bench.send(message, what)
    require_no_answer(bench, message, what)
