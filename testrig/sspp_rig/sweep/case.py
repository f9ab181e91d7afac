"""One device at one speed in one suite, and the plans that poll it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..link import DELTA
from . import changes
from .device import Device, Poll, Schedule
from .plan import EXTERNAL, Exchange, Extra, Plan, Port, Wiring

# A master with no timeout of its own waits for the turnaround, for every byte to cross three
# cables, and for these, which cover a rekey.
_PATIENCE_S = 1.0
_PATIENCE_CHARACTERS = 300


@dataclass(frozen=True, eq=False)
class Case:
    device: Device
    baud: int
    suite: str
    seed: int

    @property
    def wiring(self) -> Wiring:
        device = self.device
        line = Port(self.baud, device.framing)
        plaintext = Port(
            device.plaintext_baud or self.baud, device.plaintext_framing or device.framing
        )
        return Wiring(
            device.protocol,
            self.suite,
            line,
            plaintext,
            device.key_up_s,
            is_half_duplex=device.duplex == "half",
            sites=device.sites,
            uart=device.uart,
        )

    def polls(self, schedule: Schedule) -> Sequence[Poll]:
        own_list = self.device.round_robin_polls if schedule.period_s is None else None
        return self.changing(own_list or self.device.polls)

    def changing(self, polls: Sequence[Poll]) -> Sequence[Poll]:
        """Constant responses would flatter compact-delta, which hardware may be running too."""
        device = self.device
        if device.is_recorded:
            return changes.replayed(device.protocol, polls) if self.suite == DELTA else polls
        if device.is_stack or self.suite not in (DELTA, EXTERNAL):
            return polls
        if device.changing_percent is not None:
            polls = [replace(poll, changing_percent=device.changing_percent) for poll in polls]
        return changes.changing(device.protocol, tuple(polls), self.seed)

    def plan(self, polls: Sequence[Poll], schedule: Schedule, timeout_s: float | None) -> Plan:
        """With no length yet."""
        wiring = self.wiring
        kinds = list(dict.fromkeys(poll.turnaround for poll in polls))
        draws_s = [kind.draws_s(wiring.device_port.character_s, self.seed) for kind in kinds]
        if wiring.minds_gaps:
            # A device knows that a request has ended only by the silence after it.
            silence_s = 3.5 * wiring.device_port.character_s
            draws_s = [[max(draw_s, silence_s) for draw_s in draws] for draws in draws_s]
        slowest_s = [max(draws) for draws in draws_s]
        exchanges: list[Exchange] = []
        in_cycle: list[tuple[range, bool]] = []
        extras: list[Extra] = []
        openers: dict[int, Exchange] = {}
        for poll in polls:
            kind, first = kinds.index(poll.turnaround), len(exchanges)
            site = wiring.sites.index(poll.address) if wiring.sites else 0
            for variant in poll.variants:
                limit_s = self._patience_s(wiring, variant.size) + slowest_s[kind]
                patient = Exchange(variant.request, variant.response, kind, limit_s, site)
                exchanges.append(replace(patient, timeout_s=timeout_s or limit_s))
                if wiring.sites:
                    openers.setdefault(site, patient)
            own = range(first, len(exchanges))
            if poll.every_s is None:
                in_cycle.append((own, poll.has_turns))
            else:
                # Half-way, so that any whole number of its periods holds as many polls.
                extras.append(Extra(list(own), poll.every_s / 2, poll.every_s))
        # Variants are numbered across polls, so that two polls of one shape differ too.
        cycles = [
            [
                own[(turn if has_turns else number) % len(own)]
                for number, (own, has_turns) in enumerate(in_cycle, turn * len(in_cycle))
            ]
            for turn in range(max(len(own) for own, _ in in_cycle))
        ]
        pause_s = max(schedule.pause_s, wiring.frame_gap_s)
        warm_up = list(range(len(exchanges), len(exchanges) + len(openers)))
        exchanges += openers.values()
        return Plan(
            wiring,
            exchanges,
            draws_s,
            cycles,
            pause_s,
            self.seed,
            schedule.period_s,
            extras,
            warm_up,
        )

    def _patience_s(self, wiring: Wiring, size: int) -> float:
        character_s = max(wiring.line.character_s, wiring.plaintext.character_s)
        # A stack's frames are not known beforehand; its longest is a few hundred bytes.
        size = 300 if self.device.is_stack else size
        return _PATIENCE_S + 6 * wiring.key_up_s + (3 * size + _PATIENCE_CHARACTERS) * character_s
