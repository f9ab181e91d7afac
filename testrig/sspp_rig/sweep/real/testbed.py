"""What lies between the master's port and the outstations': a cable, daemons, or hardware."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from ...cable import Cable, Impairments
from ...daemon import Daemon
from ...link import protected_link
from ...shared_line import Site, shared_line
from ..plan import BARE, EXTERNAL, Fault, Part, Plan


@dataclass(frozen=True)
class Testbed:
    master_port: str
    rtu_ports: Sequence[str]
    """By site."""
    line: Cable | None = None
    units: Mapping[Part, Daemon] = field(default_factory=dict)

    def take_line_bytes(self) -> int | None:
        if self.line is None:
            return None
        count = sum(len(self.line.carried(end)) for end in self.line.ends)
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
                for end in self.line.ends:
                    (self.line.mend if fault.works else self.line.cut)(end)


def _parts(master_unit: Daemon, *field_units: Daemon) -> dict[Part, Daemon]:
    return {"master-unit": master_unit, "field-unit": field_units[0]}


@contextmanager
def testbed(
    plan: Plan, external_ports: tuple[str, str] | None, stop: threading.Event
) -> Iterator[Testbed]:
    wiring, line = plan.wiring, plan.wiring.line
    impairments = Impairments(wiring.key_up_s, plan.seed)
    framings = line.framing, wiring.plaintext.framing
    if wiring.suite == EXTERNAL and external_ports:
        yield Testbed(external_ports[0], external_ports[1:])
    elif wiring.suite == BARE:
        drops = len(wiring.sites) or 1
        with closing(
            Cable(line.baud, line.framing, impairments, drops, wiring.is_half_duplex)
        ) as cable:
            yield Testbed(cable.a, cable.drop_ports, cable)
    elif wiring.sites:
        with shared_line(
            wiring.protocol,
            wiring.suite,
            line.baud,
            [Site(address) for address in wiring.sites],
            plaintext_baud=wiring.plaintext.baud,
            framings=framings,
            impairments=impairments,
            is_half_duplex=wiring.is_half_duplex,
            stop=stop,
        ) as shared:
            ports = [drop.device_port for drop in shared.drops.values()]
            units = _parts(shared.master_unit, *(d.unit for d in shared.drops.values() if d.unit))
            yield Testbed(shared.master_port, ports, shared.line, units)
    else:
        with protected_link(
            wiring.protocol,
            wiring.suite,
            line.baud,
            wiring.plaintext.baud,
            framings=framings,
            impairments=impairments,
            is_half_duplex=wiring.is_half_duplex,
            stop=stop,
        ) as link:
            yield Testbed(link.master_port, [link.rtu_port], link.line, _parts(*link.units))
