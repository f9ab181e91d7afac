"""Runs a plan in real time."""

import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from ...background import in_background
from ...link import Link, open_link
from ..plan import EXTERNAL, Fault, Outcome, Plan
from .ports import OpenPort
from .schedule import Times, follow, warm_up
from .scripted import scripted_devices
from .stacks import stack_devices


def _inject(link: Link, faults: Sequence[Fault], started_at: float, done: threading.Event) -> None:
    for fault in faults:
        if done.wait(max(started_at + fault.at_s - time.monotonic(), 0)):
            return
        if fault.part == "line":
            for end in link.line.ends:
                (link.line.mend if fault.works else link.line.cut)(end)
        else:
            unit = link.master_unit if fault.part == "master-unit" else link.field_unit
            (unit.start if fault.works else unit.kill)()


@dataclass(frozen=True)
class RealClock:
    stop: threading.Event
    external_ports: tuple[str, str] | None = None
    """The master's and the outstation's, for the suite `external`."""

    def run(self, plan: Plan) -> Outcome:
        wiring = plan.wiring
        if wiring.suite == EXTERNAL and self.external_ports:
            with self._warmed_up(plan, *self.external_ports) as poll:
                return Outcome.of(*follow(plan, poll, time.monotonic(), self.stop), None)
        opened = open_link(
            wiring.protocol,
            wiring.suite,
            wiring.line.baud,
            wiring.plaintext.baud,
            sites=wiring.sites,
            framings=(wiring.line.framing, wiring.plaintext.framing),
            key_up_s=wiring.key_up_s,
            seed=plan.seed,
            is_half_duplex=wiring.is_half_duplex,
            uart=wiring.uart,
            stop=self.stop,
        )
        with (
            opened as link,
            self._warmed_up(plan, link.master_port, *link.rtu_ports.values()) as poll,
        ):
            # Only now, so that the units and the stacks start on a clean line.
            link.line.set_noise(wiring.bit_error_rate)
            link.line.forget()
            started_at = time.monotonic()
            with in_background(functools.partial(_inject, link, plan.faults, started_at)):
                samples, span_s = follow(plan, poll, started_at, self.stop)
            line_bytes = sum(len(link.line.carried(end)) for end in link.line.ends)
            return Outcome.of(samples, span_s, line_bytes)

    @contextmanager
    def _warmed_up(self, plan: Plan, *paths: str) -> Iterator[Callable[[int], Times]]:
        """Takes the master's port, then each outstation's. Yields what makes one poll."""
        devices = stack_devices if plan.is_for_stack else scripted_devices
        with ExitStack() as stack:
            master, *rtus = (
                stack.enter_context(closing(OpenPort(path, plan.wiring.device_port, self.stop)))
                for path in paths
            )
            poll = stack.enter_context(devices(plan, master, rtus, self.stop))
            warm_up(plan, poll, self.stop)
            yield poll
