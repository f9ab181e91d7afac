"""Cut-through, real stacks, and someone on the line who plants frames in the early octets.

Each attack has a control, in which the planted octets go straight to the device and it obeys.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial

import forgery
import pytest
import serial
from forgery import UNIT, Plant
from pymodbus.exceptions import ModbusException
from pymodbus_stack import pymodbus_client, pymodbus_server

from sspp_rig import frames
from sspp_rig.cable import BITS_PER_CHARACTER, Cable
from sspp_rig.dnp3_stack import dnp3_outstation
from sspp_rig.errors import wait_until
from sspp_rig.link import CUT_THROUGH, Link, data_messages, protected_link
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

Server = Callable[[str], AbstractContextManager[list[bytes]]]
Read = Callable[[], list[int] | str | None]
"""Gives the registers, `REFUSED`, or `None` if there was no good reply."""
Client = Callable[[str], AbstractContextManager[Read]]


@contextmanager
def libmodbus_reads(port: str) -> Iterator[Read]:
    def read() -> list[int] | str | None:
        client.flush()
        try:
            return client.read_registers(0, REPLY_LEN // 2)
        except ModbusError as error:
            return REFUSED if "Illegal" in str(error) else None

    with modbus_client(port, TIMEOUT_S) as client:
        yield read


@contextmanager
def pymodbus_reads(port: str) -> Iterator[Read]:
    def read() -> list[int] | str | None:
        try:
            reply = client.read_holding_registers(0, count=REPLY_LEN // 2, device_id=UNIT)
        except ModbusException:
            return None
        return REFUSED if reply.isError() else reply.registers

    with pymodbus_client(port, BAUD, TIMEOUT_S) as client:
        yield read


SERVERS: dict[str, Server] = {
    "libmodbus": partial(modbus_server, unit=UNIT, resync_s=RESYNC_S),
    "pymodbus": partial(pymodbus_server, unit=UNIT),
}
CLIENTS: dict[str, Client] = {"libmodbus": libmodbus_reads, "pymodbus": pymodbus_reads}


def poll_until_answered(master: serial.Serial, protocol: str) -> None:
    def is_answered() -> bool:
        master.reset_input_buffer()
        if protocol == "dnp3":
            master.write(DNP3_POLL)
            return frames.is_dnp3(master.read(17))
        master.write(MODBUS_POLL)
        return master.read(7) == forgery.modbus_reply(bytes(2))

    wait_until(is_answered, "a poll to be answered", RECOVERY_S)


@contextmanager
def tampering(link: Link, end: str, protocol: str, genuine: bytes, plant: Plant) -> Iterator[None]:
    """The block makes this end send `genuine`. Its message is stopped, changed and sent on."""
    # The last message's end marker may still be on its way.
    wait_until(lambda: link.line.carried(end).endswith(b"\xfa\x8c"), "an idle line")
    link.line.cut(end)
    link.forget_traffic()
    yield
    wait_until(lambda: data_messages(link.line.carried(end)), "the genuine message")
    payloads = (forgery.packed(protocol, frame) for frame in (genuine, plant.carrier))
    forged = forgery.forge(data_messages(link.line.carried(end))[0], *payloads)
    link.line.inject(end, forged)
    link.line.mend(end)
    (link.field_unit if end == "a" else link.master_unit).wait_for_log("ALARM")
    # A master asks again only once the spoilt frame has ended.
    time.sleep(len(plant.carrier) * BITS_PER_CHARACTER / BAUD)


def check(attack: Callable[[], bytes], plant: Plant) -> None:
    """`attack` gives what came out of the plaintext port."""
    for _ in range(TRIES):
        output = attack()
        assert plant.frame not in output
        if plant.frame[:-2] in output:
            return
    pytest.fail(f"the planted octets were never released early: {output.hex(' ')}")


@pytest.mark.parametrize("place", CONTROLS)
def test_opendnp3_gets_no_planted_control(place: str) -> None:
    def attack() -> bytes:
        with (
            protected_link("dnp3", CUT_THROUGH, BAUD) as link,
            dnp3_outstation(link.rtu_port) as outstation,
            serial.Serial(link.master_port, timeout=TIMEOUT_S) as master,
        ):
            poll_until_answered(master, "dnp3")
            with tampering(link, "a", "dnp3", DNP3_POLL, CONTROLS[place]):
                master.write(DNP3_POLL)
            poll_until_answered(master, "dnp3")
            assert outstation.commands == []
            return link.rtu_cable.carried("a")

    check(attack, CONTROLS[place])


@pytest.mark.parametrize("place", CONTROLS)
def test_opendnp3_obeys_the_control_with_no_guard(cable: Cable, place: str) -> None:
    with (
        dnp3_outstation(cable.b) as outstation,
        serial.Serial(cable.a, timeout=TIMEOUT_S) as master,
    ):
        poll_until_answered(master, "dnp3")
        master.write(CONTROLS[place].unguarded)
        wait_until(lambda: outstation.commands, "the control")
        assert [verb for verb, _ in outstation.commands] == ["operate"]


@pytest.mark.parametrize("place", WRITES)
@pytest.mark.parametrize("stack", SERVERS)
def test_a_modbus_server_gets_no_planted_write(stack: str, place: str) -> None:
    def attack() -> bytes:
        with (
            protected_link("modbus-rtu", CUT_THROUGH, BAUD) as link,
            SERVERS[stack](link.rtu_port) as acted_on,
            serial.Serial(link.master_port, timeout=TIMEOUT_S) as master,
        ):
            poll_until_answered(master, "modbus-rtu")
            with tampering(link, "a", "modbus-rtu", MODBUS_WRITE, WRITES[place]):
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
@pytest.mark.parametrize("stack", SERVERS)
def test_a_modbus_server_obeys_the_write_with_no_guard(
    cable: Cable, stack: str, place: str
) -> None:
    """Neither stack looks inside a bad frame, so it gets the plant as it would after a gap."""
    plant = WRITES[place]
    assert plant.frame in plant.unguarded
    with SERVERS[stack](cable.b) as acted_on:
        cable.inject("a", plant.frame)
        wait_until(lambda: acted_on, "the write")
        assert acted_on == [plant.frame]


@pytest.mark.parametrize("place", REPLIES)
@pytest.mark.parametrize("stack", CLIENTS)
def test_a_modbus_client_gets_no_planted_reply(stack: str, place: str) -> None:
    genuine, zeros = forgery.modbus_reply(bytes(REPLY_LEN)), [0] * (REPLY_LEN // 2)

    def read_until_answered(read: Read) -> None:
        answers = []
        wait_until(lambda: answers.append(read()) or answers[-1] is not None, "an answer")
        assert answers[-1] == zeros

    def attack() -> bytes:
        with (
            protected_link("modbus-rtu", CUT_THROUGH, BAUD) as link,
            SERVERS["libmodbus"](link.rtu_port),
            CLIENTS[stack](link.master_port) as read,
            ThreadPoolExecutor(1) as pool,
        ):
            read_until_answered(read)
            with tampering(link, "b", "modbus-rtu", genuine, REPLIES[place]):
                answer = pool.submit(read)
            assert answer.result() is None
            read_until_answered(read)
            return link.master_cable.carried("b")

    check(attack, REPLIES[place])


# The other plants hold fewer registers than were asked for, which a master may refuse.
@pytest.mark.parametrize("place", ["at the start", "at the start, ended by the spoiling", "inside"])
@pytest.mark.parametrize("stack", CLIENTS)
def test_a_modbus_client_believes_the_reply_with_no_guard(stack: str, place: str) -> None:
    frame = REPLIES[place].frame
    registers = [int.from_bytes(frame[at : at + 2]) for at in range(3, len(frame) - 2, 2)]
    with (
        closing(Cable(BAUD)) as cable,
        CLIENTS[stack](cable.a) as read,
        ThreadPoolExecutor(1) as pool,
    ):
        answer = pool.submit(read)
        wait_until(lambda: frames.is_modbus(cable.carried("a")), "the request")
        cable.inject("b", frame)
        assert answer.result() == (registers or REFUSED)
