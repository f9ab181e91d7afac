"""Scenarios and frame files: what they mean, and what is said when they are wrong."""

import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from operating import ROOT

from sspp_rig import frames
from sspp_rig.errors import InputError
from sspp_rig.link import DELTA, SUITES
from sspp_rig.sweep import traffic
from sspp_rig.sweep.case import Case
from sspp_rig.sweep.recording import read_recording
from sspp_rig.sweep.scenario import read_scenario
from sspp_rig.sweep.virtual import VirtualClock

EXAMPLE = ROOT / "configs/scenarios/modbus-radio.toml"
SHARED_TRAFFIC = sorted((ROOT.parent / "shared/traffic").glob("*.txt"))
SCENARIO = """\
format = 1
name = "Feeder"
protocol = "dnp3"
baud = 1200
framing = "8E1"
key_up_ms = 50
timeout_ms = 1500

[[poll]]
request_bytes = 18
response_bytes = 17

[[poll]]
name = "analogs"
request_bytes = 24
response_bytes = 400
turnaround_ms = 100
"""
POLLING = ("--test", "polling")
REQUEST, RESPONSE = (frame.hex() for frame in frames.small_exchange("dnp3"))
CONTINUATION = frames.dnp3(0x44, 1, 10, b"\x81data").hex()
READ, REPLY = (frame.hex() for frame in frames.small_exchange("modbus-rtu"))


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="line.toml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return saved


def test_a_scenario_is_the_line_that_it_describes(sweep, saved):
    text = SCENARIO.replace("timeout_ms = 1500", "")
    (row,) = sweep("--scenario", saved(text), "--suite", "none", *POLLING)
    cycle_s = (18 + 17 + 24 + 400) * 11 / 1200 + 0.02 + 0.1 + 4 * 0.05 + 2 * 0.1
    assert (row["device"], row["scheme"], row["baud"]) == ("Feeder", "round-robin", 1200)
    assert row["pcph"] == pytest.approx(2 * 3600 / cycle_s)


@pytest.mark.parametrize("protocol", ["dnp3", "modbus-rtu"])
def test_every_size_makes_valid_frames_of_that_size(protocol):
    requests, responses = traffic.SIZE_RANGES[protocol]
    is_valid = frames.is_dnp3 if protocol == "dnp3" else frames.is_modbus
    # DNP3 has no frames of some sizes.
    slack = 13 if protocol == "dnp3" else 0
    for size in [*requests[:40], *requests[-3:], *responses[270:320], responses[-1]]:
        request_size = min(size, requests[-1])
        exchange = traffic.sized(protocol, 5, request_size, size)[0]
        assert all(map(is_valid, (exchange.request, *exchange.response)))
        assert 0 <= len(exchange.request) - request_size <= min(slack, 2)
        assert 0 <= sum(map(len, exchange.response)) - size <= slack


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SCENARIO.replace("\n", "\r\n"),
        SCENARIO.replace("\n", "\r"),
        SCENARIO.replace(" = ", "\u00a0=\u00a0"),
        SCENARIO.replace('"dnp3"', '"DNP3"').replace("8E1", "8e1").replace("1200", '"1200"'),
        SCENARIO.replace("1200", "[1200.0]").rstrip(),
    ],
)
def test_a_scenario_as_people_save_it_means_the_same(saved, text):
    assert read_scenario(saved(text)) == read_scenario(saved(SCENARIO))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("baud = 1200", "baud = 12", ":4: baud: 12 should be greater than or equal to 300"),
        ("baud = 1200", "baud = [\n1200,\ntrue]", ":4: baud: True should be"),
        ("baud = 1200", "baud = ", "line 4"),
        ("baud = 1200\n", "", ":1: baud: is missing"),
        ("format = 1", "format = 2\nnew = 1", ":1: format: this release reads format 1"),
        ('"dnp3"', '"df1"', ":3: protocol: 'df1' should be 'dnp3', "),
        ("8E1", "7E1", ":5: framing: '7E1' should be '8N1', "),
        ("key_up_ms = 50", "uart = 8250", ":6: uart: '8250' should be one of 16550a, "),
        ("key_up_ms = 50", "key_up_ms = nan", ":6: key_up_ms: nan should be"),
        ("key_up_ms = 50", "key_up_ms = true", ":6: key_up_ms: 'True' should be a valid number"),
        (
            "key_up_ms = 50",
            "duplex = 'simplex'",
            ":6: duplex: 'simplex' should be 'full' or 'half'",
        ),
        ("key_up_ms = 50", "changing_percent = 101", ":6: changing_percent: 101 should be less"),
        ("timeout_ms", "timeout", ":7: timeout: is not a setting here; did you mean timeout_ms?"),
        (
            "response_bytes = 400",
            "response_bytes = 9",
            ":16: poll.response_bytes: 9 should be from 15",
        ),
        ("request_bytes = 24\n", "", ":13: poll.request_bytes: is missing"),
        ("turnaround_ms = 100", "turnaround_sd_ms = 90", ":17: poll.turnaround_sd_ms: must not"),
        ('"Feeder"', '"a\\u001b[2J"', ":2: name: has the control character U+001B"),
        ('"Feeder"', '"a\\u202eb"', ":2: name: has the control character U+202E"),
        ('"analogs"', '"a\u2067b"', ":14: poll.name: has the control character U+2067"),
        ('"Feeder"', f'"{"x" * 81}"', "should have at most 80 characters"),
        ('name = "analogs', 'nmae = "analogs', ":14: poll.nmae: is not a setting here; did you"),
        (SCENARIO[SCENARIO.index("[[") :], "[poll]", ":9: poll: write each one under [[poll]]"),
        ("request_bytes", "every_s = 5\nrequest_bytes", ":9: poll: at least one must be without"),
        ("[[poll]]\n", "[[poll]]\n" * 200, ":9: poll: there are 400, and the limit is 256"),
        ("format", "#" * 70_000 + "\nformat", "is over the limit of 64 KiB"),
    ],
)
def test_a_wrong_scenario_is_named_with_its_line(saved, old, new, complaint):
    with pytest.raises(InputError) as error:
        read_scenario(saved(SCENARIO.replace(old, new)))
    assert "line.toml" in str(error.value)
    assert complaint in str(error.value)


def test_the_uart_is_the_flags_or_the_scenarios_or_a_16550a(sweep):
    def measured(setting, *flags):
        line = sweep.scenario(f"protocol = 'dnp3'\nbaud = 1200\n{setting}")
        flags = ("--scenario", line, "--suite", 1, "--test", "window", *flags)
        (row,) = sweep(*flags, table="window")
        return row["uart"], row["window_s"]

    found = dict([measured("uart = 'pl011'", "--uart", "ideal"), measured("")])
    assert "modelled as a 16550A UART" in sweep.report()
    found.update([measured("uart = 'PL011'")])
    assert found["ideal"] < found["16550a"] < found["pl011"]


def test_a_name_may_be_in_any_script(saved):
    name = "変電所\u3000\U0001f477\u200d\u2640\ufe0f"
    assert read_scenario(saved(SCENARIO.replace("Feeder", name))).name == name


def test_a_scenarios_names_stay_text(sweep, saved):
    name = "=cmd|' /C calc'!A0,<script>alert(1)</script> $x^$ ../../{{7*7}}"
    text = SCENARIO.replace("Feeder", name).replace("analogs", "@<img src=x>")
    flags = ("--suite", "none", "--duration", 20, "--samples")
    (row,) = sweep("--scenario", saved(text), *flags)
    assert row["device"] == sweep.rows("failover")[0]["device"] == f"'{name}"
    assert (sweep.out / row["samples"]).parent == sweep.out / "samples"
    assert "\n'@<img src=x>," in (sweep.out / row["samples"]).read_text()
    page = sweep.report()
    assert "&lt;script&gt;alert(1)&lt;/script&gt; $x^$ ../../{{7*7}}" in page
    assert "<script" not in page
    assert "<img" not in page


def test_recorded_frames_become_exchanges(sweep, saved):
    spaced = bytes.fromhex(REQUEST).hex(" ").upper()
    text = f"\ufeff# a comment\r\nO {RESPONSE}\r\n\r\nm\t{spaced} # confirm\r\nM {REQUEST}\r\n"
    path = saved(text + f"O {RESPONSE}\nO {CONTINUATION}\nO {RESPONSE}", "capture.txt")
    exchanges = [poll.variants[0] for poll in read_recording(path).polls]
    assert [(bool(e.request), len(e.response)) for e in exchanges] == [
        (0, 1),
        (1, 0),
        (1, 2),
        (0, 1),
    ]
    flags = ("--baud", 9600, "--suite", "none,2", "--duration", 0.1, *POLLING)
    bare, protected = sweep("--frames", path, *flags)
    assert (bare["device"], bare["polls"], bare["line_bytes"]) == ("capture", 4, 4 * 17 + 2 * 18)
    assert (protected["polls"], protected["lost_polls"]) == (4, 0)
    # Only one of the four has both a request and a response.
    assert (bare["min_s"], bare["mean_s"]) == pytest.approx([18 / 960 + 0.02] * 2, abs=1e-6)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (f"M {REQUEST}\nX {RESPONSE}", ":2: must begin with M"),
        (f"M {REQUEST}\n\nO {RESPONSE}0", ":3: the frame is not pairs of hexadecimal digits"),
        (f"M {REQUEST}\nO {RESPONSE[:-2]}00", ":2: is not one dnp3 frame"),
        (f"M {READ}\nO {RESPONSE}", ":2: is not one modbus-rtu frame"),
        ("M", ":1: is not one DNP3 or Modbus RTU frame"),
        (f"O {REPLY}", ":1: a Modbus response needs a request before it"),
        ("# nothing", "holds no frames"),
        (b"# \n# caf\xe9", ":2: is not UTF-8"),
    ],
)
def test_a_wrong_frame_file_is_named_with_its_line(saved, content, complaint):
    with pytest.raises(InputError, match=f"capture.txt.*{complaint}"):
        read_recording(saved(content, "capture.txt"))


@pytest.mark.skipif(not SHARED_TRAFFIC, reason="there is no ../shared/traffic")
@pytest.mark.parametrize("suite", [*SUITES, DELTA])
def test_every_captured_frame_crosses_a_pair(suite):
    for path in SHARED_TRAFFIC:
        device = read_recording(path)
        plan = Case(device, 9600, suite, seed=1).plan(device.polls, device.schedules[0], None)
        outcome = VirtualClock(threading.Event()).run(replace(plan, min_cycles=1))
        assert (path.name, outcome.exchange.size, outcome.lost) == (path.name, len(device.polls), 0)


@pytest.mark.parametrize(
    ("flags", "status", "complaint"),
    [
        ("--scenario absent.toml", 1, "absent.toml: No such file"),
        ("--frames /", 1, "/: Is a directory"),
        (f"--scenario {EXAMPLE} {EXAMPLE}", 1, "two devices are called 'Pump stations'"),
        ("--master-port a", 2, "go together"),
        ("--master-port absent --rtu-port b --baud 1200", 1, "absent: cannot be used as a serial"),
        (f"--master-port {EXAMPLE} --rtu-port b --baud 1200", 1, "cannot be used as a serial"),
        ("--master-port a --rtu-port a --baud 1200", 2, "cannot be both"),
        ("--master-port a --rtu-port b", 2, "one speed"),
        ("--master-port a --rtu-port b --test noise", 2, "needs the rig's own line"),
        ("--device libmodbus --clock virtual", 2, "need --clock real"),
        ("--master-port a --rtu-port b --suite 1", 2, "does not go with ports"),
        ("--master-port a --rtu-port b --baud 1200 --clock virtual", 2, "need --clock real"),
        ("--device libmodbus --test window", 2, "--test window needs"),
        ("--baud 115200 --period 0.01 --duration 86400", 2, "limit of 1,500,000 polls"),
        ("--master-port a --rtu-port b --test multi-drop", 2, "needs the rig's own line"),
        (f"--scenario {EXAMPLE} --test multi-drop", 2, "or a multi-drop scenario"),
        ("--drops 5 --test polling", 2, "--drops needs --test multi-drop"),
        ("--changing-percent 101", 2, "'101' is not a number from 0 to 100"),
        ("--device libmodbus --changing-percent 5", 2, "needs a study device or a scenario"),
        ("--drops 101", 2, "'101' is not a whole number from 1 to 100"),
        ("--uart 8250", 2, "'8250' is not one of 16550a, "),
        ("--master-port a --rtu-port b --uart pl011", 2, "--uart does not go with ports"),
        ("--device fd4", 2, "'fd4' is not one of fd1"),
        ("--suite 1,,2", 2, "'' is not one of none"),
        ("--baud 1200,fast", 2, "'fast' is not a whole number from 300 to 115200"),
        ("--duration nan", 2, "'nan' is not a number"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(sweep, flags, status, complaint):
    result = sweep.attempt(*flags.split())
    assert (result.returncode, sweep.out.exists()) == (status, False)
    assert complaint in result.stderr


def test_the_longest_duration_is_stated_and_an_hour_always_fits(sweep, saved):
    text = "format = 1\nprotocol = 'dnp3'\nbaud = 115200\npause_ms = 0\nturnaround_ms = 0\n"
    path = saved(text + "[[poll]]\nrequest_bytes = 15\nresponse_bytes = 15")
    result = sweep.attempt("--scenario", path, "--duration", 86_400)
    assert result.returncode == 2
    assert f"use --duration {1_500_000 * 30 // 11_520} or less" in result.stderr


def test_output_that_cannot_be_written_is_named(sweep):
    flags = ("--device", "fd2", "--suite", "none", "--baud", 1200, "--period", 1, *POLLING)
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(sweep.command(*flags), stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr.endswith(b"No space left on device\n")
    assert b"Traceback" not in result.stderr
    assert b"Exception" not in result.stderr
    assert len(sweep.rows()) == 1

    samples = sweep.out / "samples/1-fd2_1200_suite-none_1.0s.csv"
    samples.mkdir(parents=True)
    result = sweep.attempt(*flags, "--samples")
    assert result.returncode == 1
    assert result.stderr.endswith(f"sspp-rig: cannot write {samples}: Is a directory\n")


def test_polls_of_one_shape_never_repeat_each_others_frames(saved):
    poll = "[[poll]]\nrequest_bytes = 18\nresponse_bytes = 17\n"
    device = read_scenario(saved(SCENARIO.partition("[[")[0] + 3 * poll + "every_s = 5"))
    plan = Case(device, 1200, "1", 1).plan(device.polls, device.schedules[0], None)
    in_a_row = [index for cycle in plan.cycles[:8] for index in cycle] + plan.extras[0].exchanges
    assert len({plan.exchanges[index].response for index in in_a_row}) == 17


def test_an_unusable_output_folder_is_refused_first(sweep):
    sweep.out.write_text("mine")
    assert "cannot be the output folder" in sweep.attempt().stderr
    assert sweep.out.read_text() == "mine"
