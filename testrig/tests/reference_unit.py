"""The reference module in the place of a daemon on a DNP3 line."""

import os
import time
from dataclasses import replace

import serial
from units import read

from sspp_rig.errors import wait_until
from sspp_rig.reference import Accepted, GroupKind, Line, Module, Settings, char_ns_at
from sspp_rig.reference.settings import SUITES

GROUP_KINDS = {
    "group": GroupKind.SHARED,
    "per-site": GroupKind.PER_SITE,
    "signed": GroupKind.SIGNED,
}


def _settings(config):
    settings = Settings(
        config["address"],
        SUITES[str(config["suite"])],
        char_ns=char_ns_at(config["ciphertext"]["baud"]),
        max_delay_ns=config["session"]["max_delay_ms"] * 10**6,
        compact_tag_octets=config["session"].get("tag_bytes", 8),
    )
    if "broadcast" not in config:
        return settings
    is_master, kind = config["role"] == "master", GROUP_KINDS[config["broadcast"]]
    return replace(
        settings,
        line=Line.SHARED_MASTER if is_master else Line.SHARED_DEVICE,
        group_sender=is_master,
        group_kind=kind,
        requires_proof=kind is not GroupKind.SHARED,
    )


class ReferenceUnit(Module):
    """Knows only what is in one unit's folder, and works its port only in `step`."""

    def __init__(self, unit, **changes):
        config = read(unit.config)
        keys = {
            peer["address"]: bytes.fromhex(read(unit.config.parent / peer["key_file"])["key"])
            for peer in config["peer"]
        }
        super().__init__(
            replace(_settings(config), **changes), keys, os.urandom, time.monotonic_ns()
        )
        self.released = []
        self.port = serial.Serial(unit.ports[1], timeout=0)
        self._free_ns = 0

    def step(self):
        for outcome in self.receive(self.port.read(4096), time.monotonic_ns()):
            if isinstance(outcome, Accepted):
                self.released.append(self.release(outcome, time.monotonic_ns()))
        while message := self.poll(self._wait_for_line()):
            self._write(message)

    def run_until(self, condition, what):
        wait_until(lambda: self.step() or condition(), what)

    def open_new_session(self, address):
        old = self.peers[address].current
        self.open(address)
        self.run_until(lambda: self.peers[address].current not in (old, None), "a new session")

    def send_broadcast(self, frame):
        self._write(self.broadcast(self.pack(frame), self._wait_for_line()))

    def _wait_for_line(self):
        """Returns the time. A message that queued would start later than its timestamp says."""
        time.sleep(max(0, self._free_ns - time.monotonic_ns()) / 1e9)
        return time.monotonic_ns()

    def _write(self, message):
        self.port.write(message)
        # With room for an answer, or those of two sites would collide.
        self._free_ns = time.monotonic_ns() + 3 * len(message) * self.settings.char_ns
