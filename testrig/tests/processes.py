"""A daemon's two processes, as /proc shows them."""

from pathlib import Path


def _fields(stat):
    """From the state on, unless the process has gone."""
    try:
        return stat.read_text().rpartition(")")[2].split()
    except OSError:
        return []


def key_process(unit):
    stats = Path("/proc").glob("[0-9]*/stat")
    (child,) = (stat for stat in stats if _fields(stat)[1:2] == [str(unit.process.pid)])
    return int(child.parent.name)


def has_ended(pid):
    return _fields(Path(f"/proc/{pid}/stat"))[:1] in ([], ["Z"])


def is_stopped(pid):
    return all(_fields(stat)[0] == "T" for stat in Path(f"/proc/{pid}/task").glob("*/stat"))


def memory_kb(pid, kind):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{kind}:")[2].split()[0])
