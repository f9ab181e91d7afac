"""Processes as /proc shows them. Any of them may end between being listed and being used."""

import os
from contextlib import suppress
from pathlib import Path


def _text(path):
    """Empty if the process has gone."""
    try:
        return path.read_text()
    except OSError:
        return ""


def _fields(stat):
    """From the state on."""
    return _text(stat).rpartition(")")[2].split()


def children(pid):
    """Their names, by pid."""
    everyone = Path("/proc").glob("[0-9]*")
    found = (int(path.name) for path in everyone if _fields(path / "stat")[1:2] == [str(pid)])
    return {child: _text(Path(f"/proc/{child}/comm")).strip() for child in found}


def signal_each(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def key_process(unit):
    (child,) = children(unit.process.pid)
    return child


def has_ended(pid):
    return _fields(Path(f"/proc/{pid}/stat"))[:1] in ([], ["Z"])


def is_stopped(pid):
    threads = Path(f"/proc/{pid}/task").iterdir()
    return all(_fields(thread / "stat")[:1] in ([], ["T"]) for thread in threads)


def thread_names(pid):
    return [_text(thread / "comm").strip() for thread in Path(f"/proc/{pid}/task").iterdir()]


def memory_kb(pid, kind):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{kind}:")[2].split()[0])
