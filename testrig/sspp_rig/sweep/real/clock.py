"""Runs a plan in real time."""

import functools
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass

from ..plan import Outcome, Plan
from .background import in_background
from .ports import OpenPort
from .schedule import follow, warm_up
from .scripted import scripted_devices
from .stacks import stack_devices
from .testbed import testbed


@dataclass(frozen=True)
class RealClock:
    stop: threading.Event
    external_ports: tuple[str, str] | None = None
    """The master's and the outstation's, for the suite `external`."""

    def run(self, plan: Plan) -> Outcome:
        port = plan.wiring.device_port
        devices = stack_devices if plan.is_for_stack else scripted_devices
        with ExitStack() as stack:
            bed = stack.enter_context(testbed(plan, self.external_ports, self.stop))
            master, *rtus = (
                stack.enter_context(closing(OpenPort(path, port, self.stop)))
                for path in (bed.master_port, *bed.rtu_ports)
            )
            poll = stack.enter_context(devices(plan, master, rtus, self.stop))
            warm_up(plan, poll, self.stop)
            # Only now, so that the units and the stacks start on a clean line.
            if bed.line and plan.wiring.bit_error_rate:
                bed.line.set_noise(plan.wiring.bit_error_rate)
            bed.take_line_bytes()
            started_at = time.monotonic()
            with in_background(functools.partial(bed.suffer, plan.faults, started_at)):
                samples, span_s = follow(plan, poll, started_at, self.stop)
            return Outcome.of(samples, span_s, bed.take_line_bytes())
