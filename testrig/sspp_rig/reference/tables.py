"""What each end of `compact-delta` remembers of one peer. See "References and differences".

Both tables have the same methods. `choose` and `rebuild` change nothing: only `on_sent` and
`on_accepted` do, which are given the DTA's name. Whatever cannot be rebuilt has an empty payload.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum

from . import delta, difference
from .delta import NO_POLL, REFERENCE, Body, ReplyForm

MAX_REQUEST_OCTETS = 256
MAX_FRAMES = 31
_POLLS_AWAITED = 32
_SPARE_SLOT = 0x7E
_UNUSED_POLLS_BEFORE_REUSE = 509


class Purpose(StrEnum):
    POLL = "poll"
    REPLY = "reply"
    LAST_REPLY = "last-reply"


@dataclass(eq=False)
class Slot:
    request: bytes = b""
    name: bytes = delta.NO_NAME
    frames: list[bytes] = field(default_factory=list)
    count: int = 0
    # At the master
    is_answered: bool = False
    last_poll: int = 0

    @property
    def version(self) -> int:
        return self.name[1] & delta.NAME_BITS | self.count

    def frame(self, index: int) -> bytes:
        return self.frames[index] if index < len(self.frames) else b""

    def give_up(self) -> None:
        """Not even a late reply then lets it be referred to. Its frames stay, for such a reply."""
        self.name, self.is_answered = delta.NO_NAME, False

    def take_poll(self, body: Body, name: bytes) -> None:
        if body.octets[0] < REFERENCE:
            self.request = body.payload if len(body.payload) <= MAX_REQUEST_OCTETS else b""
            self.frames = []
        self.name, self.count, self.is_answered = name, 0, False

    def take_frame(self, body: Body) -> None:
        self.is_answered |= body.name == self.name
        if body.name == self.name and body.index == self.count < MAX_FRAMES:
            self.frames[body.index : body.index + 1] = [body.payload]
            self.count += 1


@dataclass(eq=False)
class Poll:
    slot: Slot
    name: bytes
    next_index: int = 0
    shared_frames: int = 0  # at the field module: how many of the slot's the master holds too


class MasterTable:
    def __init__(self) -> None:
        self.slots: defaultdict[int, Slot] = defaultdict(Slot)
        self.awaited: list[Poll] = []  # the oldest first
        self._polls = 0

    def choose(self, payload: bytes, purpose: Purpose | None) -> Body:
        if purpose is not Purpose.POLL:
            return delta.plain(payload, from_master=True)
        for number, slot in sorted(self.slots.items()):
            if number != _SPARE_SLOT and slot.is_answered and self.is_alike(slot.request, payload):
                return delta.reference(number, slot.version, slot.request, payload)
        return delta.whole_poll(self._free_slot(), payload)

    def is_alike(self, request: bytes, payload: bytes) -> bool:
        return request == payload

    def _free_slot(self) -> int:
        awaited = [poll.slot for poll in self.awaited]
        unused_since = {}
        for number in range(_SPARE_SLOT):
            if (slot := self.slots[number]) not in awaited:
                if not slot.is_answered:
                    return number
                unused_since[number] = slot.last_poll
        oldest = min(unused_since, key=unused_since.__getitem__)
        is_stale = self._polls - unused_since[oldest] >= _UNUSED_POLLS_BEFORE_REUSE
        return oldest if is_stale else _SPARE_SLOT

    def on_sent(self, body: Body, name: bytes, purpose: Purpose | None) -> None:
        if body.octets[0] == NO_POLL:
            return
        slot = self.slots[body.octets[0] % REFERENCE]
        if body.octets[0] >= REFERENCE:  # or a copy could be referred to after no answer
            for other in self.slots.values():
                if other is not slot and other.is_answered and other.request == slot.request:
                    other.give_up()
        slot.take_poll(body, name)
        slot.last_poll = self._polls = self._polls + 1
        self.awaited.append(Poll(slot, name))
        if len(self.awaited) > _POLLS_AWAITED:
            del self.awaited[1]

    def rebuild(self, octets: bytes) -> list[Body]:
        """Each thing that a reply could stand for."""
        form, rest = delta.reply_form(octets), octets[1:]
        if form is ReplyForm.UNBOUND:
            return [Body(octets, rest if octets[0] == form else b"")]
        bodies = []
        for poll in reversed(self.awaited):
            index = (octets[0] - poll.name[0]) % delta.HINTS
            if not poll.next_index <= index < MAX_FRAMES:
                continue
            payload = rest
            if form is ReplyForm.SAME:
                payload = b"" if rest else poll.slot.frame(index)
            elif form is ReplyForm.DIFFERENCE:
                payload = difference.applied(poll.slot.frame(index), rest)
            bodies.append(Body(octets, payload, poll.name, index))
        return bodies

    def on_accepted(self, body: Body, name: bytes) -> None:
        names = [poll.name for poll in self.awaited]
        if body.name not in names:  # it is not bound, or has just emptied the table
            return
        del self.awaited[: names.index(body.name)]
        self.awaited[0].next_index = body.index + 1
        self.awaited[0].slot.take_frame(body)

    def on_session_lost(self) -> None:
        for slot in self.slots.values():
            slot.give_up()


class FieldTable:
    def __init__(self) -> None:
        self.slots: defaultdict[int, Slot] = defaultdict(Slot)
        self.answering: Poll | None = None
        self._has_ended = False

    def choose(self, payload: bytes, purpose: Purpose | None) -> Body:
        poll = self.answering
        may_bind = purpose in (Purpose.REPLY, Purpose.LAST_REPLY) and not self._has_ended
        if poll is None or poll.next_index == MAX_FRAMES or not may_bind:
            return delta.plain(payload, from_master=False)
        index = poll.next_index
        base = poll.slot.frame(index) if index < poll.shared_frames else b""
        body = delta.bound(poll.name, index, payload, base)
        return body if len(body.octets) <= len(payload) else delta.bound(poll.name, index, payload)

    def on_sent(self, body: Body, name: bytes, purpose: Purpose | None) -> None:
        if self.answering is None or body.octets[0] == ReplyForm.UNBOUND:
            return
        self.answering.slot.take_frame(body)
        self.answering.next_index += 1
        self._has_ended = purpose is Purpose.LAST_REPLY

    def rebuild(self, octets: bytes) -> list[Body]:
        if octets[0] < REFERENCE:
            return [Body(octets, octets[1:])]
        request = self.slots[octets[0] - REFERENCE].request
        if len(octets) > 1 and octets[1] & delta.HAS_DIFFERENCE:
            return [Body(octets, difference.applied(request, octets[2:]))]
        return [Body(octets, request if len(octets) == 2 else b"")]

    def on_accepted(self, body: Body, name: bytes) -> None:
        self._has_ended = False
        if body.octets[0] == NO_POLL:
            return
        slot = self.slots[body.octets[0] % REFERENCE]
        self.answering = Poll(slot, name)
        if body.octets[0] >= REFERENCE and not (body.octets[1] ^ slot.version) & delta.NAME_BITS:
            self.answering.shared_frames = min(body.octets[1] & delta.COUNT_BITS, slot.count)
        slot.take_poll(body, name)

    def on_session_lost(self) -> None:
        """The next poll says what the master holds."""


Table = MasterTable | FieldTable
