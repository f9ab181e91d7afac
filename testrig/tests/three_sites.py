"""A line of real daemons, from `provision`."""

from contextlib import closing

import serial
from units import provision

from sspp_rig import frames
from sspp_rig.cable import Cable
from sspp_rig.daemon import Daemon
from sspp_rig.devices import cross

BAUD = 115200
ADDRESSES = {"North Pump": 10, "Süd": 20, "Weir": 30}
THREE_SITES = "site,scada_addresses\n" + "".join(f"{n},{a}\n" for n, a in ADDRESSES.items())


class ThreeSites:
    """Three sites on four wires, with a port for a standby."""

    def __init__(self, out, stack, *flags, max_delay_ms=60000):
        self.out, self.stack, self.serial = out, stack, 0
        provision(out, "--max-delay-ms", max_delay_ms, *flags, sites=THREE_SITES, baud=BAUD)
        self.cable = stack.enter_context(closing(Cable(BAUD, drops=3, has_standby=True)))
        self.devices, self.units = {}, {}
        for name, port in zip(ADDRESSES, self.cable.drop_ports, strict=True):
            self.start(name, port)
        self.primary = self.start("master", self.cable.a)

    def start(self, name, port):
        cable = self.stack.enter_context(closing(Cable(BAUD)))
        self.devices[name] = self.stack.enter_context(serial.Serial(cable.a, timeout=0))
        self.units[name] = Daemon(self.out / name / "ssppd.toml", cable.b, port)
        self.stack.callback(self.units[name].kill)
        return self.units[name]

    def start_standby(self):
        self.standby = self.start("standby", self.cable.standby_port)

    def frames_for(self, site):
        self.serial += 1
        return frames.small_exchange("dnp3", self.serial, ADDRESSES[site])

    def poll(self, master, sites=ADDRESSES):
        """No poll may be lost."""
        for site in sites:
            request, response = self.frames_for(site)
            cross(self.devices[master], self.devices[site], request)
            cross(self.devices[site], self.devices[master], response)
