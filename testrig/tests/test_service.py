"""The package on Debian under QEMU, with real systemd and a read-only root.

The guest is the field unit of two lines, whose master units run on this machine. One boot serves
every test, so they run in order: the last ones take the package away and bring it back.
"""

import json
import re
import shutil
from contextlib import ExitStack, closing, contextmanager

import pytest
from debs import ROOT, Deb
from guest import debian

from sspp_rig import binaries, frames
from sspp_rig.cable import Cable
from sspp_rig.daemon import Daemon
from sspp_rig.devices import open_devices
from sspp_rig.link import make_pair

pytestmark = [pytest.mark.package, pytest.mark.timeout(1800)]

UNIT = "ssppd@uart"
CONFIG = "/etc/sspp/uart/ssppd.toml"
ADAPTERS = ("TO-THE-RTU", "TO-THE-LINE")
# An emulated machine can be held up for seconds.
PATIENT_SESSION = "[session]\nmax_delay_ms = 30000\n"
FSTAB = r"/dev/vda / ext4 ro 0 0\n/dev/vdb /var/lib/sspp ext4 defaults,nofail 0 2\n"
FIRST_RELEASES_UNIT = """[Service]
Type=exec
ExecStart=/usr/local/bin/ssppd --config /etc/sspp/%i/ssppd.toml
User=sspp
SupplementaryGroups=dialout
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=yes
PrivateTmp=yes
RestrictAddressFamilies=AF_UNIX
"""


def from_the_manual(clue):
    """The `sudo` commands of the example in docs/packages.md that holds `clue`, as one line."""
    examples = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/packages.md").read_text(), re.DOTALL)
    (example,) = (example for example in examples if clue in example)
    commands = [line for line in example.replace("|\n", "|").splitlines() if "sudo" in line]
    return " && ".join(commands).replace("sudo ", "").replace("line1", "uart")


class Line:
    """A master unit and three cables. The field unit's folder is left in `files`."""

    def __init__(self, stack, folder, files, guest_ports):
        make_pair(folder, "dnp3", "compact", 19200)
        master, field = (folder / role / "ssppd.toml" for role in ("master", "field"))
        ports = iter(guest_ports)
        field.write_text(re.sub(r'/dev/[^"]*-PORT', lambda _: next(ports), field.read_text()))
        field.write_text(field.read_text().replace("[[peer]]", '[[peer]]\nsite = "Control Room"'))
        for config in (master, field):
            config.write_text(config.read_text() + PATIENT_SESSION)
        shutil.copytree(field.parent, files / folder.name)
        master_cable, line, rtu_cable = (
            stack.enter_context(closing(Cable(19200))) for _ in range(3)
        )
        self.guest_ends = [rtu_cable.a, line.b]
        self.master_unit = Daemon(master, master_cable.b, line.a)
        stack.callback(self.master_unit.kill)
        self._devices = stack.enter_context(open_devices(master_cable.a, rtu_cable.b))

    def poll(self):
        self._devices.exchange(*frames.small_exchange("dnp3"))


class Bench:
    def __init__(self, stack, folder):
        self._stack = stack
        files = folder / "files"
        shutil.copytree(ROOT / "systemd", files / "systemd")
        (files / "first-release.service").write_text(FIRST_RELEASES_UNIT)
        shutil.copy(Deb(folder / "deb").file, files / "sspp.deb")
        self.uart = Line(stack, folder / "uart", files, ["/dev/ttyS1", "/dev/ttyS2"])
        by_id = [f"/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_{n}-if00-port0" for n in ADAPTERS]
        self.usb = Line(stack, folder / "usb", files, by_id)
        self._initramfs = debian.prepare(folder, files)

    def boot(self):
        self.guest = debian.Debian(self._initramfs, self.uart.guest_ends)
        self._stack.callback(self.guest.close)
        self.guest.wait_for_boot()
        return self.guest

    def wait_for_session(self, unit=UNIT):
        """Until the service's present process has one."""
        process = f"_PID=$(systemctl show --value --property MainPID {unit})"
        self.guest.wait_for(f"journalctl -q {process} SSPP_EVENT=session_opened | grep -q .")

    def events(self, name):
        entries = self.guest.must(f"journalctl --sync; journalctl -b -o json SSPP_EVENT={name}")
        return [json.loads(entry) for entry in entries.splitlines()]

    def root_is_read_only(self):
        return "Read-only file system" in self.guest.run("touch /etc/probe && rm /etc/probe")

    @contextmanager
    def broken_config(self):
        self.guest.must(f"mount -o remount,rw / && echo 'nonsense = 1' >>{CONFIG}")
        try:
            yield
        finally:
            self.guest.must(f"sed -i '$d' {CONFIG}")

    def keys(self):
        return self.guest.must("find /etc/sspp /var/lib/sspp -name '*.key' | sort | xargs md5sum")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """Installs as docs/packages.md says, and reboots with the root read-only."""
    with ExitStack() as stack:
        bench = Bench(stack, tmp_path_factory.mktemp("service"))
        guest = bench.boot()
        guest.must("mount -o remount,rw / && apt-get install -qqy ./sspp.deb")
        guest.must(f"printf '{FSTAB}' >/etc/fstab && mount /var/lib/sspp")
        guest.must("ssppctl install uart --line uart")
        guest.must("mkdir -p /etc/sspp/usb && cp usb/ssppd.toml /etc/sspp/usb")
        guest.must("install -o sspp -m 600 usb/link.key /etc/sspp/usb/link.key")
        guest.must(f"systemctl enable {UNIT}")
        guest.must(from_the_manual("ssppd-metrics@"))
        guest.power_off()
        bench.boot().wait_for(f"systemctl -q is-active {UNIT}")
        bench.wait_for_session()
        yield bench


@pytest.fixture
def guest(bench):
    yield bench.guest
    print(bench.guest.run("journalctl -n 40 -u 'ssppd*'"))


def test_it_starts_with_the_machine_and_passes_traffic(bench, guest):
    assert bench.root_is_read_only()
    assert guest.show(UNIT, "NRestarts") == "0"
    bench.uart.poll()
    assert "compact" in guest.must("ssppctl status --line uart")


def test_it_is_unprivileged_real_time_and_locked_in_memory(guest):
    process = guest.show(UNIT, "MainPID")
    status = dict(re.findall(r"(\w+):\s*(.*)", guest.must(f"cat /proc/{process}/status")))
    assert set(status["Uid"].split()) == {guest.must("id -u sspp")}
    assert int(status["CapBnd"], 16) == int(status["CapEff"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert re.search(r"SCHED_FIFO\n.*priority: 20$", guest.must(f"chrt -p {process}"))
    assert re.search(r"core file size +0 +0 ", guest.must(f"cat /proc/{process}/limits"))

    log = guest.must(f"journalctl _PID={process}")
    assert "ready:" in log
    assert not re.search("not confined|could read", log)

    flags = guest.must(f"grep VmFlags /proc/{process}/smaps").splitlines()
    writable = [line.split() for line in flags if " wr " in line]
    assert writable
    assert all("lo" in mapping for mapping in writable)

    report = guest.must(f"systemd-analyze security {UNIT} | tail -n 1")
    assert float(re.search(r": ([\d.]+) ", report)[1]) <= 1.5


def test_the_journal_has_fields(bench, guest):
    event = bench.events("session_opened")[0]
    assert event["_SYSTEMD_UNIT"] == f"{UNIT}.service"
    assert (event["SSPP_SITE"], event["SSPP_UNIT"]) == ("Control Room", "1")


def test_a_rotated_key_is_kept_with_the_root_read_only(bench, guest):
    before = bench.keys()
    binaries.output_of("ssppctl", "rotate", "--config", bench.uart.master_unit.config)
    guest.wait_for("journalctl -q SSPP_EVENT=key_rotated | grep -q .")
    assert bench.keys() != before
    guest.must(f"systemctl restart {UNIT}")
    bench.wait_for_session()
    bench.uart.poll()


def test_node_exporter_serves_the_metrics(guest):
    guest.wait_for("grep -qs '^sspp_up.* 1$' /run/sspp-metrics/uart.prom")
    guest.wait_for("busybox wget -qO /run/metrics http://127.0.0.1:9100/metrics")
    metrics = guest.must("grep -E '^(sspp|node_textfile)' /run/metrics").splitlines()
    assert "node_textfile_scrape_error 0" in metrics
    assert 'sspp_up{line="uart"} 1' in metrics


def test_the_watchdog_is_fed_and_replaces_a_stopped_daemon(bench, guest):
    fed = f"systemctl show --value --property WatchdogTimestampMonotonic {UNIT}"
    guest.wait_for(f'[ "$({fed})" != {guest.must(fed)} ]')
    process = guest.show(UNIT, "MainPID")
    guest.must(f"kill -STOP {process}")
    guest.wait_for(f"! test -e /proc/{process} && systemctl -q is-active {UNIT}")
    assert "Failed with result 'watchdog'" in guest.must(f"journalctl -u {UNIT}")
    bench.wait_for_session()
    bench.uart.poll()


def test_it_backs_off_until_its_adapters_appear(bench, guest):
    """This line has its key in /etc/sspp, and its driver is loaded after it first starts."""
    guest.run("systemctl start ssppd@usb")
    guest.wait_for("journalctl -u ssppd@usb | grep -q 'waiting 6 s more'")
    guest.must("systemctl stop ssppd@usb")
    assert guest.run("ls /run/sspp") == "uart"

    guest.run("systemctl start ssppd@usb")
    guest.load_usb_drivers()
    guest.plug(ADAPTERS[0], bench.usb.guest_ends[0])
    # ssppd opens neither port until it has both, so only udev can be at work here.
    guest.wait_for("test -e /dev/serial/by-id")
    timer = "/sys/class/tty/ttyUSB0/device/latency_timer"
    guest.must(f"udevadm settle && echo 16 >{timer}")
    guest.must("udevadm trigger --settle --action=bind --subsystem-match=usb-serial")
    assert guest.must(f"cat {timer}") == "1"

    guest.plug(ADAPTERS[1], bench.usb.guest_ends[1])
    bench.wait_for_session("ssppd@usb")
    bench.usb.poll()
    assert bench.root_is_read_only()
    guest.must("systemctl stop ssppd@usb")


def test_a_reload_keeps_the_session_and_refuses_a_bad_config(bench, guest):
    process, sessions = guest.show(UNIT, "MainPID"), bench.events("session_opened")
    guest.must(f"systemctl reload {UNIT}")
    guest.wait_for("journalctl -q SSPP_EVENT=reloaded | grep -q .")
    with bench.broken_config():
        guest.must(f"! systemctl reload {UNIT}")
    guest.wait_for("journalctl -q SSPP_EVENT=reload_refused | grep -q .")
    bench.uart.poll()
    assert guest.show(UNIT, "MainPID") == process
    assert bench.events("session_opened") == sessions


def test_an_upgrade_restarts_only_lines_that_will_come_back(bench, guest):
    process, keys = guest.show(UNIT, "MainPID"), bench.keys()
    with bench.broken_config():
        assert "uart still runs the old ssppd" in guest.must("dpkg -i sspp.deb")
    assert guest.show(UNIT, "MainPID") == process
    bench.uart.poll()

    guest.must("dpkg -i sspp.deb")
    assert guest.show(UNIT, "MainPID") not in (process, "0")
    assert guest.show("ssppd@usb", "ActiveState") in ("inactive", "failed")
    bench.wait_for_session()
    bench.uart.poll()
    assert bench.keys() == keys


def test_a_purge_stops_the_lines_and_keeps_the_keys(bench, guest):
    keys = bench.keys()
    guest.must("mkdir -p target/release && cp /usr/bin/ssppd /usr/bin/ssppctl target/release")
    guest.must("mount -o remount,rw / && apt-get purge -qqy sspp")
    assert guest.run("busybox pidof ssppd") == ""
    assert guest.run("find /etc/systemd/system -name 'ssppd*'") == ""
    assert bench.keys() == keys


def test_the_first_releases_unit_runs_todays_daemon(bench, guest):
    guest.must("install target/release/ssppd /usr/local/bin/")
    guest.must("cp first-release.service /etc/systemd/system/ssppd@.service")
    guest.must("systemctl daemon-reload && systemctl start ssppd@usb")
    process = guest.show("ssppd@usb", "MainPID")
    guest.wait_for(f"journalctl _PID={process} | grep -q 'session opened'")
    bench.usb.poll()
    guest.must("systemctl stop ssppd@usb")


def test_an_installation_from_source_runs_and_gives_way_to_the_package(bench, guest):
    def runs(program):
        bench.wait_for_session()
        bench.uart.poll()
        return guest.must(f"readlink /proc/{guest.show(UNIT, 'MainPID')}/exe") == program

    guest.must(from_the_manual("/usr/local/libexec"))
    guest.must(f"systemctl enable --now {UNIT}")
    assert runs("/usr/local/bin/ssppd")

    assert "ssppd@.service hides this package's" in guest.must("apt-get install -qqy ./sspp.deb")
    guest.must(from_the_manual("reenable"))
    assert runs("/usr/bin/ssppd")
    guest.must(f"test -e /etc/systemd/system/multi-user.target.wants/{UNIT}.service")


def test_real_time_priority_can_be_given_up(guest):
    guest.must(from_the_manual("priority.conf"))
    assert "SCHED_OTHER" in guest.must(f"chrt -p {guest.show(UNIT, 'MainPID')}")
