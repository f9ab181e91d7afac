"""The manual's workstation, boards and line. Only the machines' own files are touched."""

import itertools
import os
import select
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import serial
from manual import ROOT

from sspp_rig import binaries, frames
from sspp_rig.background import in_background
from sspp_rig.cable import Cable
from sspp_rig.errors import wait_until

BAUD = 9600
# What commission.md adds at that speed, to a timeout that suits a bare cable.
TIMEOUT_S = 0.7 + 0.3
PAUSE_S = 0.05
OWN_FOLDERS = ("etc", "var/lib", "run", "mnt")


class Machine:
    """One shell, in a mount namespace where `OWN_FOLDERS` are its own."""

    def __init__(self, disk, stack):
        self.disk, self.home = disk, disk / "home"
        for folder in ("home", *OWN_FOLDERS):
            (disk / folder).mkdir(parents=True)
        mounts = "".join(f"mount --bind {folder} /{folder} && " for folder in OWN_FOLDERS)
        places = {"CHECKOUT": ROOT, "PROGRAMS": Path(binaries.find("ssppd")).parent}
        shell = ["sh", "-c", mounts + 'exec bash "$0"', Path(__file__).with_name("machine.sh")]
        self._shell = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", *shell],
            cwd=disk,
            env=os.environ | places | {"PATH": os.defpath, "MAKEFLAGS": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        stack.callback(self.switch_off)

    def switch_off(self):
        if self._shell.returncode is None:
            os.killpg(self._shell.pid, signal.SIGKILL)
            self._shell.communicate()

    def attempt(self, script):
        """Whether every command succeeded, and what they printed."""
        (self.disk / "script").write_text(script)
        print(self.disk / "script", file=self._shell.stdin, flush=True)
        failures = self._shell.stdout.readline()
        assert failures, "the machine's shell has ended"
        output = (self.disk / "output").read_text()
        print(f"{self.disk.name}$ {script.strip()}\n{output}")
        return int(failures) == 0, output

    def run(self, script):
        has_succeeded, output = self.attempt(script)
        assert has_succeeded, script + output
        return output

    def wait_for(self, script, text):
        """Runs it until it succeeds and prints this."""

        def output_with_text():
            has_succeeded, output = self.attempt(script)
            return output if has_succeeded and text in output else time.sleep(0.3)

        return wait_until(output_with_text, f"{text!r} from {script}")

    def give(self, name, other):
        """Moves a folder to another machine."""
        shutil.move(self.home / name, other.home)


class Line:
    """Two wires, a master that polls `polled` in turn, and an RTU at each of `addresses`."""

    MASTER = 1

    def __init__(self, addresses, stack):
        # The ports stay open until the master has stopped.
        self._stack = stack.enter_context(ExitStack())
        self.cable = self.new_cable(drops=len(addresses), two_wire=True)
        line_ports = [self.cable.a, *self.cable.drop_ports]
        self.line_ports = dict(zip([self.MASTER, *addresses], line_ports, strict=True))
        cables = {address: self.new_cable() for address in self.line_ports}
        self.plaintext_ports = {address: cable.a for address, cable in cables.items()}
        self._devices = {}
        for address, cable in cables.items():
            self.plug_device(address, cable.b)
        self.polled, self._asked, self._answered = (), Counter(), Counter()
        self._check_master = stack.enter_context(in_background(self._poll_in_turn))

    def new_cable(self, baud=BAUD, **options):
        return self._stack.enter_context(closing(Cable(baud, **options)))

    def plug_device(self, address, port):
        """Returns the port that it had."""
        old = self._devices.get(address)
        self._devices[address] = self._stack.enter_context(serial.Serial(port, timeout=0))
        return old and old.port

    def _poll_in_turn(self, done):
        serials = itertools.count()
        while not done.wait(PAUSE_S):
            for address in self.polled:
                self._answered[address] += self._poll(address, next(serials))
                self._asked[address] += 1
                done.wait(PAUSE_S)

    def _poll(self, address, serial_number):
        deadline = time.monotonic() + TIMEOUT_S
        ports = self._devices[self.MASTER], self._devices[address]
        exchange = frames.small_exchange("dnp3", serial_number, address)
        for frame, (source, sink) in zip(exchange, (ports, ports[::-1]), strict=True):
            source.write(frame)
            # An RTU that is straight on the line hears other things too.
            heard = b""
            while frame not in heard:
                if not select.select([sink], [], [], max(deadline - time.monotonic(), 0))[0]:
                    return False
                heard += sink.read(sink.in_waiting)
        return True

    def _wait_for_more(self, counts, addresses, what):
        wanted = counts + Counter(addresses)
        wait_until(lambda: self._check_master() or counts >= wanted, f"{what} {addresses}")

    def expect_answers(self, *addresses):
        # Two of each, since the first poll may have begun before this.
        self._wait_for_more(self._answered, 2 * addresses, "answers from")

    def expect_silence(self, address):
        self._wait_for_more(self._asked, [address], "polls of")
        before = self._answered[address]
        self._wait_for_more(self._asked, [address], "polls of")
        assert self._answered[address] == before
