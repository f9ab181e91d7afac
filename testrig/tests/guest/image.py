"""Builds the guest's root file system: BusyBox, our programs and USB serial drivers."""

import re
import shutil
import subprocess
from pathlib import Path

from sspp_rig import binaries
from sspp_rig.errors import RigError

KERNEL_FOLDER = Path(__file__).parents[3] / "target" / "guest-kernel"
KERNEL = KERNEL_FOLDER / "vmlinuz"
BOOTED = "the guest has booted"

_INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
chmod 755 /
chmod 1777 /tmp
chown -R sspp /etc/sspp
stty -echo -onlcr
echo {BOOTED}
while read -r command; do eval "$command"; done
"""


def build(folder: Path, etc_sspp: Path) -> Path:
    """Returns an initramfs whose init runs each line that the console gives it."""
    root = skeleton(folder)
    for program in ("ssppd", "ssppctl"):
        _add_program(root, binaries.find(program))
    shutil.copytree(etc_sspp, root / "etc/sspp")
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nsspp:x:100:100::/:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nsspp:x:100:\n")
    return pack(root, _INIT)


def skeleton(folder: Path) -> Path:
    """Returns a new root folder with BusyBox and the USB drivers."""
    if not KERNEL.exists():
        raise RigError(f"cannot find {KERNEL}: run `make target/guest-kernel/vmlinuz`")
    root = folder / "root"
    for name in ("bin", "dev", "modules", "proc", "sys", "tmp"):
        (root / name).mkdir(parents=True)
    _add_program(root, "/bin/busybox")
    for module in KERNEL_FOLDER.glob("*.ko*"):
        shutil.copy(module, root / "modules")
    return root


def pack(root: Path, init: str) -> Path:
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)
    for path in root.rglob("*"):
        if path.is_dir():
            path.chmod(0o755)

    image = root.with_name("initramfs")
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    with image.open("wb") as file:
        cpio = ["cpio", "--quiet", "--create", "--format=newc", "--owner=0:0"]
        subprocess.run(cpio, input=names.encode(), stdout=file, cwd=root, check=True)
    return image


def _add_program(root: Path, program: str) -> None:
    shutil.copy(program, root / "bin")
    # It fails on a static program, which needs nothing.
    needs = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    for library in re.findall(r"/(\S+) \(0x", needs):
        (root / library).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"/{library}", root / library)
