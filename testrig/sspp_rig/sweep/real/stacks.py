"""opendnp3 or libmodbus as the master and the outstation."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ...errors import StoppedError
from ...modbus_stack import ModbusError, modbus_devices
from ..plan import Plan
from .ports import OpenPort
from .schedule import Times
from .tap import tapped

Calls = Sequence[Callable[[], object]]
"""In the order of the profile's polls. Each returns `None` if it went unanswered."""


@contextmanager
def _opendnp3(
    master_port: str, rtu_port: str, timeout_s: float, stop: threading.Event
) -> Iterator[Calls]:
    # Loaded only when it is used: it is large, and not built for every machine.
    from ...dnp3_stack import dnp3_devices

    with dnp3_devices(master_port, rtu_port, points=1, timeout_s=timeout_s, stop=stop) as (
        master,
        _,
    ):
        yield master.class_1_poll, master.integrity_poll


@contextmanager
def _libmodbus(
    master_port: str, rtu_port: str, timeout_s: float, _stop: threading.Event
) -> Iterator[Calls]:
    def one(read: Callable[[int, int], object]) -> Callable[[], object]:
        def call() -> object:
            try:
                return read(0, 1)
            except ModbusError:
                return None

        return call

    with modbus_devices(master_port, rtu_port, timeout_s) as client:
        yield one(client.read_coils), one(client.read_discrete_inputs), one(client.read_registers)


@contextmanager
def stack_devices(
    plan: Plan, master: OpenPort, rtus: Sequence[OpenPort], stop: threading.Event
) -> Iterator[Callable[[int], Times]]:
    """Yields the function that makes one poll."""
    # Only a hang-up ends libmodbus's wait for a response. opendnp3 must not get one: it would go
    # on opening that path, even once it is shut down and the path is another program's terminal.
    stack, hang_up_on = (_opendnp3, None) if plan.wiring.protocol == "dnp3" else (_libmodbus, stop)
    timeout_s = max(exchange.timeout_s for exchange in plan.exchanges)
    character_s = plan.wiring.device_port.character_s

    def poll(index: int) -> Times:
        for log in (near.sent, near.heard, far.heard, far.sent):
            log.clear()
        called_at = time.monotonic()
        answered = calls[index]() is not None
        if stop.is_set():
            raise StoppedError
        near.check()
        far.check()
        began_at = near.sent[0] if near.sent else called_at
        # What came before the outstation had this request and spoke answers some other poll.
        asked = [at for at, _ in far.heard if at > began_at]
        answered_at = next((at for at in far.sent if asked and at > asked[0]), None)
        response = [heard for heard in near.heard if answered_at and heard[0] > answered_at]
        if not answered or not response:
            return began_at, None, None, None
        (first_at, count), (last_at, _) = response[0], response[-1]
        delivered_at = max(at for at in asked if at < first_at)
        return began_at, delivered_at, first_at - count * character_s, last_at

    with (
        tapped(master, hang_up_on) as near,
        tapped(rtus[0], hang_up_on) as far,
        stack(near.path, far.path, timeout_s, stop) as calls,
    ):
        yield poll
