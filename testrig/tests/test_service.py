"""The package on Debian under QEMU, with real systemd and a read-only root.

The guest is the field unit of two lines, whose master units run on this machine. One boot serves
every test, so they run in order: the last ones take the package away and bring it back.
"""

import json
import re
import shutil
from contextlib import ExitStack, contextmanager

import pytest
from backups import AgeKey
from debs import Deb
from guest import debian
from operating import PATIENT_SESSION, ROOT, ctl, edit

from sspp_rig.link import open_link

pytestmark = [pytest.mark.package, pytest.mark.timeout(1800)]

UNIT = "ssppd@uart"
CONFIG = "/etc/sspp/uart/ssppd.toml"
ADAPTERS = ("TO-THE-RTU", "TO-THE-LINE")
FSTAB = r"/dev/vda / ext4 ro 0 0\n/dev/vdb /var/lib/sspp ext4 defaults,nofail 0 2\n"


def from_the_manual(clue):
    """The `sudo` commands of the example in docs/packages.md that holds `clue`, as one line."""
    examples = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/packages.md").read_text(), re.DOTALL)
    (example,) = (example for example in examples if clue in example)
    commands = [line for line in example.replace("|\n", "|").splitlines() if "sudo" in line]
    return " && ".join(commands).replace("sudo ", "").replace("line1", "uart")


def guests_link(stack, folder, guest_ports):
    """Starts the master unit, and leaves the field unit's files in `folder`."""
    opened = open_link("dnp3", "compact", 19200, extra_config=PATIENT_SESSION, start=False)
    link, ports = stack.enter_context(opened), iter(guest_ports)
    field = shutil.copytree(link.field_unit.config.parent, folder) / "ssppd.toml"
    field.write_text(re.sub(r'/dev/[^"]*-PORT', lambda _: next(ports), field.read_text()))
    edit(field, "[[peer]]", '[[peer]]\nsite = "Control Room"')
    link.master_unit.start()
    return link


class Bench:
    def __init__(self, stack, folder):
        self._stack = stack
        files = folder / "files"
        shutil.copytree(ROOT / "systemd", files / "systemd")
        shutil.copy(Deb(folder / "deb").file, files / "sspp.deb")
        self.uart = guests_link(stack, files / "uart", ["/dev/ttyS1", "/dev/ttyS2"])
        by_id = [f"/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_{n}-if00-port0" for n in ADAPTERS]
        self.usb = guests_link(stack, files / "usb", by_id)
        self.key = AgeKey(files / "identity")
        self._initramfs = debian.prepare(folder, files)

    def boot(self):
        self.guest = debian.Debian(self._initramfs, self.uart.field_unit.ports)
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


def test_its_uarts_hand_over_each_byte_after_a_boot_and_a_reopening(bench, guest):
    levels = "cat /sys/class/tty/ttyS[012]/rx_trig_bytes"
    assert guest.must(levels).split() == ["8", "1", "1"]
    guest.must(f"systemctl stop {UNIT} && stty -F /dev/ttyS1 9600")
    assert guest.must(levels).split() == ["8", "1", "1"]
    guest.must(f"systemctl start {UNIT}")
    bench.wait_for_session()
    bench.uart.poll()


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
    ctl(bench.uart.master_unit, "rotate")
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
    guest.plug(ADAPTERS[0], bench.usb.field_unit.ports[0])
    # ssppd opens neither port until it has both, so only udev can be at work here.
    guest.wait_for("test -e /dev/serial/by-id")
    timer = "/sys/class/tty/ttyUSB0/device/latency_timer"
    guest.must(f"udevadm settle && echo 16 >{timer}")
    guest.must("udevadm trigger --settle --action=bind --subsystem-match=usb-serial")
    assert guest.must(f"cat {timer}") == "1"

    guest.plug(ADAPTERS[1], bench.usb.field_unit.ports[1])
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


def test_a_master_unit_backs_itself_up_to_a_disk_that_comes_and_goes(bench, guest):
    mount = "mount --bind /srv/stick /mnt/backup"
    state = "ssppctl status --line hub | grep 'backup: '"
    section = f'[backup]\\nrecipients = "{bench.key.public}"\\nfile = "/mnt/backup/hub.age"\\n'
    guest.must(f"systemctl stop {UNIT} && mount -o remount,rw / && install -d -o sspp /srv/stick")
    guest.must(f"mkdir /mnt/backup && {mount}")
    guest.must("ssppctl pair --protocol dnp3 --baud 9600 --out hub")
    guest.must(f"printf '{section}' >>hub/master/ssppd.toml")
    ports = "--plaintext-port /dev/ttyS1 --ciphertext-port /dev/ttyS2"
    guest.must(f"ssppctl install hub/master --line hub {ports} && systemctl start ssppd@hub")
    assert "current" in guest.must(state)

    # The service replaces its own config, and changes the speed of a UART that is open.
    guest.must("ssppctl set --line hub --this-unit-only plaintext.baud=2400 framing=8E1")
    guest.must("grep -q 'baud = 2400' /etc/sspp/hub/ssppd.toml")
    modes = guest.must("stty -a -F /dev/ttyS1")
    assert "speed 2400 baud" in modes
    assert "parenb" in modes.split()

    guest.must("umount /mnt/backup && systemctl reload ssppd@hub")
    assert "failing" in guest.must(state)
    guest.must(f"{mount} && ssppctl site replace --line hub --out spare")
    guest.must("ssppctl restore /srv/stick/hub.age --identity identity --out restored")
    guest.must("grep -q next_key restored/link.key && cmp restored/link.key /etc/sspp/hub/link.key")

    # Root writes this one, and the service must be able to replace it.
    guest.must("systemctl stop ssppd@hub && ssppctl site replace --now --line hub --out other")
    guest.must("systemctl start ssppd@hub")
    assert "current" in guest.must(state)
    assert guest.must("ls -A /srv/stick") == "hub.age"
    assert re.search(
        r"hub +master .* current .*\nuart .* down", guest.must("ssppctl status --all-lines")
    )


def test_settings_on_the_writable_partition_are_changed_with_the_root_read_only(bench):
    bench.guest.must(from_the_manual("etc.d"))
    for quiet_s in (77, 88):
        bench.guest.power_off()
        bench.boot().wait_for(f"systemctl -q is-active {UNIT}")
        bench.wait_for_session()
        assert bench.root_is_read_only()
        assert ("quiet_s = 77" in bench.guest.must(f"cat {CONFIG}")) == (quiet_s == 88)
        assert "2 of 2 units" in ctl(bench.uart.master_unit, "set", f"quiet_s={quiet_s}")
