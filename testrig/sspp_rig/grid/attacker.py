"""Someone on the line, who can listen, send and block, and has no key.

It is told when a command leaves the master and what it says, which can only help it.
"""

from ..link import BARE
from .attacks import DELAY, FORGE, JAM, REPLAY
from .bench import MASTER, Bench, Line
from .case import Settings
from .forgery import forged, message_in
from .registers import Command, write_request

_RECORDED_BEFORE_S = 2.5
_LISTENING_CHARACTERS = 2
# The silence that Modbus needs before a frame.
_GAP_CHARACTERS = 4


class Attacker:
    def __init__(
        self, attack: str, settings: Settings, line: Line, bench: Bench, rating_kw: float
    ) -> None:
        self._attack, self._times, self._rtu = attack, settings.attack, settings.storage.rtu
        self._line, self._bench, self._rating_kw = line, bench, rating_kw
        self._awaited: Command | None = None
        self._heard, self._is_active = b"", False
        self._recorded: list[tuple[float, bytes]] = []
        self.commands_sent = 0
        if attack == JAM:
            for station in range(1 + len(line.rtus)):
                bench.events.enterabs(self._times.start_s, 0, bench.set_cut, (station, True))
                bench.events.enterabs(self._times.end_s, 0, bench.set_cut, (station, False))

    def before_command(self, command: Command) -> None:
        now_s = self._bench.now_s()
        self._is_active = self._times.start_s <= now_s < self._times.end_s
        if self._attack == REPLAY and now_s < self._times.start_s - _RECORDED_BEFORE_S:
            self._recorded.clear()
        elif not (self._is_active and self._attack in (FORGE, REPLAY, DELAY)):
            return
        if self._attack == DELAY:
            self._bench.set_cut(MASTER, True)
        self._bench.overhear()
        self._awaited, self._heard = command, b""
        self._listen(command)

    def after_command(self) -> None:
        """The master has its reply, or has given up."""
        if self._awaited and self._attack == DELAY:
            self._bench.set_cut(MASTER, False)
        self._awaited = None

    def _listen(self, command: Command) -> None:
        if self._awaited != command:
            return
        self._heard += self._bench.overhear()
        frame, character_s = write_request(self._rtu, command), self._line.character_s
        if self._line.suite == BARE:
            message = frame if frame in self._heard else None
        else:
            message = message_in(self._heard)
        if not message:
            self._bench.events.enter(
                _LISTENING_CHARACTERS * character_s, 0, self._listen, (command,)
            )
            return
        self.after_command()
        self._recorded.append((self._bench.now_s(), message))
        if self._is_active and (own := self._answer_to(command, message)):
            self.commands_sent += 1
            self._bench.events.enter(_GAP_CHARACTERS * character_s, 0, self._bench.inject, (own,))

    def _answer_to(self, command: Command, message: bytes) -> bytes | None:
        if self._attack == REPLAY:
            return self._recorded[0][1]
        if self._attack == FORGE:
            wanted = write_request(self._rtu, command._replace(setpoint_kw=-self._rating_kw))
            return wanted if self._line.suite == BARE else forged(message, wanted)
        due_s = self._bench.now_s() - self._times.delay_s
        due = [held for at_s, held in self._recorded if at_s <= due_s]
        del self._recorded[: len(due)]
        return due[-1] if due else None
