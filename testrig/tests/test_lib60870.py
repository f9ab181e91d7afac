"""lib60870's IEC 60870-5-101 master and slave through real daemons."""

import subprocess

import pytest
from operating import PATIENT_SESSION, status

from sspp_rig import binaries
from sspp_rig.errors import wait_until
from sspp_rig.link import BARE, COMPACT, open_link

STATION = binaries.CHECKOUT_TARGET / "lib60870-station"
# So that a frame is sent again only if it was lost, however this machine is held up.
ACK_TIMEOUT_MS = 20_000
NOON_MS = 1_750_075_200_123
STATION_INTERROGATION, EVERYONE = 20, 255


class Station:
    """`lib60870/station.c`, which says what it takes and prints."""

    def __init__(self, stack, output, *arguments):
        assert STATION.exists(), f"run `make target/{STATION.name}`"
        self._output, self._taken = output, 0
        with output.open("w") as file:
            command = [STATION, *map(str, arguments)]
            running = binaries.running(command, stdin=subprocess.PIPE, stdout=file, text=True)
            self._input = stack.enter_context(running).stdin
        self.expect("ready")

    def tell(self, verb, address, value):
        print(verb, address, value, file=self._input, flush=True)

    def _news(self):
        return self._output.read_text().split("\n")[self._taken : -1]

    def expect(self, *lines):
        """Fails unless these are the very next that it prints."""
        wait_until(lambda: len(self._news()) >= len(lines), f"{self._output.name}: {lines}")
        assert tuple(self._news()[: len(lines)]) == lines
        self._taken += len(lines)


class Network:
    def __init__(self, stack, folder, link, mode, address_bytes):
        def station(role, port, *addresses):
            settings = (role, mode, port, address_bytes, ACK_TIMEOUT_MS, *addresses)
            return Station(stack, folder / f"{role}-{addresses[0]}", *settings)

        self.slaves = {at: station("slave", port, at) for at, port in link.rtu_ports.items()}
        self.master = station("master", link.master_port, *self.slaves)
        self.master.expect(*["link up"] * len(self.slaves))

    def ask(self, address, verb, value, type_id, content, *further):
        self.master.tell(verb, address, value)
        self.slaves[address].expect(f"{address} {type_id} ACTIVATION {content}")
        self.master.expect(f"{address} {type_id} ACTIVATION_CON {content}", *further)

    def exercise(self, address):
        points = " ".join(f"{100 + index}={10 * address + index}" for index in range(40))
        self.ask(
            address,
            *("interrogate", STATION_INTERROGATION, "C_IC_NA_1", "0=20"),
            f"{address} M_ME_NB_1 INTERROGATED_BY_STATION {points}",
            f"{address} C_IC_NA_1 ACTIVATION_TERMINATION 0=20",
        )
        # As octets these are E5 68, which start frames, and FA A1, which starts a message.
        for value in (0x68E5, 0xA1FA - 0x10000):
            self.slaves[address].tell("report", address, value)
            self.master.expect(f"{address} M_ME_NB_1 SPONTANEOUS 200={value}")
        self.ask(address, "command", -1234, "C_SE_NB_1", "300=-1234")
        self.ask(address, "clock", NOON_MS, "C_CS_NA_1", f"0={NOON_MS}")


@pytest.fixture
def new_network(stack, tmp_path):
    links = []

    def new_network(suite, mode="unbalanced", address_bytes=1, baud=19200, **options):
        config = f"{PATIENT_SESSION}\n[iec101]\nlink_address_bytes = {address_bytes}\n"
        options |= {"framings": ("8E1", "8E1"), "broadcast": None, "extra_config": config}
        links.append(stack.enter_context(open_link("iec101", suite, baud, **options)))
        return Network(stack, tmp_path, links[-1], mode, address_bytes)

    yield new_network
    for unit in (unit for link in links for unit in link.units):
        assert status(unit)["drops"] == []


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("suite", "mode", "options"),
    [
        (BARE, "unbalanced", {}),
        (BARE, "balanced", {}),
        (COMPACT, "unbalanced", {}),
        (COMPACT, "balanced", {}),
        ("1", "unbalanced", {"is_half_duplex": True}),
        long(COMPACT, "unbalanced", {"is_half_duplex": True}),
        long(COMPACT, "unbalanced", {"address_bytes": 2}),
        long(COMPACT, "balanced", {"address_bytes": 0}),
        long(COMPACT, "unbalanced", {"baud": 1200, "uart": "16550a"}),
        long(COMPACT, "balanced", {"baud": 9600, "uart": "pl011"}),
        long(COMPACT, "unbalanced", {"baud": 9600, "uart": "ftdi"}),
    ],
    ids=str,
)
def test_a_pair(new_network, suite, mode, options):
    new_network(suite, mode, **options).exercise(1)


@pytest.mark.parametrize(
    ("suite", "is_half_duplex"), [(BARE, False), (COMPACT, False), (COMPACT, True), long("1", True)]
)
def test_two_drops_and_a_broadcast_clock_sync(new_network, suite, is_half_duplex):
    network = new_network(suite, sites=(3, 0xE5), is_half_duplex=is_half_duplex)
    for address in network.slaves:
        network.exercise(address)
    if is_half_duplex:
        # The library broadcasts without waiting for an answer, and on two wires they collide.
        network.master.tell("poll", EVERYONE, 0)
        network.ask(3, "command", 1, "C_SE_NB_1", "300=1")
    network.master.tell("clock", EVERYONE, NOON_MS + 1)
    for slave in network.slaves.values():
        slave.expect(f"{EVERYONE} C_CS_NA_1 ACTIVATION 0={NOON_MS + 1}")
    network.master.tell("poll", EVERYONE, 1)
    network.master.expect(*[f"{EVERYONE} C_CS_NA_1 ACTIVATION_CON 0={NOON_MS + 1}"] * 2)
