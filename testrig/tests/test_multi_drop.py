"""Real masters poll three protected drops and a clear one, through a daemon for each unit."""

import itertools
import select
import time
from contextlib import contextmanager, suppress

import pytest
import serial
from operating import clean_run

from sspp_rig import frames
from sspp_rig.background import in_background
from sspp_rig.dnp3_stack import Master, dnp3_line
from sspp_rig.errors import wait_until
from sspp_rig.modbus_stack import ModbusError, modbus_client, modbus_server

PROTECTED, CLEAR = (10, 20, 30), 40
LINE = {"sites": (*PROTECTED, CLEAR), "clear": [CLEAR]}
TIMEOUT_S = 2
# Slow enough that the silence between frames shows on a pseudo-terminal.
MODBUS_BAUD = 4800
# The clear libmodbus server needs a pause of two of these to get back in step after ciphertext.
RESYNC_S = 0.02
PAUSE_S = 0.1
DNP3_BROADCAST, MODBUS_BROADCAST = 0xFFFF, 0
WRITE_REGISTER = 6


def round_robin(addresses, ask):
    """The answers of a round in which every site gives one."""

    def one_round():
        answers = list(map(ask, addresses))
        return all(answers) and answers

    return clean_run(one_round, "a round of polls")


def dnp3_frames(stream):
    while stream:
        yield (frame := frames.first_dnp3_frame(stream))
        stream = stream[len(frame) :]


def dnp3_destination(frame):
    return int.from_bytes(frame[4:6], "little")


@pytest.mark.parametrize(
    ("suite", "is_half_duplex", "mode"),
    [("1", False, "group"), ("2", True, "group"), ("2", True, "per-site"), ("1", False, "signed")],
)
def test_opendnp3(new_link, stack, suite, is_half_duplex, mode):
    line = new_link("dnp3", suite, 19200, **LINE, is_half_duplex=is_half_duplex, broadcast=mode)
    devices = stack.enter_context(
        dnp3_line(line.master_port, line.rtu_ports, 1, timeout_s=TIMEOUT_S)
    )

    def ask_all(ask):
        return round_robin(devices, lambda address: ask(devices[address][0], address))

    def poll_all(base):
        for address, (_, outstation) in devices.items():
            outstation.set_analog(0, base + address)
        for address, readings in zip(
            devices, ask_all(lambda m, _: m.integrity_poll()), strict=True
        ):
            assert [r.value for r in readings if not r.is_event] == [base + address]

    poll_all(1000)
    ask_all(Master.select_and_operate)

    # Direct operate with no acknowledgement, of point 99.
    latch_on = bytes.fromhex("c0 c1 06 0c01 28 0100 6300 03 01 64000000 64000000 00")
    broadcast = frames.dnp3(0xC4, DNP3_BROADCAST, 1, latch_on)
    line.master_cable.inject("a", broadcast)
    outstations = [outstation for _, outstation in devices.values()]
    wait_until(lambda: all(("operate", 99) in o.commands for o in outstations), "the broadcast")
    # A second copy would have come before these.
    poll_all(2000)

    for address, (_, outstation) in devices.items():
        assert {index for _, index in outstation.commands} == {address, 99}
        assert outstation.commands.count(("operate", 99)) == 1
    for address in PROTECTED:
        heard = list(dnp3_frames(line.drops[address].cable.carried("a")))
        assert set(map(dnp3_destination, heard)) == {address, DNP3_BROADCAST}
        assert heard.count(broadcast) == 1
        heard.remove(broadcast)
        assert not any(frame in line.line.carried("a") for frame in heard)


def libmodbus_rtu(port, address):
    return modbus_server(port, address, RESYNC_S)


@contextmanager
def silence_framing_rtu(port, address):
    """Two registers, which can be read together and written singly."""
    acted_on, registers = [], [bytes(2), bytes(2)]

    def act(request):
        acted_on.append(request)
        if request[1] == WRITE_REGISTER:
            registers[request[3]] = request[4:6]
            return request
        return frames.modbus(request[:2] + b"\x04" + b"".join(registers))

    def serve(done):
        while not done.is_set():
            frame = b""
            while select.select([device], [], [], 3.5 * 10 / MODBUS_BAUD)[0]:
                frame += device.read(256)
            if frames.is_modbus(frame) and frame[0] in (address, MODBUS_BROADCAST):
                response = act(frame)
                device.write(response if frame[0] == address else b"")

    with serial.Serial(port, timeout=0) as device, in_background(serve):
        yield acted_on


@pytest.mark.parametrize(
    ("is_half_duplex", "clear_rtu", "mode"),
    [
        (True, silence_framing_rtu, "group"),
        (False, libmodbus_rtu, "group"),
        (False, libmodbus_rtu, "per-site"),
        (True, silence_framing_rtu, "signed"),
    ],
)
def test_libmodbus(new_link, stack, is_half_duplex, clear_rtu, mode):
    line = new_link(
        "modbus-rtu", "1", MODBUS_BAUD, **LINE, is_half_duplex=is_half_duplex, broadcast=mode
    )
    rtus = {**dict.fromkeys(PROTECTED, modbus_server), CLEAR: clear_rtu}
    acted_on = {
        address: stack.enter_context(rtus[address](drop.device_port, address))
        for address, drop in line.drops.items()
    }
    client = stack.enter_context(modbus_client(line.master_port))

    def ask(address, call, *arguments):
        time.sleep(PAUSE_S)
        client.turn_to(address)
        # libmodbus waits for an answer to a broadcast too.
        client.set_timeout(PAUSE_S if address == MODBUS_BROADCAST else TIMEOUT_S)
        with suppress(ModbusError):
            return call(*arguments) or True

    def registers():
        return round_robin(line.drops, lambda address: ask(address, client.read_registers, 0, 2))

    round_robin(line.drops, lambda address: ask(address, client.write_register, 0, 1000 + address))
    assert registers() == [[1000 + a, 0] for a in line.drops]

    values = itertools.count(1)

    def broadcast_reaches_all():
        ask(MODBUS_BROADCAST, client.write_register, 1, value := next(values))
        return registers() == [[1000 + a, value] for a in line.drops]

    clean_run(broadcast_reaches_all, "a broadcast")

    for address in line.drops:
        broadcasts = [r for r in acted_on[address] if r[0] == MODBUS_BROADCAST]
        assert len(broadcasts) == len(set(broadcasts)) > 0
    for address in PROTECTED:
        # Every request here is 8 bytes long.
        assert set(line.drops[address].cable.carried("a")[::8]) == {address, MODBUS_BROADCAST}
        own = [request for request in acted_on[address] if request[0] == address]
        assert own
        assert not any(request in line.line.carried("a") for request in own)
