"""A guest that boots Debian and systemd from a disk."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sspp_rig.errors import RigError

from . import image
from .machine import Machine

_DISK = image.KERNEL_FOLDER.with_name("guest-debian.img")
_DISK_MODULES = (
    "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk "
    "crc16 crc32c_generic mbcache jbd2 ext4"
)

# The test's own files go in /run, so that the disk holds only what a user would put there.
_INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in {_DISK_MODULES}; do insmod /disk/$module.ko*; done
mkdir /debian
mount -t ext4 -o ro /dev/vda /debian
mount -t tmpfs -o mode=755 run /debian/run
mkdir -p /debian/run/systemd/system
cp -a /files /modules /console.sh /debian/run
cp /console.service /debian/run/systemd/system
exec switch_root /debian /sbin/init
"""
_CONSOLE_SERVICE = """[Service]
ExecStart=/bin/bash /run/console.sh
StandardInput=tty
TTYPath=/dev/ttyS0
Environment=SYSTEMD_PAGER= TERM=dumb SYSTEMD_COLORS=0
"""
_CONSOLE = f"""stty -echo -onlcr
insmod() {{ busybox insmod /run$1; }}
cd /run/files
echo {image.BOOTED}
while read -r command; do eval "$command"; done
"""
# An emulated machine can take longer than systemd's usual 90 s to find its disks.
_CMDLINE = (
    "systemd.wants=console.service systemd.mask=serial-getty@ttyS0.service "
    "systemd.show_status=0 systemd.default_device_timeout_sec=600"
)


def prepare(folder: Path, files: Path) -> Path:
    """Makes the disks and returns the initramfs. The guest's shell starts in a copy of `files`."""
    if not _DISK.exists():
        raise RigError(f"cannot find {_DISK}: run `make test-package`")
    subprocess.run(["cp", "--sparse=always", _DISK, folder / "vda"], check=True)
    mke2fs = ["mke2fs", "-q", "-t", "ext4", folder / "vdb", "16M"]
    subprocess.run(mke2fs, env={"PATH": f"{os.defpath}:/usr/sbin"}, check=True)
    root = image.skeleton(folder)
    shutil.copytree(image.KERNEL_FOLDER / "disk", root / "disk")
    shutil.copytree(files, root / "files")
    (root / "console.service").write_text(_CONSOLE_SERVICE)
    (root / "console.sh").write_text(_CONSOLE)
    return image.pack(root, _INIT)


class Debian(Machine):
    """/dev/vda is its root, read-only unless its fstab says otherwise. /dev/vdb starts empty."""

    patience_s = 600

    def __init__(self, initramfs: Path, uarts: Sequence[str]) -> None:
        options = ["-m", "512"]
        for disk in ("vda", "vdb"):
            options += ["-drive", f"file={initramfs.with_name(disk)},format=raw,if=virtio"]
        super().__init__(initramfs, uarts, options, _CMDLINE)

    def must(self, command: str) -> str:
        """Like `run`, for a command that has to succeed."""
        output, _, status = self.run(f"{{ {command}; }}; echo status $?").rpartition("status ")
        if status != "0":
            raise RigError(f"`{command}` ended with {status}: {output}")
        return output.strip()

    def wait_for(self, condition: str) -> None:
        """The guest gives up first, so that its shell is free for the next test."""
        in_time = f"[ $SECONDS -lt {self.patience_s // 2} ]"
        self.must(f"SECONDS=0; until {condition} || ! {in_time}; do sleep 0.5; done; {in_time}")

    def show(self, unit: str, name: str) -> str:
        return self.must(f"systemctl show --value --property {name} {unit}")

    def power_off(self) -> None:
        print("systemctl poweroff", file=self._qemu.stdin, flush=True)
        self._qemu.wait(self.patience_s)
