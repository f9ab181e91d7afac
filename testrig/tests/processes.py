"""Watches and signals processes, any of which may have ended."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from sspp_rig import procfs
from sspp_rig.errors import wait_until


def _state(folder):
    return procfs.text_of(folder / "stat").rpartition(")")[2].split()[:1]


def _name(folder):
    return procfs.text_of(folder / "comm").strip()


def threads(pid):
    return Path(f"/proc/{pid}/task").iterdir()


def thread_names(pid):
    return list(map(_name, threads(pid)))


def children(pid):
    """Their names, by pid."""
    return {child: _name(Path(f"/proc/{child}")) for child in procfs.children(pid)}


def key_process(unit):
    (child,) = (pid for pid in children(unit.process.pid) if len(thread_names(pid)) > 1)
    return child


def port_process(unit):
    (child,) = set(children(unit.process.pid)) - {key_process(unit)}
    return child


def has_ended(pid):
    return _state(Path(f"/proc/{pid}")) in ([], ["Z"])


def started(command, **options):
    """In a process group of its own, and heeding Ctrl-C even if the tests run in the background."""
    heeding = ["env", "--default-signal=INT", *command]
    return subprocess.Popen(heeding, start_new_session=True, stderr=subprocess.PIPE, **options)


def left_behind(pids):
    return [pid for pid in pids if Path(f"/proc/{pid}").exists()]


def signal_each(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@contextmanager
def frozen(*pids):
    def have_stopped():
        return all(_state(thread) in ([], ["T"]) for pid in pids for thread in threads(pid))

    signal_each(pids, signal.SIGSTOP)
    try:
        wait_until(have_stopped, "the processes to stop")
        yield
    finally:
        signal_each(pids, signal.SIGCONT)
