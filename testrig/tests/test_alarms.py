"""A field unit's alarms at a real master unit. The simulator has every line and suite."""

from operating import PATIENT_SESSION, attempt, ctl, status

from sspp_rig.errors import wait_until


def alarms(link):
    return {
        (site["site"], alarm["code"]): alarm["count"]
        for site in status(link.master_unit)["sites"]
        for alarm in site["alarms"]
    }


def test_a_forged_frame_shows_at_the_master_unit_within_two_polls(new_link):
    link = new_link("modbus-rtu", "compact", 19200, sites=(1, 2), extra_config=PATIENT_SESSION)
    master = link.master_unit
    for address in (1, 2):
        link.poll(address=address)
    assert attempt(master, "status", "--check").returncode == 0

    link.line.inject("a", link.data_messages_to_rtu()[-1][:-10] + b"\x11" * 8 + b"\xfa\x8c")
    link.drops[2].unit.wait_for_log("bad MAC")
    for serial in (1, 2):
        link.poll(serial, address=2)

    assert alarms(link) == {("s2", "bad_mac"): 1}
    assert master.wait_for_log("ALARM: unit").endswith("forged, or altered by noise: site s2")
    assert "s2, 1 in all, last" in ctl(master, "status")
    check = attempt(master, "status", "--check")
    assert (check.returncode, "at s2: refused a message" in check.stdout) == (1, True)
    samples = [line for line in ctl(master, "status", "--prometheus").split("\n") if "mac" in line]
    assert [(line.split("{")[0], '"s2"' in line, line[-1]) for line in samples] == [
        ("sspp_site_alarm_warning", False, "0"),
        ("sspp_site_alarm_warning", True, "1"),
        ("sspp_site_alarms_total", False, "0"),
        ("sspp_site_alarms_total", True, "1"),
    ]


def test_a_restart_and_a_changed_config_show_and_are_no_fault(link):
    field = link.field_unit
    field.restart()
    field.wait_for_log("session opened")
    ctl(field, "reload")
    field.config.write_text(field.config.read_text() + "\n[alarms]\nkey_age_days = 30\n")
    ctl(field, "reload")
    link.master_unit.wait_for_log("took a changed config: site field")
    link.poll()
    assert alarms(link) == {("field", "restart"): 1, ("field", "config_changed"): 1}
    assert attempt(link.master_unit, "status", "--check").returncode == 0


def test_a_site_that_has_lost_its_plaintext_port_says_so(link):
    link.poll()
    link.rtu_cable.close()
    wait_until(lambda: alarms(link) == {("field", "plaintext_port_lost"): 1}, "the alarm")
    problem = status(link.master_unit)["problem"]
    assert (problem["code"], "field unit" in problem["text"]) == ("port_missing", True)
