"""`ssppctl status`, `ping` and `monitor` at real daemons. The simulator causes every diagnosis."""

import json
import random
import socket
import stat
import time
from pathlib import Path
from subprocess import PIPE

import pytest
from operating import attempt, command, ctl, edit, problem, status
from prometheus_client.parser import text_string_to_metric_families
from units import write_format_1

from sspp_rig import binaries, frames
from sspp_rig.errors import PATIENCE_S, wait_until
from sspp_rig.link import make_pair

REQUEST, RESPONSE = frames.small_exchange("dnp3", 0xBEEF)


@pytest.fixture
def link(link):
    link.devices.exchange(REQUEST, RESPONSE)
    return link


@pytest.fixture
def idle(new_link):
    """A pair whose units have not been started."""
    return new_link(start=False)


def started(unit, config=None):
    unit.config = config or unit.config
    unit.restart()
    return unit


def samples(text):
    families = text_string_to_metric_families(text)
    return {sample.name: sample for family in families for sample in family.samples}


def test_status_shows_a_working_link_as_text_json_and_metrics(new_link, tmp_path):
    link = new_link("dnp3", "compact")
    link.poll()
    unit = link.master_unit
    screen = ctl(unit, "status").splitlines()
    assert screen[0].startswith("master unit 1: dnp3, suite compact, up ")
    assert screen[1] == "  state: ok"
    row = screen[-1].split()
    assert row[:2] + row[-4:] == ["field", "2", "1", "1", "0", "ok"]

    report = status(unit)
    (site,) = report["sites"]
    assert report["problem"] is site["problem"] is None
    assert (site["suite"], site["frames_to"], site["frames_from"]) == ("compact", 1, 1)
    assert site["last_exchange_age_s"] <= site["key_age_s"] + 1 < 600

    out = tmp_path / "sspp.prom"
    assert ctl(unit, "status", "--prometheus", "--out", out) == ""
    metrics = samples(out.read_text())
    assert metrics["sspp_site_frames_from_total"].value == metrics["sspp_up"].value == 1
    assert metrics["sspp_site_session"].labels == {"line": "master", "site": "field", "unit": "2"}
    assert stat.S_IMODE(out.stat().st_mode) == 0o644

    unit.kill()
    assert attempt(unit, "status", "--prometheus", "--out", out).returncode == 1
    assert [(s.name, s.value) for s in samples(out.read_text()).values()] == [("sspp_up", 0)]


def test_status_shows_what_compact_delta_has_saved_and_check_says_when_it_gains_nothing(new_link):
    link = new_link("dnp3", "compact-delta", 1200, 115200)
    for _ in range(3):
        link.devices.exchange(REQUEST, RESPONSE)
    # Twice, 2 bytes stood for a request of 12, and 1 for a response of 11.
    assert [status(unit)["sites"][0]["bytes_saved"] for unit in link.units] == [40, 40]
    assert ", 40 bytes saved" in ctl(link.master_unit, "status")
    metrics = samples(ctl(link.master_unit, "status", "--prometheus"))
    assert metrics["sspp_site_bytes_saved_total"].value == 40
    assert "no faster" not in attempt(link.master_unit, "check").stderr
    slow = new_link("dnp3", "compact-delta", start=False)
    assert "polls no faster than compact" in attempt(slow.master_unit, "check").stderr


def test_the_master_unit_pings_and_asks_after_the_field_unit_and_no_other_way_round(link):
    assert ctl(link.master_unit, "ping", "--count", 2).count("field: answered in ") == 2
    far = json.loads(ctl(link.master_unit, "status", "FIELD", "--json"))
    assert far["counters"] == status(link.field_unit)["counters"]
    assert "site field, unit 2: ssppd " in ctl(link.master_unit, "status", "2")
    for request in (["ping"], ["rotate"], ["status", "master"]):
        assert "only the master unit" in attempt(link.field_unit, *request).stderr
    assert 'no site "nowhere"' in attempt(link.master_unit, "ping", "nowhere").stderr
    link.devices.exchange(REQUEST, RESPONSE)


def test_status_asks_the_far_unit_in_order_to_blame_the_rtu(link):
    link.devices.master.write(REQUEST * 2)
    wait_until(lambda: problem(link.master_unit) == "rtu_silent", "the diagnosis")
    assert "problem: RTU silent" in ctl(link.field_unit, "status")


def test_a_missing_port_is_named_whether_or_not_the_daemon_runs(idle):
    unit = started(idle.master_unit)
    assert problem(unit) == "master_silent"
    idle.master_cable.close()
    wait_until(lambda: problem(unit) == "port_missing", "the diagnosis")
    assert f"plaintext port: {idle.master_cable.b} (missing)" in ctl(unit, "status")
    assert "a port is missing" in attempt(unit, "ping").stdout
    unit.kill()
    result = attempt(unit, "status")
    assert result.returncode == 1
    assert "ssppd is not running: port missing" in result.stderr


def test_a_field_unit_tells_silence_noise_plaintext_and_a_wrong_key_apart(idle, config):
    unit = started(idle.field_unit)
    assert problem(unit) == "line_silent"
    idle.line.inject("a", bytes(random.Random(1).choices(range(0xF0), k=100)))
    wait_until(lambda: problem(unit) == "line_noise", "noise")
    idle.line.inject("a", REQUEST * 3)
    wait_until(lambda: problem(unit) == "peer_plaintext", "plaintext")
    unit.restart()
    started(idle.master_unit, config)
    wait_until(lambda: problem(unit) == "wrong_key", "the wrong key")


def test_an_overdue_key_alarms_and_traffic_goes_on(link):
    unit, made_s = link.master_unit, time.time() - 400.5 * 86400
    write_format_1(unit.config.with_name("link.key"), made_s)
    ctl(unit, "reload")
    assert "400 days old" in unit.wait_for_log("ALARM: a key is overdue")
    assert "400 days, overdue" in ctl(unit, "status")
    assert problem(unit) == "key_overdue"
    link.devices.exchange(REQUEST, RESPONSE)
    edit(unit.config, "[[peer]]", "[alarms]\nkey_age_days = 401\n[[peer]]")
    ctl(unit, "reload")
    assert problem(unit) is None


def test_a_long_list_fits_a_screen_and_a_sites_name_stays_text(idle, tmp_path):
    names = ["Rød {a=b} 'pump'", *(f"site {number}" for number in range(2, 201))]
    rows = [f"{name},{number}" for number, name in enumerate(names, 1)]
    (tmp_path / "sites.csv").write_text("\n".join(["site,scada_addresses", *rows]))
    flags = ["--protocol", "dnp3", "--baud", 115200, "--out", tmp_path]
    binaries.output_of("ssppctl", "provision", tmp_path / "sites.csv", *flags)
    config, odd = tmp_path / "master/ssppd.toml", 'say "no" \\ 2'
    edit(config, 'site = "site 2"', f"site = '{odd}'")
    for key in (tmp_path / "master/keys").iterdir():
        write_format_1(key, 0)
    unit = started(idle.master_unit, config)
    screen = ctl(unit, "status").splitlines()
    assert len(screen) <= 24
    assert screen[-1].startswith("200 sites, 200 with a problem")
    assert ctl(unit, "status", "--all").count("key overdue") == 200
    families = text_string_to_metric_families(ctl(unit, "status", "--prometheus"))
    (sessions,) = (family for family in families if family.name == "sspp_site_session")
    assert {sample.labels["site"] for sample in sessions.samples} == {names[0], odd, *names[2:]}


def test_the_socket_is_private_and_outlives_a_crash_but_not_a_stop(idle, config):
    path = config.with_name("ssppd.sock")
    unit = started(idle.master_unit, config)
    assert stat.filemode(path.stat().st_mode) == "srw-------"
    unit.restart()
    assert status(unit)["role"] == "master"
    assert unit.stop() == 0
    assert not path.exists()


def test_a_deep_folder_has_a_socket_and_one_that_cannot_is_only_a_warning(idle, tmp_path):
    deep = tmp_path / ("x" * 120)
    make_pair(deep, "dnp3", "1", 9600)
    unit = started(idle.master_unit, deep / "master/ssppd.toml")
    assert status(unit)["unit"] == 1
    (deep / "field/ssppd.sock").write_text("a file of the user's")
    unit = started(idle.master_unit, deep / "field/ssppd.toml")
    assert "ssppctl cannot reach this daemon" in unit.log()
    unit.stop()
    assert (deep / "field/ssppd.sock").read_text() == "a file of the user's"


def test_stuck_and_babbling_clients_hold_up_no_traffic(link, stack):
    unit = link.master_unit

    def client(request):
        stream = stack.enter_context(socket.socket(socket.AF_UNIX))
        stream.settimeout(PATIENCE_S)
        stream.connect(str(unit.config.with_name("ssppd.sock")))
        stream.sendall(request)
        return stream

    for request in (b"\x1b[2J\xff\n", b"[" * 5000, b'{"ping": {"unit": 70000}}\n'):
        assert b"does not know this request" in client(request).recv(4096)
    never_reads = client(b'{"monitor": {"plaintext": true}}\n')
    unit.wait_for_log("a monitor is showing plaintext")
    for _ in range(3):
        client(b'{"sta')
    # More than the socket and the daemon's queue will hold.
    for _ in range(8):
        link.devices.master.write(REQUEST * 100)
        assert link.devices.rtu.read(len(REQUEST) * 100) == REQUEST * 100
    assert status(unit)["counters"]["frames_from_device"] == 801

    lines = stack.enter_context(never_reads.makefile())

    def tells_of_a_gap():
        link.devices.master.write(REQUEST)
        return json.loads(lines.readline())["seen"]["missed"] > 0

    assert json.loads(lines.readline()) == "watching"
    assert any(tells_of_a_gap() for _ in range(800))
    assert "\x1b" not in unit.log()


@pytest.mark.parametrize("flags", [[], ["--plaintext"]])
def test_monitor_shows_frames_and_their_bytes_only_on_request(link, flags):
    arguments = command(link.field_unit, "monitor", "--count", 2, *flags)
    with binaries.running(arguments, stdout=PIPE, stderr=PIPE, text=True) as monitor:
        assert "watching" in monitor.stderr.readline()
        link.line.inject("a", b"\x1b[2J")
        link.field_unit.wait_for_log("ignored bytes")
        link.devices.exchange(REQUEST, RESPONSE)
        noise, request, response = monitor.communicate(timeout=PATIENCE_S)[0].splitlines()
    assert "ignored bytes on the line" in noise
    assert "master > RTU 10, 18 bytes" in request
    assert "master < RTU 10, 17 bytes" in response
    assert (REQUEST.hex(" ") in request) == ("be ef" in response) == bool(flags)
    assert ("showing plaintext" in link.field_unit.log()) == bool(flags)


def test_the_watchdog_is_fed_while_the_loop_turns_even_without_a_port(idle, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "n"))
        systemd.settimeout(PATIENCE_S)
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "n"))
        monkeypatch.setenv("WATCHDOG_USEC", "30000")
        unit = started(idle.master_unit)
        assert [systemd.recv(64) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]
        # Meanwhile nobody reads the feeds, as when systemd is busy.
        idle.devices.master.write(REQUEST)
        wait_until(lambda: idle.line.carried("a").count(b"\xfa\xa1\x21") >= 2, "a second OPN")
        idle.master_cable.close()
        unit.wait_for_log("lost the plaintext port")
        queue_len = int(Path("/proc/sys/net/unix/max_dgram_qlen").read_text())
        assert {systemd.recv(64) for _ in range(queue_len + 10)} == {b"WATCHDOG=1"}
