"""Cut-through, real stacks, and someone on the line who plants frames in the early octets.

Each attack has a control, in which the planted octets go straight to the device and it obeys.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

import forgery
import pytest
import serial
from forgery import UNIT
from pymodbus.client import ModbusSerialClient
from pymodbus.exceptions import ModbusException
from pymodbus_stack import pymodbus_server

from sspp_rig import frames
from sspp_rig.cable import BITS_PER_CHARACTER, Cable
from sspp_rig.dnp3_stack import dnp3_outstation
from sspp_rig.errors import wait_until
from sspp_rig.link import CUT_THROUGH, data_messages, open_link
from sspp_rig.modbus_stack import ModbusError, modbus_client, modbus_server

BAUD = 2400
TIMEOUT_S = 1.5
RESYNC_S = 0.2
RECOVERY_S = 5 * TIMEOUT_S
# A stall of this machine makes a unit hold a frame back, and the attack then shows nothing.
TRIES = 4
# The request is as long as is released early, and the reply too long for the strictest rule.
WRITE_LEN, REPLY_LEN = 22, 40
REFUSED = "an exception"

DNP3_POLL = forgery.dnp3_request(b"\xc0\xc1\x01" + b"\x3c\x02\x06" * 8)
MODBUS_POLL = frames.modbus(bytes([UNIT, 3, 0, 100, 0, 1]))
MODBUS_WRITE = forgery.modbus_write(bytes(WRITE_LEN))
CONTROLS = forgery.dnp3_controls()
WRITES = forgery.modbus_writes(WRITE_LEN)
REPLIES = forgery.modbus_replies(REPLY_LEN)


@contextmanager
def libmodbus_reads(port):
    """Yields what gives the registers, `REFUSED`, or `None` if there was no good reply."""

    def read():
        client.flush()
        try:
            return client.read_registers(0, REPLY_LEN // 2)
        except ModbusError as error:
            return REFUSED if "Illegal" in str(error) else None

    with modbus_client(port, TIMEOUT_S) as client:
        yield read


@contextmanager
def pymodbus_reads(port):
    def read():
        try:
            reply = client.read_holding_registers(0, count=REPLY_LEN // 2, device_id=UNIT)
        except ModbusException:
            return None
        return REFUSED if reply.isError() else reply.registers

    with ModbusSerialClient(port, baudrate=BAUD, timeout=TIMEOUT_S, retries=0) as client:
        yield read


SERVERS = {
    "libmodbus": partial(modbus_server, unit=UNIT, resync_s=RESYNC_S),
    "pymodbus": partial(pymodbus_server, unit=UNIT),
}
CLIENTS = {"libmodbus": libmodbus_reads, "pymodbus": pymodbus_reads}


def poll_until_answered(master, protocol):
    master.timeout = TIMEOUT_S

    def is_answered():
        master.reset_input_buffer()
        if protocol == "dnp3":
            master.write(DNP3_POLL)
            return frames.is_dnp3(master.read(17))
        master.write(MODBUS_POLL)
        return master.read(7) == forgery.modbus_reply(bytes(2))

    wait_until(is_answered, "a poll to be answered", RECOVERY_S)


@contextmanager
def tampering(link, end, genuine, plant):
    """The block makes this end send `genuine`. Its message is stopped, changed and sent on."""
    # The last message's end marker may still be on its way.
    wait_until(lambda: link.line.carried(end).endswith(b"\xfa\x8c"), "an idle line")
    link.line.cut(end)
    link.forget_traffic()
    yield
    wait_until(lambda: data_messages(link.line.carried(end)), "the genuine message")
    message = data_messages(link.line.carried(end))[0]
    link.line.inject(end, forgery.forge(message, link.protocol, genuine, plant.carrier))
    link.line.mend(end)
    (link.field_unit if end == "a" else link.master_unit).wait_for_log("ALARM")
    # A master asks again only once the spoilt frame has ended.
    time.sleep(len(plant.carrier) * BITS_PER_CHARACTER / BAUD)


def check(attack, plant):
    """`attack` gives what came out of the plaintext port."""
    for _ in range(TRIES):
        output = attack()
        assert plant.frame not in output
        if plant.frame[:-2] in output:
            return
    pytest.fail(f"the planted octets were never released early: {output.hex(' ')}")


@pytest.mark.parametrize("place", CONTROLS)
def test_opendnp3_gets_no_planted_control(place):
    def attack():
        with (
            open_link("dnp3", CUT_THROUGH, BAUD) as link,
            dnp3_outstation(link.rtu_port) as outstation,
            serial.Serial(link.master_port) as master,
        ):
            poll_until_answered(master, "dnp3")
            with tampering(link, "a", DNP3_POLL, CONTROLS[place]):
                master.write(DNP3_POLL)
            poll_until_answered(master, "dnp3")
            assert outstation.commands == []
            return link.rtu_cable.carried("a")

    check(attack, CONTROLS[place])


@pytest.mark.parametrize("place", CONTROLS)
def test_opendnp3_obeys_the_control_with_no_guard(cable, place):
    with dnp3_outstation(cable.b) as outstation, serial.Serial(cable.a) as master:
        poll_until_answered(master, "dnp3")
        master.write(CONTROLS[place].unguarded)
        wait_until(lambda: outstation.commands, "the control")
        assert [verb for verb, _ in outstation.commands] == ["operate"]


@pytest.mark.parametrize("place", WRITES)
@pytest.mark.parametrize("library", SERVERS)
def test_a_modbus_server_gets_no_planted_write(library, place):
    def attack():
        with (
            open_link("modbus-rtu", CUT_THROUGH, BAUD) as link,
            SERVERS[library](link.rtu_port) as acted_on,
            serial.Serial(link.master_port) as master,
        ):
            poll_until_answered(master, "modbus-rtu")
            with tampering(link, "a", MODBUS_WRITE, WRITES[place]):
                master.write(MODBUS_WRITE)
            try:
                poll_until_answered(master, "modbus-rtu")
            finally:
                # These must hold even if polling does not recover.
                assert set(acted_on) == {MODBUS_POLL}
                assert WRITES[place].frame not in link.rtu_cable.carried("a")
            return link.rtu_cable.carried("a")

    check(attack, WRITES[place])


@pytest.mark.parametrize("place", WRITES)
@pytest.mark.parametrize("library", SERVERS)
def test_a_modbus_server_obeys_the_write_with_no_guard(cable, library, place):
    """Neither stack looks inside a bad frame, so it gets the plant as it would after a gap."""
    plant = WRITES[place]
    assert plant.frame in plant.unguarded
    with SERVERS[library](cable.b) as acted_on:
        cable.inject("a", plant.frame)
        wait_until(lambda: acted_on, "the write")
        assert acted_on == [plant.frame]


@pytest.mark.parametrize("place", REPLIES)
@pytest.mark.parametrize("library", CLIENTS)
def test_a_modbus_client_gets_no_planted_reply(library, place):
    genuine, zeros = forgery.modbus_reply(bytes(REPLY_LEN)), [0] * (REPLY_LEN // 2)

    def attack():
        with (
            open_link("modbus-rtu", CUT_THROUGH, BAUD) as link,
            SERVERS["libmodbus"](link.rtu_port),
            CLIENTS[library](link.master_port) as read,
            ThreadPoolExecutor(1) as pool,
        ):
            assert wait_until(read, "an answer") == zeros
            with tampering(link, "b", genuine, REPLIES[place]):
                answer = pool.submit(read)
            assert answer.result() is None
            assert wait_until(read, "an answer") == zeros
            return link.master_cable.carried("b")

    check(attack, REPLIES[place])


# The other plants hold fewer registers than were asked for, which a master may refuse.
@pytest.mark.parametrize("place", ["at the start", "at the start, ended by the spoiling", "inside"])
@pytest.mark.parametrize("library", CLIENTS)
def test_a_modbus_client_believes_the_reply_with_no_guard(library, place):
    frame = REPLIES[place].frame
    registers = [int.from_bytes(frame[at : at + 2]) for at in range(3, len(frame) - 2, 2)]
    with (
        closing(Cable(BAUD)) as cable,
        CLIENTS[library](cable.a) as read,
        ThreadPoolExecutor(1) as pool,
    ):
        answer = pool.submit(read)
        wait_until(lambda: frames.is_modbus(cable.carried("a")), "the request")
        cable.inject("b", frame)
        assert answer.result() == (registers or REFUSED)
