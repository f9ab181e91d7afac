"""The real libmodbus through two daemons."""

import pytest

from sspp_rig.link import DELTA, SUITES
from sspp_rig.modbus_stack import REGISTER_COUNT, ModbusError, modbus_devices


@pytest.fixture(params=[*SUITES, DELTA])
def link(new_link, request):
    link = new_link("modbus-rtu", request.param, 19200)
    yield link
    assert not any("ALARM" in unit.log() for unit in link.units)


@pytest.fixture
def client(link):
    with modbus_devices(link.master_port, link.rtu_port) as client:
        yield client


def test_single_writes_and_reads(client):
    client.write_register(7, 0xFAA1)
    client.write_coil(2, True)
    assert client.read_registers(6, 3) == [0, 0xFAA1, 0]
    assert client.read_coils(0, 4) == [False, False, True, False]


def test_the_longest_write_and_read(link, client):
    def surviving_a_stall(call, receiver):
        try:
            return call()
        except ModbusError:
            # If this machine stalls, suite 2 cuts the frame short, says so, and holds back after.
            receiver.wait_for_log("it was cut short")
            return call()

    values = [0x0564 + 0x0101 * index for index in range(123)]
    surviving_a_stall(lambda: client.write_registers(0, values), link.field_unit)
    read = surviving_a_stall(lambda: client.read_registers(0, 125), link.master_unit)
    assert read == [*values, 0, 0]


def test_an_exception_reaches_the_client_and_the_next_read_works(client):
    with pytest.raises(ModbusError, match="Illegal data address"):
        client.read_registers(REGISTER_COUNT, 1)
    assert client.read_registers(0, 1) == [0]
