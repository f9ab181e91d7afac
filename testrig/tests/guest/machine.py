"""Runs the guest under QEMU, and gives it commands and USB adapters."""

import json
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sspp_rig.errors import RigError, wait_until

from .image import BOOTED, KERNEL

_USB_MODULES = "usb-common usbcore xhci-hcd xhci-pci usbserial ftdi_sio"


class Machine:
    """ttyS0 is its console. The host's `uarts` become ttyS1 and up."""

    patience_s = 120

    def __init__(
        self, image: Path, uarts: Sequence[str], options: Sequence[str] = (), cmdline: str = ""
    ) -> None:
        self._console = image.with_name("console.log")
        self._commands_run = 0
        monitor, monitors_end = socket.socketpair()
        command = ["qemu-system-x86_64", "-accel", "tcg", "-nic", "none", "-m", "256"]
        command += ["-nodefaults", "-display", "none", "-no-reboot", "-device", "qemu-xhci"]
        command += ["-kernel", str(KERNEL), "-initrd", str(image), "-serial", "stdio"]
        # The timer check fails if the host stalls during it.
        command += ["-append", f"console=ttyS0 loglevel=1 panic=-1 no_timer_check {cmdline}"]
        command += ["-chardev", f"socket,id=monitor,fd={monitors_end.fileno()}"]
        command += ["-mon", "monitor,mode=control", *options]
        for index, path in enumerate(uarts):
            command += ["-chardev", f"serial,id=uart{index},path={path}"]
            command += ["-serial", f"chardev:uart{index}"]
        with self._console.open("wb") as console, monitor, monitors_end:
            self._qemu = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=console,
                stderr=subprocess.STDOUT,
                pass_fds=[monitors_end.fileno()],
                text=True,
            )
            self._monitor = monitor.makefile("rw")
        self._adapters_plugged = 0

    def wait_for_boot(self) -> None:
        self._wait_for_console(BOOTED)
        self._ask_qemu("qmp_capabilities")

    def console(self) -> str:
        return self._console.read_text(errors="replace")

    def _wait_for_console(self, text: str) -> None:
        wait_until(
            lambda: text in self.console() or self._qemu.poll() is not None,
            f"the guest to say {text!r}",
            self.patience_s,
        )
        if text not in self.console():
            raise RigError(f"QEMU ended: {self.console()}")

    def run(self, command: str) -> str:
        """Runs one line of shell as root, and returns what it printed."""
        self._commands_run += 1
        start, end = (f"<{word} {self._commands_run}>" for word in ("start", "end"))
        line = f"echo '{start}'; {{ {command}; }} </dev/null; echo '{end}'"
        print(line, file=self._qemu.stdin, flush=True)
        self._wait_for_console(end)
        return self.console().partition(start)[2].partition(end)[0].strip()

    def wait_for(self, condition: str) -> None:
        """Until this line of shell succeeds."""
        self.run(f"until {condition}; do usleep 20000; done")

    def _ask_qemu(self, command: str, **arguments: object) -> None:
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._monitor)
        self._monitor.flush()
        answers = (json.loads(line) for line in self._monitor)
        answer = next(answer for answer in answers if "return" in answer or "error" in answer)
        if "error" in answer:
            raise RigError(f"QEMU refused {command}: {answer['error']}")

    def load_usb_drivers(self) -> None:
        self.run(f"for module in {_USB_MODULES}; do insmod /modules/$module.ko*; done")

    def plug(self, serial_number: str, path: str) -> None:
        """Adds an emulated FTDI adapter, whose cable is the host's `path`."""
        self._adapters_plugged += 1
        cable = f"usb{self._adapters_plugged}"
        self._ask_qemu(
            "chardev-add", id=cable, backend={"type": "serial", "data": {"device": path}}
        )
        self._ask_qemu(
            "device_add", driver="usb-serial", id=serial_number, serial=serial_number, chardev=cable
        )

    def unplug(self, serial_number: str) -> None:
        self._ask_qemu("device_del", id=serial_number)

    def close(self) -> None:
        self._qemu.kill()
        self._qemu.communicate()
        self._monitor.close()
