"""Megabytes of noise and forgeries at a real daemon, on pseudo-terminals with no speed limit."""

import os
import random
import select
import threading
import tty
from contextlib import ExitStack, contextmanager

import pytest
from operating import status
from processes import key_process, memory_kb

from sspp_rig import frames
from sspp_rig.daemon import Daemon
from sspp_rig.errors import PATIENCE_S, wait_until
from sspp_rig.link import PROTOCOLS, SUITES, data_messages, make_pair

MEGABYTE = 1_000_000
EARLY_SUITES = ("2", "compact-cut-through")


class Bench:
    """A pair whose line this process relays, and can also speak on."""

    def __init__(self, folder, protocol, stack):
        self.protocol, self.recording, self.serial = protocol, bytearray(), 0
        self.speaking = threading.Lock()
        self.master, self.rtu, near, self.far = ends = [self._terminal(stack) for _ in range(4)]
        self.units = []
        for role, device, line in (("field", self.rtu, self.far), ("master", self.master, near)):
            self.units.append(Daemon(folder / role / "ssppd.toml", device[1], line[1]))
            stack.callback(self.units[-1].kill)
        self.heard = {end: bytearray() for end, _ in ends[:2]}
        self.is_over = False
        relay = threading.Thread(target=self._relay, args=(near[0], self.far[0]))
        relay.start()
        stack.callback(relay.join)
        stack.callback(setattr, self, "is_over", True)

    @staticmethod
    def _terminal(stack):
        ours, theirs = os.openpty()
        tty.setraw(theirs)
        stack.callback(os.close, ours)
        stack.callback(os.close, theirs)
        return ours, os.ttyname(theirs)

    def _relay(self, near, far):
        while not self.is_over:
            for end in select.select([near, far, *self.heard], [], [], 0.05)[0]:
                octets = os.read(end, 4096)
                if end in self.heard:
                    self.heard[end] += octets
                elif end == near:
                    self.recording += octets
                    self.inject(octets)
                else:
                    os.write(near, octets)

    def inject(self, octets):
        with self.speaking:
            while octets:
                octets = octets[os.write(self.far[0], octets) :]

    def poll(self):
        """Returns whatever the RTU heard before it."""
        self.serial += 1
        request, response = frames.small_exchange(self.protocol, self.serial)
        at_rtu, at_master = self.heard[self.rtu[0]], self.heard[self.master[0]]
        os.write(self.master[0], request)
        wait_until(lambda: at_rtu.endswith(request), "the request")
        os.write(self.rtu[0], response)
        wait_until(lambda: at_master.endswith(response), "the response")
        before = bytes(at_rtu).removesuffix(request)
        at_rtu.clear()
        return before


@contextmanager
def bench(folder, protocol, suite):
    make_pair(folder, protocol, suite, 115200)
    for config in folder.glob("*/ssppd.toml"):
        # So that a stall of this machine, or the flood still in the buffer, makes no poll late.
        limit = f"[session]\nmax_delay_ms = {PATIENCE_S * 1000:.0f}\n"
        config.write_text(config.read_text() + limit)
    with ExitStack() as stack:
        yield Bench(folder, protocol, stack)


def flood(bench, total_len, rng):
    recording = bytes(bench.recording)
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
        bench.inject(batch)
        sent_len += len(batch)
    # It ends whatever message was left open.
    bench.inject(b"\xfa\xa1\xfa\x8c")


def check_flood(folder, protocol, suite, megabytes):
    """Returns the kilobytes of private memory that each process has after each flood."""
    with bench(folder, protocol, suite) as link:
        unit, rng, used_kb = link.units[0], random.Random(1), []
        for _ in range(3):
            link.poll()
        sessions = status(unit)["sites"][0]["sessions_opened"]
        processes = (unit.process.pid, key_process(unit))
        for size in megabytes:
            flood(link, size * MEGABYTE, rng)
            assert link.poll() == b"" or suite in EARLY_SUITES
            assert link.poll() == b""
            used_kb.append([memory_kb(pid, "RssAnon") for pid in processes])
        report = status(unit)
        assert report["counters"]["messages_refused"] > 10_000
        assert report["sites"][0]["sessions_opened"] == sessions
        assert all(memory_kb(pid, "VmHWM") * 1024 < 12 * MEGABYTE for pid in processes)
        assert len(unit.log().encode()) < 64_000
        return used_kb


@pytest.mark.parametrize(
    ("protocol", "suite"),
    [
        ("dnp3", "1"),
        ("modbus-rtu", "2"),
        ("modbus-rtu", "compact"),
        ("dnp3", "compact-cut-through"),
    ],
)
def test_4_mb_of_noise_and_forgeries_change_nothing(tmp_path, protocol, suite):
    check_flood(tmp_path, protocol, suite, [4])


@pytest.mark.long
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("suite", SUITES)
def test_ten_times_as_much_takes_no_more_memory(tmp_path, protocol, suite):
    before, after = check_flood(tmp_path, protocol, suite, [4, 40])
    # A few pages come and go with the threads of clients.
    assert all(later <= earlier + 32 for earlier, later in zip(before, after, strict=True))
