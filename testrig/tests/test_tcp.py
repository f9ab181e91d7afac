"""TCP ports on real daemons, with real ser2net, opendnp3 and pyserial at their far ends."""

import os
import socket
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
import serial
from networks import Ser2net, connect, is_ended, namespace, new_address, receive
from operating import PATIENT_SESSION, configure, ctl, problem, status
from processes import children, frozen

from sspp_rig import binaries, frames, procfs
from sspp_rig.daemon import Daemon
from sspp_rig.devices import cross
from sspp_rig.dnp3_stack import dnp3_line
from sspp_rig.errors import PATIENCE_S, RigError, wait_until
from sspp_rig.link import make_pair, open_link

PORT = 4001
SCHEMES = ["tcp", "rfc2217"]
CONNECTED = "(connected to"


def speed(port):
    descriptor = os.open(port, os.O_RDONLY | os.O_NOCTTY)
    try:
        return termios.tcgetattr(descriptor)[4]
    finally:
        os.close(descriptor)


def why_missing(unit, side):
    return status(unit)[f"{side}_port"]["missing"] or ""


@pytest.mark.parametrize("scheme", SCHEMES)
def test_opendnp3_polls_three_sites_through_a_restart_of_ser2net(stack, tmp_path, scheme):
    sites, host = (10, 20, 30), new_address()
    options = {"sites": sites, "extra_config": PATIENT_SESSION, "start": False}
    link = stack.enter_context(open_link("dnp3", "compact", 19200, **options))
    # Only RFC 2217 can put a wrong speed right.
    baud = 19200 if scheme == "tcp" else 300
    server = stack.enter_context(closing(Ser2net(tmp_path, scheme, host, PORT, link.line.a, baud)))
    unit = link.master_unit
    unit.ports = (f"tcp-listen://{host}:20000", f"{scheme}://{host}:{PORT}")
    link.start()
    # With no SCADA master connected, the unit still manages its sites.
    assert why_missing(unit, "plaintext") == f"no client is connected to {unit.ports[0]}"
    ctl(unit, "ping", "s20")
    devices = stack.enter_context(dnp3_line(f"tcp://{host}:20000", link.rtu_ports, timeout_s=3))

    def poll_each(value):
        for master, outstation in devices.values():
            outstation.set_analog(0, value, is_event=False)
            assert value in [reading.value for reading in master.integrity_poll()]

    # Telnet's escape octet must have crossed.
    wait_until(lambda: poll_each(0xFFFF) or b"\xff" in link.line.carried("a"), "an octet FF")
    link.forget_traffic()
    with ThreadPoolExecutor() as pool:
        pool.submit(devices[30][0].integrity_poll)
        wait_until(lambda: link.line.carried("a"), "a poll on the line")
        server.close()
    wait_until(lambda: "Connection refused" in why_missing(unit, "ciphertext"), "the cause")
    assert problem(unit) == "port_missing"
    assert not devices[10][0].select_and_operate(1)
    server.start()
    unit.wait_for_log("reopened the ciphertext port")
    poll_each(0xFF00)
    assert devices[10][0].select_and_operate(2)
    assert devices[10][1].commands == [("select", 2), ("operate", 2)]
    assert speed(link.line.a) == termios.B19200
    assert not any("ALARM" in site.log() for site in link.units[1:])
    assert "lost the plaintext port" not in unit.log()


@pytest.fixture
def idle_link(new_link):
    return new_link("dnp3", "compact", start=False)


@pytest.mark.parametrize(("scheme", "host"), [("tcp", "[::1]"), ("rfc2217", "server.test")])
def test_nothing_sent_in_a_silent_outage_comes_out_after_it(stack, tmp_path, scheme, host):
    inside = stack.enter_context(namespace(tmp_path, "::1 server.test\n"))
    link = stack.enter_context(open_link("dnp3", "compact", 115200, start=False))
    unit, devices = link.master_unit, link.devices
    server = Ser2net(tmp_path, scheme, "ipv6,::1", PORT, link.master_cable.b, 115200, inside)
    stack.callback(server.close)
    unit.ports = (f"{scheme}://{host}:{PORT}", unit.ports[1])
    link.field_unit.start()
    unit.start(inside)
    unit.wait_for_log(CONNECTED)
    link.poll(1)
    subprocess.run([*inside, "ip", "link", "set", "lo", "down"], check=True)
    request, response = frames.small_exchange("dnp3", 2)
    devices.master.write(request)
    devices.rtu.write(response)
    unit.wait_for_log("lost the plaintext port")
    ctl(unit, "ping")
    subprocess.run([*inside, "ip", "link", "set", "lo", "up"], check=True)
    unit.wait_for_log("reopened the plaintext port")
    link.poll(3)


def test_a_name_is_judged_by_what_it_resolves_to_at_each_connection(stack, tmp_path, idle_link):
    inside = stack.enter_context(namespace(tmp_path, "192.0.2.1 server.test\n"))
    hosts, unit = tmp_path / "hosts", idle_link.master_unit
    unit.ports = (f"tcp://server.test:{PORT}", unit.ports[1])
    with pytest.raises(RigError, match=r"192\.0\.2\.1 is not a loopback address"):
        unit.start(inside)
    for text, words in [
        ("", "cannot find server.test"),
        ("127.0.0.1 server.test\n", "Connection refused"),
        ("192.0.2.1 server.test\n", "192.0.2.1 is not a loopback address"),
    ]:
        hosts.write_text(text)
        if not text:
            unit.start(inside)
        wait_until(lambda words=words: words in why_missing(unit, "plaintext"), words)
    unit.kill()
    configure(unit, "plaintext", "danger_allow_remote = true")
    unit.start(inside)
    wait_until(lambda: "unreachable" in why_missing(unit, "plaintext"), "a try at connecting")


def test_a_slow_name_server_holds_up_nothing_else(stack, tmp_path, idle_link):
    inside, unit = stack.enter_context(namespace(tmp_path, "")), idle_link.master_unit
    command = [*inside, sys.executable, Path(__file__).with_name("name_server.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = stack.enter_context(binaries.running(command, **pipes))
    assert server.stdout.readline() == "listening\n"
    configure(unit, "plaintext", "danger_allow_remote = true")
    unit.ports = (f"tcp://server.test:{PORT}", unit.ports[1])
    idle_link.field_unit.start()
    unit.start(inside)
    assert server.stdout.readline() == "asked\n"
    ctl(unit, "ping")
    assert "still connecting" in why_missing(unit, "plaintext")
    print(file=server.stdin, flush=True)
    wait_until(lambda: "Connection refused" in why_missing(unit, "plaintext"), "the address")


def test_a_raw_server_is_sent_no_message_by_a_unit_that_expects_rfc_2217(stack, idle_link):
    host, unit = new_address(), idle_link.master_unit
    server = stack.enter_context(socket.create_server((host, PORT)))
    unit.ports = (unit.ports[0], f"rfc2217://{host}:{PORT}")
    unit.start()
    connection = stack.enter_context(server.accept()[0])
    assert receive(connection, 15)[::3] == b"\xff" * 5
    assert is_ended(connection)
    unit.wait_for_log("does not answer in RFC 2217")


class Listening:
    """A pair whose master unit listens for its SCADA master."""

    def __init__(self, link, stack, scheme="tcp"):
        self.host, self.unit, self.rtu = new_address(), link.master_unit, link.devices.rtu
        self.unit.ports = (f"{scheme}-listen://{self.host}:{PORT}", self.unit.ports[1])
        self._stack = stack
        link.start()

    def client(self):
        return self._stack.enter_context(connect(self.host, PORT))

    def poll(self, client, serial):
        request, response = frames.small_exchange("dnp3", serial)
        client.sendall(request)
        assert self.rtu.read(len(request)) == request
        self.rtu.write(response)
        assert receive(client, len(response)) == response


@pytest.fixture
def listening(idle_link, stack):
    return Listening(idle_link, stack)


def test_a_stranger_neither_takes_nor_holds_a_listening_port(listening):
    squatter = listening.client()
    listening.unit.wait_for_log(CONNECTED)
    listening.poll(master := listening.client(), 1)
    assert is_ended(squatter)
    for serial_number in range(2, 5):
        silent, talker = listening.client(), listening.client()
        with suppress(ConnectionError):
            talker.sendall(frames.small_exchange("dnp3", 999)[0])
        assert is_ended(silent)
        assert is_ended(talker)
        listening.poll(master, serial_number)
    listening.unit.wait_for_log("refused a second client of the plaintext port")


def test_a_master_that_connects_for_each_poll_loses_none(listening):
    for serial_number in range(20):
        with listening.client() as master:
            listening.poll(master, serial_number)


def test_a_flood_ends_its_connection(listening):
    with pytest.raises(ConnectionError):
        listening.client().sendall(bytes(50_000_000))
    listening.unit.wait_for_log("far faster than any serial port")
    time.sleep(1)
    listening.poll(listening.client(), 1)


@pytest.mark.parametrize("was_connected", [True, False])
def test_a_command_that_waited_for_a_stopped_daemon_is_dropped(listening, was_connected):
    if was_connected:
        listening.poll(master := listening.client(), 1)
    with frozen(listening.unit.process.pid):
        master = master if was_connected else listening.client()
        master.sendall(frames.small_exchange("dnp3", 2)[0])
        time.sleep(3.2)
    listening.unit.wait_for_log("held up")
    listening.poll(master if was_connected else listening.client(), 3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_virtual_com_port_is_told_the_units_own_speed(idle_link, stack):
    listening = Listening(idle_link, stack, "rfc2217")
    url = f"rfc2217://{listening.host}:{PORT}"
    with pytest.raises(ValueError, match="baudrate"):
        serial.serial_for_url(url, 9600)
    master = stack.enter_context(serial.serial_for_url(url, 115200, timeout=PATIENCE_S))
    request, response = frames.small_exchange("dnp3", 0xFFFF)
    cross(master, listening.rtu, request)
    listening.rtu.write(response)
    assert master.read(len(response)) == response


class TcpLine:
    """A Modbus pair with all four ports on TCP."""

    def __init__(self, folder, stack):
        make_pair(folder, "modbus-rtu", "compact", 9600)
        host = new_address()
        self.unit, field = (
            Daemon(folder / name / "ssppd.toml", f"tcp-listen://{host}:{port}", line, start=False)
            for name, port, line in [
                ("master", 4002, f"tcp://{host}:{PORT}"),
                ("field", 4003, f"tcp-listen://{host}:{PORT}"),
            ]
        )
        for unit in (field, self.unit):
            stack.callback(unit.kill)
            unit.start()
        self.master, self.rtu = (stack.enter_context(connect(host, port)) for port in (4002, 4003))
        for unit in (field, self.unit):
            unit.wait_for_log("session opened")
            unit.wait_for_log(CONNECTED, 2)
        self.host, self.pids = host, [self.unit.process.pid, *children(self.unit.process.pid)]

    def poll(self, serial):
        request, response = frames.small_exchange("modbus-rtu", serial)
        self.master.sendall(request)
        assert receive(self.rtu, len(request)) == request
        self.rtu.sendall(response)
        assert receive(self.master, len(response)) == response


def test_strangers_at_a_listening_line_port_cost_no_poll(tmp_path, stack):
    line = TcpLine(tmp_path, stack)
    for serial_number in range(10):
        for _ in range(10):
            with suppress(ConnectionError):
                stack.enter_context(connect(line.host, PORT)).sendall(os.urandom(500))
        line.poll(serial_number)
    assert "lost the" not in line.unit.log()


@pytest.mark.long
@pytest.mark.timeout(600)
def test_one_host_runs_64_lines(tmp_path, stack):
    """With `-s` it prints what the master units take. Their far units run here too."""
    count, polls, period_s = 64, 300, 0.2
    lines = [TcpLine(tmp_path / str(number), stack) for number in range(count)]
    pids = [pid for line in lines for pid in line.pids]

    def cpu_s():
        tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
        return sum(procfs.scheduling(int(task.name))[0] for task in tasks)

    def keep_polling(number):
        for serial_number in range(polls):
            due_at = started_at + (serial_number + number / count) * period_s
            time.sleep(max(due_at - time.monotonic(), 0))
            lines[number].poll(serial_number)

    cpu_before_s, started_at = cpu_s(), time.monotonic()
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(keep_polling, range(count)))
    used_s, took_s = cpu_s() - cpu_before_s, time.monotonic() - started_at
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    memory_kib = sum(int(text.partition("\nPss:")[2].split()[0]) for text in rollups)
    print(
        f"\n{count} lines, {count * polls} polls in {took_s:.0f} s, none lost: "
        f"{used_s / took_s:.1%} of one core, {memory_kib / 1024:.0f} MiB (PSS)"
    )
