"""`sspp-rig compare`: the suites' latency beside that of other designs, in one run."""

from pathlib import Path

from ..sweep.output.folder import prepare
from . import computed, measured, output, ser2net


def run(baud: int, count: int, out: Path | None) -> None:
    version = ser2net.version()
    if out:
        prepare(out)
    print(f"Timing each exchange {count} times through each design, at {baud} baud...", flush=True)
    figures = [*measured.figures(baud, count), *computed.figures()]
    output.print_table(figures, version)
    if out:
        print(f"\nWrote {output.write_table(figures, baud, out)}")
