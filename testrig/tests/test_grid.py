"""`sspp-rig grid`: the feeder against its published solution, the attacks, and both clocks."""

import re
import subprocess
import sys
import threading
import time

import pytest
from operating import clean_run, read_csv, run_rig

from sspp_rig.errors import wait_until
from sspp_rig.grid import feeder, forgery, registers
from sspp_rig.grid.bench import Line
from sspp_rig.grid.case import DEFAULT_CASE, read_case
from sspp_rig.grid.trial import run_trial
from sspp_rig.grid.virtual import virtual_bench
from sspp_rig.sweep.flags import ALL_SUITES

# The IEEE PES Distribution System Analysis Subcommittee's solution, in pu, by phase.
PUBLISHED = {
    "632": {1: 1.0210, 2: 1.0420, 3: 1.0174},
    "633": {1: 1.0180, 2: 1.0401, 3: 1.0148},
    "634": {1: 0.9940, 2: 1.0218, 3: 0.9960},
    "645": {2: 1.0329, 3: 1.0155},
    "646": {2: 1.0311, 3: 1.0134},
    "671": {1: 0.9900, 2: 1.0529, 3: 0.9778},
    "680": {1: 0.9900, 2: 1.0529, 3: 0.9778},
    "684": {1: 0.9881, 3: 0.9758},
    "611": {3: 0.9738},
    "652": {1: 0.9825},
    "692": {1: 0.9900, 2: 1.0529, 3: 0.9777},
    "675": {1: 0.9835, 2: 1.0553, 3: 0.9758},
}
MODEL = """\
Clear
New Circuit.farm bus1=source basekv=11
New Line.spur bus1=source bus2=farm r1=4 x1=3 r0=8 x0=9
New Load.dairy bus1=farm kv=11 kw=900 pf=0.95 vminpu=0.1 vlowpu=0.05
New Storage.shed bus1=farm kv=11 kwrated=800 kwhrated=1000
Set VoltageBases=[11]
CalcVoltageBases
"""
CASE = """\
format = 1
model = "farm.dss"
duration_s = 14
[storage]
rtu = 7
element = "Storage.shed"
[[point]]
rtu = 5
element = "Load.dairy"
reference = 900
gain = 1
[[profile]]
element = "Load.dairy"
kw = [[0, 700], [14, 1300]]
noise_kw = 10
[attack]
start_s = 4
end_s = 11
delay_s = 4
"""


@pytest.fixture
def farm(tmp_path):
    """Writes a user's own short case, with one piece of either file replaced."""

    def farm(old="", new=""):
        assert old in MODEL + CASE
        (folder := tmp_path / "my feeder").mkdir(exist_ok=True)
        (folder / "farm.dss").write_text(MODEL.replace(old, new), "cp1252")
        (folder / "farm.toml").write_text(CASE.replace(old, new))
        return folder / "farm.toml"

    return farm


def grid(out, *flags):
    result = run_rig("grid", "--out", out, *flags)
    assert result.returncode == 0, result.stderr
    return {(row["suite"], row["attack"]): row for row in read_csv(out / "grid.csv")}


def trial_of(path, suite, attack, seed=1, baud=2400):
    case = read_case(path)
    line = Line(suite, baud, "16550a", case.settings.rtus, len(case.settings.point), seed)
    return run_trial(case, attack, line, virtual_bench, threading.Event())


def test_the_base_case_has_the_published_voltages():
    circuit = feeder.solved(DEFAULT_CASE.with_name("ieee13.dss")).ActiveCircuit
    ours = dict(zip(circuit.AllNodeNames, circuit.AllBusVmagPu, strict=True))
    theirs = {f"{bus}.{n}": pu for bus, phases in PUBLISHED.items() for n, pu in phases.items()}
    assert {node: ours[node] for node in theirs} == pytest.approx(theirs, abs=0.0003)


def test_forging_pulls_down_a_bare_cable_and_not_a_protected_one(tmp_path):
    rows = grid(tmp_path, "--attack", "none,forge", "--suite", "none,compact")
    lowest = {cell: float(row["min_voltage_pu"]) for cell, row in rows.items()}
    bare, protected = (lowest[s, "none"] - lowest[s, "forge"] for s in ("none", "compact"))
    assert len(rows) == 4
    assert bare >= 0.01
    assert protected <= bare / 5
    assert [cell for cell, row in rows.items() if float(row["out_of_band_s"])] == [
        ("none", "forge")
    ]
    assert int(rows["none", "forge"]["attacker_commands_accepted"]) > 20
    assert int(rows["compact", "forge"]["attacker_commands_sent"]) > 20
    assert rows["compact", "forge"]["attacker_commands_accepted"] == "0"
    assert rows["compact", "none"]["lost_polls"] == rows["none", "none"]["lost_polls"] == "0"

    errors_kw = [float(row["control_error_kw"]) for row in read_csv(tmp_path / "speeds.csv")]
    for by_speed in (errors_kw[:5], errors_kw[5:]):
        assert by_speed == sorted(by_speed, reverse=True)
    page = (tmp_path / "report.html").read_text()
    headline = re.search(r'class="headline">(.*?)</p>', page)[1]
    assert len(headline.split(". ")) == 2
    assert f"falls by {bare:.3f} pu" in headline
    assert page.count("<svg") == 3
    assert "3.33 %" in page


@pytest.mark.parametrize("attack", ["forge", "replay", "delay"])
@pytest.mark.parametrize(
    "suite",
    [
        pytest.param(suite, marks=() if suite in ("none", "compact") else pytest.mark.long)
        for suite in ALL_SUITES
        if suite != "3-unkeyed"
    ],
)
def test_only_a_bare_cable_obeys_the_attacker(farm, suite, attack):
    trial = trial_of(farm(), suite, attack)
    assert trial.attacker_commands_sent > 0
    expected = trial.attacker_commands_sent if suite == "none" else 0
    assert trial.attacker_commands_accepted == expected


@pytest.mark.parametrize("baud", [300, 1200, 2400, 115200])
def test_a_bare_cable_can_be_forged_at_any_speed_and_to_the_end(farm, baud):
    trial = trial_of(farm("end_s = 11", "end_s = 99"), "none", "forge", baud=baud)
    assert trial.attacker_commands_accepted == trial.attacker_commands_sent > 1
    assert trial.lost_polls == 0


@pytest.mark.parametrize("suite", ["1", "compact"])
def test_the_attackers_copies_are_good_enough_to_pass_while_fresh(farm, suite):
    trial = trial_of(farm("delay_s = 4", "delay_s = 0.5"), suite, "delay", baud=9600)
    assert trial.attacker_commands_accepted == trial.attacker_commands_sent > 1


def test_the_forgery_is_good_enough_for_a_suite_with_no_key(farm):
    trial = trial_of(farm(), "3-unkeyed", "forge")
    assert trial.attacker_commands_accepted > 0
    assert trial.trace("storage_kw").min() < -600


@pytest.mark.long
@pytest.mark.parametrize("suite", [s for s in ALL_SUITES if s not in ("none", "3-unkeyed")])
def test_it_is_the_mac_that_stops_the_forgery(new_link, suite):
    link = new_link("modbus-rtu", suite, 9600, sites=[1])
    genuine, wanted = (registers.write_request(1, registers.Command(kw, 0)) for kw in (300, -900))
    link.devices.exchange(genuine, registers.write_response(1))
    message = wait_until(lambda: forgery.message_in(link.line.carried("a")), "the command")
    link.line.inject("a", forgery.forged(message, wanted))
    link.field_unit.wait_for_log("bad MAC")


@pytest.mark.parametrize("suite", ["none", "compact"])
def test_a_jam_stops_control_until_it_ends(farm, suite):
    obeyed_s = trial_of(farm(), suite, "jam").obeyed_s
    assert max(at_s for at_s in obeyed_s if at_s < 11) == pytest.approx(3.7, abs=0.5)
    assert min(at_s for at_s in obeyed_s if at_s > 11) < 13


def test_a_slow_solver_changes_nothing_but_a_seed_does(farm, monkeypatch):
    def outcome(seed):
        trial = trial_of(farm(), "compact", "forge", seed)
        return trial.trace("min_voltage_pu").tolist(), trial.obeyed_s, trial.polls

    usual, other = outcome(1), outcome(2)
    solve, timeout_s = feeder.Feeder.solve, Line("", 2400, "", [], 1, 1).timeout_s

    def slow(self, time_s, *powers_kw):
        # Once for so long that a line which went on would lose a poll.
        time.sleep(1.2 * timeout_s if round(time_s, 1) == 6 else 0.002)
        return solve(self, time_s, *powers_kw)

    monkeypatch.setattr(feeder.Feeder, "solve", slow)
    assert outcome(1) == usual != other


def test_a_users_own_model(farm, tmp_path):
    (earlier := tmp_path / "voltage-jam.svg").touch()
    rows = grid(tmp_path, "--case", farm(), "--attack", "forge", "--suite", "none")
    assert list(rows) == [("none", "forge")]
    assert float(rows["none", "forge"]["voltage_drop_pu"]) > 0.02
    assert "Hannon" not in (tmp_path / "report.html").read_text()
    assert not earlier.exists()


def test_the_answer_claims_no_more_than_was_shown(farm, tmp_path):
    flags = ("--attack", "forge,delay", "--suite", "3-unkeyed")
    grid(tmp_path, "--case", farm("delay_s = 4", "delay_s = 40"), *flags)
    headline = re.search(r'class="headline">(.*?)</p>', (tmp_path / "report.html").read_text())[1]
    assert "protected" not in headline
    assert re.search("under the delay attack the voltage falls .* no chance to send", headline)


@pytest.mark.parametrize("setting", ["%reserve=60", "dispmode=follow", "kva=400", "%kwrated=50"])
def test_a_users_storage_gives_the_power_that_is_reported(farm, setting):
    case = read_case(farm("kwhrated=1000", f"kwhrated=1000 {setting}"))
    case.settings.point[0].element = "Storage.shed"
    model = feeder.Feeder(case)
    for power_kw in (model.rating_kw, -model.rating_kw):
        assert model.solve(0, [900], power_kw).values == pytest.approx([-power_kw], rel=0.01)
    assert model.rating_kw >= 400


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"Storage.shed"', '"Storage.shad"', "toml:6: storage.element: farm.dss has no element"),
        ('"Storage.shed"', '"Load.dairy"', "load.dairy is not a storage element"),
        ("kwhrated=1000", "enabled=no", "storage.shed is disabled"),
        ('element = "Load.dairy"\nref', 'bus = "barn"\nref', "has no live bus 'barn'"),
        ('element = "Load.dairy"\nref', "ref", "give either an element or a bus"),
        ("gain", "gian", "toml:11: point.gian: is not a setting here"),
        ("[14, 1300]", "[0, 1300]", "the times in kw must rise"),
        ("start_s = 4", "start_s = 12", "must be before end_s"),
        ('"farm.dss"', '"barn.dss"', "barn.dss: there is no such file"),
        ("New Line", "Knew Line", "farm.dss: OpenDSS: "),
        ("Line.spur", "Line.süd", "farm.dss: save it as UTF-8"),
        ("New Line", "Neü Line", "Unknown Command"),
        ("duration_s = 14", "band_pu = [95, 105]", "toml:3: band_pu: "),
        ("[attack]", '[[profile]]\nelement="load.dairy"\nkw=[[0,1]]\n[attack]', "profile already"),
        ("CalcVoltageBases", "", "has no fitting voltage base"),
        ("kw=900", "kw=9000", "does not converge as it is written"),
        ("[14, 1300]", "[14, 20000]", "does not converge at "),
    ],
)
def test_a_bad_case_is_explained(farm, tmp_path, old, new, words):
    result = run_rig("grid", "--case", farm(old, new), "--out", tmp_path / "out")
    assert result.returncode == 1
    assert words in result.stderr
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--dilation 2", "needs --clock real"),
        ("--clock real --dilation 9", "at 2400 baud the most is 8"),
        ("--attack flood", "is not one of none, forge"),
    ],
)
def test_bad_flags_are_explained(tmp_path, flags, words):
    result = run_rig("grid", "--out", tmp_path, *flags.split())
    assert result.returncode == 2
    assert words in result.stderr


@pytest.mark.long
def test_without_opendss_it_says_what_to_install(tmp_path):
    script = "import sys; sys.modules['dss'] = None; import sspp_rig.__main__"
    command = [sys.executable, "-c", script, "grid", "--out", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("sspp-rig: grid needs OpenDSS")


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("dilation", [1, 2])
def test_real_daemons_agree_with_the_virtual_clock(farm, tmp_path, dilation):
    def attempt():
        flags = ("--clock", "real", "--dilation", dilation, "--suite", "none,compact")
        rows = grid(tmp_path, "--case", farm(), *flags)
        for attack in ("forge", "replay", "delay"):
            assert rows["compact", attack]["attacker_commands_accepted"] == "0"
        is_close = all(abs(float(row["min_less_virtual_pu"])) < 0.005 for row in rows.values())
        return is_close and rows

    rows = clean_run(attempt, "a run on the real clock")
    assert int(rows["none", "forge"]["attacker_commands_accepted"]) > 0
    assert "The two clocks" in (tmp_path / "report.html").read_text()
