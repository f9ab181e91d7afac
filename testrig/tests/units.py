"""What the tests of `ssppctl install` and `ssppctl site` share."""

import os
import re
import secrets
import shutil
import subprocess
import tomllib
from collections import Counter

import pytest

from sspp_rig import binaries

SITES = 'site,scada_addresses,mode\nNorth Pump,10,\nSüd,"5, 20-22",\nWeir,40,clear\n'
# Only root can give a file away.
SERVICE_USER = (4321, 4321) if os.getuid() == 0 else (os.getuid(), os.getgid())
RENAMES = "?rename,?renameat,renameat2,?unlink,unlinkat"
ALL_CHANGES = (
    RENAMES + ",write,fsync,fchown,fchmod,utimensat,?rmdir,?mkdir,mkdirat,?symlink,symlinkat"
)
KILL, FULL_DISK = "signal=KILL", "error=ENOSPC"
# The system calls to interrupt, and how.
FAULTS = [
    pytest.param((RENAMES, KILL), id="killed"),
    pytest.param(("write", FULL_DISK), id="disk full"),
    pytest.param((ALL_CHANGES, KILL), id="killed anywhere", marks=pytest.mark.long),
    pytest.param((ALL_CHANGES, FULL_DISK), id="disk full anywhere", marks=pytest.mark.long),
]


def attempt(*arguments, before=(), **options):
    command = [*before, binaries.find("ssppctl"), *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def ssppctl(*arguments, **options):
    result = attempt(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def refusal(folder, *arguments, status=1):
    """The message of a command that fails, and changes no file in `folder`."""
    before = contents(folder)
    result = attempt(*arguments)
    assert result.returncode == status, result.stdout + result.stderr
    assert contents(folder) == before
    return result.stderr


def provision(out, *flags, sites=SITES, protocol="dnp3", baud=9600):
    site_list = out.with_suffix(".csv")
    site_list.write_text(sites, encoding="utf-8")
    ssppctl("provision", site_list, "--protocol", protocol, "--baud", baud, *flags, "--out", out)
    return out


def pair(out):
    ssppctl("pair", "--protocol", "dnp3", "--baud", 9600, "--out", out)
    return out


def image(root):
    """A system with nothing but the service's user."""
    (root / "etc").mkdir(parents=True)
    (root / "etc/passwd").write_text("sspp:x:{}:{}::/:/usr/sbin/nologin\n".format(*SERVICE_USER))
    return root


def read(path):
    """A config or key file, however it was saved."""
    return tomllib.loads(path.read_text(encoding="utf-8-sig").replace("\xa0", " "))


def keys_of(folder):
    """What each peer's key file holds, by site."""
    peers = read(folder / "ssppd.toml").get("peer", [])
    return {peer.get("site"): read(folder / peer["key_file"]) for peer in peers}


def rotate(key_file, next_for=None):
    """Leaves the file as a rotation would, with a next key if that has a purpose."""
    text = f'format = 2\nkey = "{secrets.token_hex(32)}"\n'
    text += 'made = "2026-01-02T03:04:05Z"\nrotations = 3\n'
    if next_for:
        text += f'next_key = "{secrets.token_hex(32)}"\nnext_made = "2026-02-03T04:05:06Z"\n'
        text += f'next_for = "{next_for}"\n'
    key_file.write_text(text)
    return read(key_file)


def write_format_1(key_file, written_at_s, key=None):
    """Such a key is as old as its file."""
    key_file.write_text(f'format = 1\nkey = "{key or read(key_file)["key"]}"\n')
    os.utime(key_file, (written_at_s, written_at_s))


def interrupted(folder, arguments, fault):
    """Runs the command once for each of the fault's calls that it makes, and breaks that one.

    Each run starts from what `folder` holds now. Yields each run's result.
    """
    calls, effect = fault
    saved, trace = folder.with_suffix(".saved"), folder.with_suffix(".trace")
    subprocess.run(["cp", "-a", folder, saved], check=True)
    strace = ["strace", "-qq", "-o", trace, "-e", f"trace={calls}"]
    ssppctl(*arguments, before=strace)
    made = Counter(line.partition("(")[0] for line in trace.read_text().splitlines())
    assert made
    for call, count in made.items():
        for number in range(1, count + 1):
            shutil.rmtree(folder)
            subprocess.run(["cp", "-a", saved, folder], check=True)
            injection = f"inject={call}:{effect}:when={number}"
            result = attempt(*arguments, before=[*strace, "-e", injection])
            assert re.search(r"\(INJECTED\)|killed by SIGKILL", trace.read_text())
            yield result
