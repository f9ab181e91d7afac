"""A real Modbus RTU server, from pymodbus."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pymodbus.pdu import ModbusPDU
from pymodbus.server import ModbusSerialServer
from pymodbus.simulator import DataType, SimData, SimDevice

from sspp_rig import frames
from sspp_rig.background import in_background
from sspp_rig.errors import wait_until
from sspp_rig.modbus_stack import REGISTER_COUNT


@contextmanager
def pymodbus_server(port: str, unit: int) -> Iterator[list[bytes]]:
    """Its registers start at zero. Yields the requests that it has acted on."""
    requests: list[bytes] = []
    listening = threading.Event()

    def note(is_sending: bool, pdu: ModbusPDU) -> ModbusPDU:
        if not is_sending:
            requests.append(frames.modbus(bytes([pdu.dev_id, pdu.function_code]) + pdu.x_encode()))
        return pdu

    async def serve(done: threading.Event) -> None:
        registers = SimData(0, count=REGISTER_COUNT, values=0, datatype=DataType.REGISTERS)
        device = SimDevice(unit, simdata=[registers])
        server = ModbusSerialServer(device, port=port, ignore_missing_devices=True, trace_pdu=note)
        await server.serve_forever(background=True)
        listening.set()
        await asyncio.to_thread(done.wait)
        await server.shutdown()

    with in_background(lambda done: asyncio.run(serve(done))) as check:
        wait_until(lambda: check() or listening.is_set(), "pymodbus to open its port")
        yield requests
