"""Loopback servers, clients and network namespaces for the tests of TCP ports."""

import secrets
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from sspp_rig import binaries
from sspp_rig.compare.ser2net import find_program
from sspp_rig.errors import PATIENCE_S, wait_until


def new_address():
    """A loopback address of its own, so that tests side by side never want the same port."""
    return f"127.{1 + secrets.randbelow(250)}.{secrets.randbelow(256)}.{1 + secrets.randbelow(250)}"


def connect(host, port):
    return socket.create_connection((host, port), timeout=PATIENCE_S)


def receive(connection, count):
    data = b""
    while len(data) < count and (more := connection.recv(count - len(data))):
        data += more
    return data


def is_ended(connection):
    """Waits until the far end sends something, or ends the connection."""
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


class Ser2net:
    """Real ser2net, which serves one serial port."""

    def __init__(self, folder, scheme, host, port, device, baud, launcher=()):
        telnet = "telnet(rfc2217)," if scheme == "rfc2217" else ""
        config = folder / "ser2net.yaml"
        config.write_text(
            "connection: &port\n"
            f"  accepter: {telnet}tcp(nodelay),{host},{port}\n"
            f"  connector: serialdev,{device},{baud}n81,local\n"
        )
        # In the foreground, and with no lock file.
        self._command = [*launcher, find_program("ser2net"), "-n", "-u", "-c", config]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)

    def close(self):
        self._process.kill()
        self._process.wait()


@contextmanager
def namespace(folder, hosts):
    """Yields what runs a command in a new network, which has only loopback.

    Its hosts file is `hosts` in `folder`, and its name server is on loopback.
    """
    (folder / "hosts").write_text(hosts)
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30\n")
    mounts = "mount --bind hosts /etc/hosts && mount --bind resolv.conf /etc/resolv.conf"
    # ser2net takes no IPv6 address on a host that has only ::1.
    addresses = "ip link set lo up && ip address add fd00::1 dev lo"
    script = f"{mounts} && {addresses} && exec sleep infinity"
    with binaries.running(["unshare", "-rnm", "sh", "-c", script], cwd=folder) as holder:
        name = Path(f"/proc/{holder.pid}/comm")
        wait_until(lambda: name.read_text() == "sleep\n", "the namespace")
        yield ["nsenter", f"--target={holder.pid}", "-U", "-n", "-m", "--preserve-credentials"]
