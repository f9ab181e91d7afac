"""What status, the metrics and the log say of each address and of dropped frames."""

import tomllib

from operating import ctl, problem, status
from prometheus_client.parser import text_string_to_metric_families
from units import refusal, ssppctl

from sspp_rig import frames
from sspp_rig.errors import wait_until
from sspp_rig.link import make_pair


def read_of(address):
    return frames.modbus(bytes([address, 3, 0, 16, 0, 1]))


def test_an_address_that_no_site_has_is_named_with_its_remedy(new_link):
    line = new_link("modbus-rtu", "compact", sites=[1])
    unit = line.master_unit
    line.master_cable.inject("a", read_of(255))
    unit.wait_for_log("dropped a frame of address 255: it is for a SCADA address that no site")
    (drop,) = status(unit)["drops"]
    assert (drop["code"], drop["address"], drop["count"]) == ("unknown_address", 255, 1)
    screen = ctl(unit, "status")
    assert "problem: unknown address" in screen
    assert "(address 255)" in screen
    assert "scada_addresses" in screen.partition("dropped frames:\n  address 255, 1 in all")[2]


def test_one_dead_device_shows_behind_a_unit_that_has_two(new_link):
    link = new_link("modbus-rtu", "compact")
    unit = link.master_unit
    for _ in range(2):
        link.devices.exchange(read_of(1), frames.modbus(bytes([1, 3, 2, 0, 0])))
    for count in (1, 2):
        link.master_cable.inject("a", read_of(2))
        wait_until(lambda n=count: link.rtu_cable.carried("a").count(read_of(2)) == n, "a poll")
    wait_until(lambda: problem(unit) == "rtu_silent", "the diagnosis")
    rows = [line.split() for line in ctl(unit, "status").splitlines()[-2:]]
    assert rows[0][:2] + rows[0][-4:] == ["1", "field", "2", "2", "0", "ok"]
    assert rows[1] == ["2", "field", "never", "2", "0", "0", "RTU", "silent"]
    families = text_string_to_metric_families(ctl(unit, "status", "--prometheus"))
    by_address = {
        (sample.name, sample.labels["address"]): sample.value
        for family in families
        for sample in family.samples
        if sample.name in ("sspp_address_replies_total", "sspp_address_problem")
    }
    assert by_address == {
        ("sspp_address_replies_total", "1"): 2,
        ("sspp_address_replies_total", "2"): 0,
        ("sspp_address_problem", "2"): 1,
    }


def test_the_masters_timeout_goes_to_each_modbus_unit_and_is_refused_for_dnp3(tmp_path):
    make_pair(tmp_path / "modbus", "modbus-rtu", "compact", 9600, "--master-timeout-ms", 800)
    for role in ("master", "field"):
        config = tmp_path / "modbus" / role / "ssppd.toml"
        assert tomllib.loads(config.read_text())["modbus"] == {"master_timeout_ms": 800}
        ssppctl("check", "--config", config)
    flags = "--protocol=dnp3", "--baud=9600", "--master-timeout-ms=800"
    assert "is for Modbus" in refusal(tmp_path, "pair", *flags, "--out", tmp_path / "dnp3")
