"""Runs a plan in real time."""

import functools
import threading
import time
from dataclasses import dataclass

from ..plan import Outcome, Plan
from .background import in_background
from .ports import open_port
from .schedule import follow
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
        with (
            testbed(plan, self.external_ports) as bed,
            open_port(bed.master_port, port) as master,
            open_port(bed.rtu_port, port) as rtu,
            stack_devices(plan, master, rtu)
            if plan.is_for_stack
            else scripted_devices(plan, master, rtu, self.stop) as poll,
        ):
            bed.take_line_bytes()
            started_at = time.monotonic()
            with in_background(functools.partial(bed.suffer, plan.faults, started_at)):
                samples, span_s = follow(plan, poll, started_at, self.stop)
            return Outcome.of(samples, span_s, bed.take_line_bytes())
