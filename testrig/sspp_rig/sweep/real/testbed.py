"""What lies between the master's port and the outstation's: a cable, two daemons, or hardware."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from ...cable import Cable, Impairments
from ...daemon import Daemon
from ...link import protected_link
from ..plan import BARE, EXTERNAL, Fault, Part, Plan


@dataclass(frozen=True)
class Testbed:
    master_port: str
    rtu_port: str
    line: Cable | None = None
    units: Mapping[Part, Daemon] = field(default_factory=dict)

    def take_line_bytes(self) -> int | None:
        if self.line is None:
            return None
        count = len(self.line.carried("a")) + len(self.line.carried("b"))
        self.line.forget()
        return count

    def suffer(self, faults: Sequence[Fault], started_at: float, done: threading.Event) -> None:
        for fault in faults:
            if done.wait(max(started_at + fault.at_s - time.monotonic(), 0)):
                return
            if fault.part != "line":
                unit = self.units[fault.part]
                (unit.start if fault.works else unit.kill)()
            elif self.line:
                for end in ("a", "b"):
                    (self.line.mend if fault.works else self.line.cut)(end)


@contextmanager
def testbed(
    plan: Plan, external_ports: tuple[str, str] | None, stop: threading.Event
) -> Iterator[Testbed]:
    wiring, line = plan.wiring, plan.wiring.line
    impairments = Impairments(wiring.key_up_s, plan.seed)
    if wiring.suite == EXTERNAL and external_ports:
        yield Testbed(*external_ports)
    elif wiring.suite == BARE:
        with closing(Cable(line.baud, line.framing, impairments)) as cable:
            yield Testbed(cable.a, cable.b, cable)
    else:
        with protected_link(
            wiring.protocol,
            wiring.suite,
            line.baud,
            wiring.plaintext.baud,
            framings=(line.framing, wiring.plaintext.framing),
            impairments=impairments,
            stop=stop,
        ) as link:
            units: dict[Part, Daemon] = {
                "master-unit": link.master_unit,
                "field-unit": link.field_unit,
            }
            yield Testbed(link.master_port, link.rtu_port, link.line, units)
