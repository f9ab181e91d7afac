"""Processes as /proc shows them. Any of them may end between being listed and being read."""

import os
import re
from pathlib import Path


def text_of(path: Path) -> str:
    """Empty if the process has gone."""
    try:
        return path.read_text()
    except OSError:
        return ""


def children(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in text_of(path).split()]


def memory_bytes(pid: int, kind: str) -> int:
    """`kind` is a line of its status, such as `VmHWM`. One that has ended has none."""
    found = re.search(rf"{kind}:\s+(\d+) kB", text_of(Path(f"/proc/{pid}/status")))
    return int(found[1]) * 1024 if found else 0


def cpu_s(pid: int) -> tuple[float, float]:
    """Its own processor time, and that of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system, their_user, their_system = (int(ticks) for ticks in fields[11:15])
    tick_s = 1 / os.sysconf("SC_CLK_TCK")
    return (user + system) * tick_s, (their_user + their_system) * tick_s


def scheduling(pid: int) -> tuple[float, int]:
    """Seconds on a processor, and how many times it was put on one."""
    on_cpu_ns, _, slices = Path(f"/proc/{pid}/schedstat").read_text().split()
    return int(on_cpu_ns) / 1e9, int(slices)
