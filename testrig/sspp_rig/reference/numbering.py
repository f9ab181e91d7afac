"""Pairs each reply with its request. See "Numbered data", and "Accepting a DTA" for IEC 101.

Both sides have the same methods, which follow a frame in each direction: read from the plaintext
port and sent, or accepted from the line and passed on. None is the number of a DTA that has none.
A broadcast is one: it uses up a number at the master, and counts as number 0 at the device.
"""

from . import iec101
from .settings import RandomSource


class MasterSide:
    def __init__(self, random: RandomSource) -> None:
        self._latest = random(1)[0] % 255 + 1
        self._has_asked = False
        self._answered = False

    def on_frame_start(self) -> None:
        """A request counts only once it is whole."""

    def number_frame(self) -> int:
        self._latest = self._latest % 255 + 1
        self._has_asked, self._answered = True, False
        return self._latest

    def may_send(self, number: int) -> bool:
        return True

    def on_accepted(self, number: int | None) -> None:
        """A reply counts only once it is passed on."""

    def pass_on(self, number: int | None) -> bool:
        if number is None or not self._has_asked:
            return number is not None
        if number == self._latest:
            self._answered = True
            return True
        return number == 0 and self._answered


class DeviceSide:
    def __init__(self) -> None:
        self._last_arrived = self._last_passed = self._being_answered = 0

    def on_frame_start(self) -> None:
        """A reply cannot answer a request that was passed on after the reply began."""
        self._being_answered = self._last_passed

    def number_frame(self) -> int:
        return self._being_answered

    def may_send(self, number: int) -> bool:
        return number == self._last_arrived

    def on_accepted(self, number: int | None) -> None:
        self._last_arrived = number or 0

    def pass_on(self, number: int | None) -> bool:
        self._last_passed = number or 0
        return True


class Iec101Ends:
    """Either device may ask, so a module has both sides, and each frame says which it is for."""

    def __init__(self, random: RandomSource) -> None:
        self._asking, self._answering = MasterSide(random), DeviceSide()

    def on_frame_start(self) -> None:
        self._answering.on_frame_start()

    def number_frame(self, frame: bytes) -> int:
        if iec101.is_answer(frame):
            return self._answering.number_frame()
        return self._asking.number_frame() if iec101.is_request(frame) else 0

    def may_send(self, frame: bytes, number: int) -> bool:
        return not iec101.is_answer(frame) or self._answering.may_send(number)

    def pass_on(self, frame: bytes, number: int | None) -> bool:
        if iec101.is_answer(frame):
            return self._asking.pass_on(number)
        if iec101.is_request(frame):
            self._answering.on_accepted(number)
            self._answering.pass_on(number)
        return True
