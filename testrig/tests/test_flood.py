"""Megabytes of noise and forgeries at a real daemon, on pseudo-terminals with no speed limit."""

import os
import random
import select
import threading
import tty

import pytest
from operating import PATIENT_SESSION, status
from processes import key_process

from sspp_rig import frames
from sspp_rig.background import in_background
from sspp_rig.devices import cross
from sspp_rig.errors import STOP_CHECK_S, wait_until
from sspp_rig.link import DELTA, PROTOCOLS, SUITES, data_messages
from sspp_rig.procfs import memory_bytes

MEGABYTE = 1_000_000
EARLY_SUITES = ("2", "compact-cut-through")


class FloodedPair:
    """A pair whose line this process relays, and can also speak on."""

    def __init__(self, link, stack):
        self.link, self.recording, self._requests = link, bytearray(), []
        self._speaking = threading.Lock()
        self._near, self._far = (self._rewire(unit, stack) for unit in link.units)
        stack.enter_context(in_background(self._relay))
        link.start()

    @staticmethod
    def _rewire(unit, stack):
        ours, theirs = os.openpty()
        tty.setraw(theirs)
        stack.callback(os.close, ours)
        stack.callback(os.close, theirs)
        unit.ports = unit.ports[0], os.ttyname(theirs)
        return ours

    def _relay(self, done):
        while not done.is_set():
            ready = select.select([self._near, self._far], [], [], STOP_CHECK_S)[0]
            if self._near in ready:
                self.recording += (octets := os.read(self._near, 4096))
                self.inject(octets)
            if self._far in ready:
                os.write(self._near, os.read(self._far, 4096))

    def inject(self, octets):
        with self._speaking:
            while octets:
                octets = octets[os.write(self._far, octets) :]

    def poll(self):
        """Returns whatever the RTU was given before it, which must hold no earlier request."""
        request, response = frames.small_exchange(self.link.protocol, len(self._requests))
        devices, cable = self.link.devices, self.link.rtu_cable
        devices.master.write(request)
        wait_until(lambda: cable.carried("a").endswith(request), "the request")
        before = cable.carried("a").removesuffix(request)
        cable.forget()
        cross(devices.rtu, devices.master, response)
        assert not any(earlier in before for earlier in self._requests)
        self._requests.append(request)
        return before


def flood(pair, total_len, rng):
    recording = bytes(pair.recording)
    genuine = [b"\xfa\xa1" + message for message in recording.split(b"\xfa\xa1")[1:]]
    genuine = [message[: message.index(b"\xfa\x8c") + 2] for message in genuine]
    genuine += data_messages(recording)

    def altered():
        message = bytearray(rng.choice(genuine))
        message[rng.randrange(2, len(message) - 2)] ^= 1 << rng.randrange(8)
        return message

    def endless():
        return rng.choice(genuine)[:12] + rng.randbytes(5000).replace(b"\xfa", b"\x00")

    kinds = [altered, lambda: rng.choice(genuine), lambda: rng.randbytes(100), endless]
    sent_len = 0
    while sent_len < total_len:
        batch = b"".join(kind() for kind in rng.choices(kinds, [100, 20, 40, 1], k=30))
        pair.inject(batch)
        sent_len += len(batch)
    # It ends whatever message was left open.
    pair.inject(b"\xfa\xa1\xfa\x8c")


@pytest.fixture
def check_flood(new_link, stack):
    def check_flood(protocol, suite, megabytes):
        """Returns the bytes of private memory that each process has after each flood."""
        link = new_link(protocol, suite, extra_config=PATIENT_SESSION, start=False)
        pair, unit, rng, used = FloodedPair(link, stack), link.field_unit, random.Random(1), []
        for _ in range(3):
            pair.poll()
        sessions = status(unit)["sites"][0]["sessions_opened"]
        processes = (unit.process.pid, key_process(unit))
        for size in megabytes:
            flood(pair, size * MEGABYTE, rng)
            assert pair.poll() == b"" or suite in EARLY_SUITES
            assert pair.poll() == b""
            used.append([memory_bytes(pid, "RssAnon") for pid in processes])
        report = status(unit)
        assert report["counters"]["messages_refused"] > 10_000
        assert report["sites"][0]["sessions_opened"] == sessions
        assert all(0 < memory_bytes(pid, "VmHWM") < 12 * MEGABYTE for pid in processes)
        assert len(unit.log().encode()) < 64_000
        return used

    return check_flood


@pytest.mark.parametrize(
    ("protocol", "suite"),
    [("dnp3", "1"), ("dnp3", "2"), ("modbus-rtu", "compact"), ("dnp3", "compact-cut-through")],
)
def test_4_mb_of_noise_and_forgeries_change_nothing(check_flood, protocol, suite):
    check_flood(protocol, suite, [4])


@pytest.mark.long
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("suite", [*SUITES, DELTA])
def test_ten_times_as_much_takes_no_more_memory(check_flood, protocol, suite):
    before, after = check_flood(protocol, suite, [4, 40])
    # A few pages come and go with the threads of clients.
    assert all(0 < later <= earlier + 32_768 for earlier, later in zip(before, after, strict=True))
