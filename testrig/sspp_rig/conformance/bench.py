"""What a case works with: the far module on one port, and the SCADA device on the other.

An inbound frame goes from the line to the module's plaintext port, and an outbound one the other
way. Requests and replies always take turns, since a Modbus module drops what is out of turn.
"""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from ..reference import Accepted, Refused, iec101, stream
from ..reference.fragments import QUIET_CHARACTERS
from ..reference.header import MessageType
from ..reference.message import Message
from .config import Config
from .device import Device
from .far_end import LIFETIME_S, FarEnd, Received
from .offered import OfferedFrames, OfferedStream
from .polls import Poll, Polls
from .ports import WAKE_S, Ports
from .transcript import LINE, PLAINTEXT
from .units import Unit
from .verdicts import CaseError, RetryableError, hex_of

_Found = TypeVar("_Found")

HANDSHAKE_OCTETS = 260
_LONGEST_MESSAGE_OCTETS = 600
_LONGEST_STREAM_OCTETS = 1100
_REPEAT_S = 0.3
# Long enough for a module to act on what it has. If it is not, the case is tried again.
SETTLE_S = 0.04
# Enough that ciphertext never matches by chance.
# In a suite that encrypts, no run of so many octets of a frame may appear on the line.
_LEAK_OCTETS = 8
# A compact numbered timestamp lags by up to 255 ms, so a younger session has only the long form.
_SHORT_FORM_AGE_MS = 300


class Bench:
    def __init__(self, config: Config, unit: Unit, stop: threading.Event) -> None:
        self.config, self.unit, self._stop = config, unit, stop
        self.polls = Polls(config.protocol)
        self.device = Device(config)
        self._number = 0
        self._offered = OfferedStream() if config.is_transparent else OfferedFrames()
        self._line_free_s = 0.0
        self.has_enrolled = False  # so any standby's key in the module is the rig's own
        self.begin(0)

    def begin(self, timeout_s: float) -> None:
        """Starts an attempt at a case. No wait is longer than `timeout_s` and the line's time."""
        self.timeout_s = timeout_s
        self._ports = Ports(self.unit, self._stop)
        self.transcript = self._ports.transcript
        self.received: list[Received] = []
        self.withheld: set[MessageType] = set()
        self.holds_fragments = False  # so that a case can send each itself
        self._other_masters: list[FarEnd] = []  # they only listen
        self._secrets: list[bytes] = []
        self._carried: dict[bytes, Accepted] = {}
        self.restart_far()

    def finish(self) -> None:
        self.device.judge_rest()
        self._check_secrecy()

    def _check_secrecy(self) -> None:
        line = self._ports.received[LINE]
        for frame in self._secrets if self.config.encrypts else ():
            for start in range(len(frame) - _LEAK_OCTETS + 1):
                if (stretch := frame[start : start + _LEAK_OCTETS]) in line:
                    summary = f"plaintext is visible on the line: {hex_of(stretch)}"
                    raise CaseError(summary, "only ciphertext on the line")

    # Waiting. Meanwhile the far module listens and answers.

    def _pump(self, wait_s: float) -> None:
        busy_s = self._line_free_s - time.monotonic()
        if busy_s > 0:
            wait_s = min(wait_s, busy_s)
        # Made only when the line is free, so that its timestamp is its true start.
        elif line := self.far.poll(time.monotonic_ns()):
            message_type = MessageType(line[2])
            if message_type not in self.withheld:
                self.transcript.sent(LINE, message_type.name, line)
                self._write_line(line)
            wait_s = 0
        elif self.far.peer.outgoing and not self.holds_fragments:
            self._write_next_fragment()
            wait_s = 0
        arrived = self._ports.read(wait_s)
        self.device.observe(arrived.get(PLAINTEXT, b""))
        now_ns = time.monotonic_ns()
        for far in (self.far, *self._other_masters):
            for received in far.observe(arrived.get(LINE, b""), now_ns):
                self.transcript.note(str(received))
                self.received.append(received)
                if isinstance(received.outcome, Accepted):
                    self._on_data(received.outcome, now_ns)

    def _on_data(self, accepted: Accepted, now_ns: int) -> None:
        octets = self.far.release(accepted, accepted.release_by_ns)
        frames = None if isinstance(octets, Refused) else self._offered.take(octets)
        if frames is None:
            summary = f"the module sent a payload that it was not given: {hex_of(accepted.payload)}"
            raise CaseError(summary, "each frame from the plaintext port, unchanged and once")
        # A frame that waited for a session may rightly come too late to be released.
        if self.far.is_still_fresh(accepted, now_ns):
            self._carried |= dict.fromkeys(frames, accepted)
        # In IEC 101 a frame that takes no answer leaves the last request's number in use.
        keeps_number = self.config.protocol.is_iec101 and not any(map(iec101.is_request, frames))
        if self.config.is_master and not self.config.is_transparent and not keeps_number:
            self._number = accepted.number or 0

    def _watch(self, find: Callable[[], _Found | None], limit_s: float) -> _Found | None:
        deadline_s = time.monotonic() + limit_s
        while not (found := find()) and (left_s := deadline_s - time.monotonic()) > 0:
            self._pump(min(left_s, WAKE_S))
        return found

    def pause(self, duration_s: float) -> None:
        self._watch(lambda: None, duration_s)

    def line_time_s(self, octets: int) -> float:
        return octets * self.config.line.character_s

    @property
    def _limit_s(self) -> float:
        character_s = self.config.line.character_s + self.config.plaintext.character_s
        octets = _LONGEST_STREAM_OCTETS if self.config.is_transparent else _LONGEST_MESSAGE_OCTETS
        return self.timeout_s + octets * character_s

    def wait_for(self, find: Callable[[], _Found | None], what: str, expected: str = "") -> _Found:
        if found := self._watch(find, self._limit_s):
            return found
        raise RetryableError(f"waited {self._limit_s:.1f} s for {what}", expected or what)

    def repeat_until(
        self, act: Callable[[], object], find: Callable[[], _Found | None], what: str
    ) -> _Found:
        """Repeats `act` until it has an effect, since a module may limit how often it answers."""
        interval_s = _REPEAT_S + self.line_time_s(HANDSHAKE_OCTETS)
        # A limit of 5 % of the line's time leaves twenty messages' time between answers.
        limit_s = self._limit_s + 8 * interval_s
        deadline_s = time.monotonic() + limit_s
        while time.monotonic() < deadline_s:
            act()
            if found := self._watch(find, interval_s):
                return found
        raise RetryableError(f"waited {limit_s:.1f} s for {what}", what)

    # The line

    def _write_line(self, octets: bytes) -> None:
        line_time_s = self.line_time_s(len(octets))
        self._ports.write(LINE, octets, self._limit_s + line_time_s)
        self._line_free_s = max(self._line_free_s, time.monotonic()) + line_time_s

    def _write_next_fragment(self) -> None:
        line = self.far.next_fragment(self.far.peer.address, time.monotonic_ns())
        self.transcript.sent(LINE, "a fragment", line)
        self._write_line(line)

    def _wait_for_line(self) -> None:
        self.pause(self._line_free_s - time.monotonic())
        self.wait_for(lambda: time.monotonic() >= self._line_free_s, "a free line")

    def send(self, message: Message, what: str, *, tag_lags: bool = False) -> None:
        """`tag_lags` gives early release its chance, which a pseudo-terminal would not."""
        line = message.line
        self.transcript.sent(LINE, what, line)
        cut = len(line) - len(message.tag) - 2 if tag_lags else 0
        if cut:
            self._write_line(line[:cut])
            # Not `pause`: the far module must not speak inside this message.
            time.sleep(SETTLE_S / 2)
        self._write_line(line[cut:])
        self._line_free_s += self.line_time_s(QUIET_CHARACTERS)
        self._wait_for_line()

    def send_octets(self, octets: bytes, what: str) -> None:
        self.transcript.sent(LINE, what, octets)
        self._write_line(octets)
        self._wait_for_line()

    def send_next_fragment(self) -> None:
        self._write_next_fragment()
        self._wait_for_line()

    def seal(
        self,
        frame: bytes,
        *,
        long_form: bool = False,
        number: int | None = None,
        is_plain: bool = False,
    ) -> Message:
        """The genuine DTA for an inbound frame, timestamped now.

        With `is_plain` it is no poll and is not bound, so it changes no table.
        """

        def is_ready() -> bool:
            may_send = self.far.can_send(self.far.peer.address, time.monotonic_ns())
            return may_send and time.monotonic() >= self._line_free_s

        self.wait_for(is_ready, "a session to send on")
        if number is not None:
            self._number = number
        elif (
            self.config.protocol.is_iec101 and iec101.is_answer(frame) and not self.config.is_master
        ):
            self._number = 0  # the device has asked nothing
        elif self.config.is_transparent or not self.config.is_master:
            self._number = stream.next_number(self._number)
        address, payload = self.far.peer.address, self.far.pack(frame)
        purpose = None if is_plain else self.far.usual_purpose(address)
        return self.far.make_data(
            address,
            payload,
            time.monotonic_ns(),
            number=self._number,
            long_form=long_form,
            purpose=purpose,
        )

    def await_short_form(self) -> None:
        session = self.far.session
        if self.far.settings.compact and session.numbered:
            self.pause((_SHORT_FORM_AGE_MS - session.clock_ms(time.monotonic_ns())) / 1000)

    # Sessions

    def restart_far(
        self, lifetime_s: int = LIFETIME_S, *, group_sender: bool = False, alarms: bool = False
    ) -> None:
        self.far = FarEnd(self.config, lifetime_s, group_sender, alarms)

    def speak_as(self, master: FarEnd) -> None:
        """The far module that spoke until now goes on listening."""
        masters = (self.far, *self._other_masters)
        self.far, self._other_masters = master, [m for m in masters if m is not master]

    def open_session(self) -> None:
        """With the far module as the opener, whatever the module is trying meanwhile."""
        far, old = self.far, self.far.peer.current
        far.answers_opn = False
        far.open(self.far.peer.address)
        self.wait_for(
            lambda: far.peer.current not in (None, old) and not far.session.beg_is_due,
            "an ACK that answers the OPN",
        )
        far.answers_opn = True
        if self.config.is_master:
            # Its first request comes by the other port, and must not overtake BEG.
            self._wait_for_line()
            self.pause(SETTLE_S)

    def close_session(self) -> None:
        self.send(self.far.cls(self.far.session), "CLS")
        self.far.peer.end_sessions()
        # The next frame comes by the other port, and must not overtake it.
        self.pause(SETTLE_S)

    # Frames

    def inbound(self, poll: Poll) -> bytes:
        return poll.reply if self.config.is_master else poll.request

    def outbound(self, poll: Poll) -> bytes:
        return poll.request if self.config.is_master else poll.reply

    def offer(self, frame: bytes | None = None) -> None:
        """Gives the module an outbound frame, which it may carry once."""
        frame = frame or self.outbound(self.polls.usual())
        self._offered.add(frame)
        self._secrets.append(frame)
        self._carried.pop(frame, None)
        self.transcript.sent(PLAINTEXT, "a frame", frame)
        self._ports.write(PLAINTEXT, frame, self._limit_s)

    def carry(self, frame: bytes) -> None:
        """An outbound frame must reach the far module."""
        self.offer(frame)
        self.await_carried(frame)

    def await_carried(self, frame: bytes) -> Accepted:
        expected = f"a DTA on the line that carries {hex_of(frame)}"
        what = "a frame to reach the line"
        accepted = self.wait_for(lambda: self._carried.get(frame), what, expected)
        number = accepted.number
        is_reply = self.config.protocol.is_modbus and not self.config.is_master
        if is_reply and number not in (None, self._number):
            raise RetryableError(f"a reply has number {number}", f"its request's, {self._number}")
        return accepted

    def deliver(self, frame: bytes, message: Message | None = None) -> None:
        """An inbound frame must come out, and nothing before it that should not."""
        message = message or self.seal(frame)
        self.device.allow(frame)
        self.send(message, "a good DTA")
        self.await_delivered(frame)

    def await_delivered(self, frame: bytes) -> None:
        expected = f"{hex_of(frame)} on the plaintext port"
        self.wait_for(lambda: self.device.take(frame), "a good frame to come out", expected)

    def turn_inbound(self, poll: Poll | None = None) -> bytes:
        """Does what comes before a poll's inbound frame, and returns that frame."""
        poll = poll or self.polls.usual()
        if self.config.is_master:
            self.carry(poll.request)
        return self.inbound(poll)

    def answer(self, poll: Poll | None = None) -> None:
        """Does what comes after a poll's inbound frame."""
        if not self.config.is_master:
            self.carry((poll or self.polls.usual()).reply)

    def turn_outbound(self) -> None:
        """Does what comes before an outbound frame."""
        if not self.config.is_master:
            self.deliver(self.polls.usual().request)

    def resume_polling(self) -> None:
        """After frames that waited for a session. A module may drop a reply that fits them."""
        self.exchange(self.polls.smallest())
        self.exchange()

    def exchange(self, poll: Poll | None = None) -> None:
        poll = poll or self.polls.usual()
        self.deliver(self.turn_inbound(poll))
        self.answer(poll)
