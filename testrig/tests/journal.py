"""Runs `ssppctl` with a journal of its own, and gives its records."""

import hmac
import json
import os
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sspp_rig import binaries

_WITH_PRIVATE_RUN = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
_WITH_PRIVATE_RUN += ['mount --bind "$0" /run; exec "$@"']
_END = b"end"


def fingerprint(key_digits):
    return hmac.digest(bytes.fromhex(key_digits), b"SSPP1 fingerprint", "sha256")[:8].hex()


def parse(datagram):
    """journald's native protocol. A value with a line break has a length in place of the `=`."""
    fields = {}
    while datagram:
        line, _, datagram = datagram.partition(b"\n")
        name, has_value, value = line.partition(b"=")
        if not has_value:
            end = 8 + int.from_bytes(datagram[:8], "little")
            value, datagram = datagram[8:end], datagram[end + 1 :]
        assert name.decode() not in fields
        fields[name.decode()] = value.decode()
    return fields | {name: json.loads(fields[name]) for name in ("SSPP_OLD", "SSPP_NEW")}


def run_with(run_folder, *arguments, **environment):
    command = [*_WITH_PRIVATE_RUN, run_folder, binaries.find("ssppctl"), *map(str, arguments)]
    environment = {k: v for k, v in os.environ.items() if k != "SUDO_USER"} | environment
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=90)


def records_of(*arguments, status=0, **environment):
    with (
        tempfile.TemporaryDirectory() as run,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal,
        ThreadPoolExecutor() as pool,
    ):
        path = Path(run, "systemd/journal/socket")
        path.parent.mkdir(parents=True)
        journal.bind(str(path))
        received = pool.submit(list, iter(lambda: journal.recv(1 << 20), _END))
        try:
            result = run_with(run, *arguments, **environment)
        finally:
            journal.sendto(_END, str(path))
    assert result.returncode == status, result.stdout + result.stderr
    assert "audit:" not in result.stderr
    return [parse(datagram) for datagram in received.result() if datagram]
