"""With no care taken, a sweep neither misleads nor does harm."""

import errno

import pytest

from sspp_rig import frames
from sspp_rig.errors import RigError
from sspp_rig.files import write_csv
from sspp_rig.sweep import traffic
from sspp_rig.sweep.recording import read_recording

LINE = "protocol = 'dnp3'\nbaud = 9600\n"
SHORT = ("--suite", "none", "--duration", 10)
ONE_CELL = ("--device", "fd2", "--baud", 9600, "--period", 1, *SHORT)
READ = frames.small_exchange("dnp3")[0]
OPERATE = traffic.dnp3_select_and_operate(10)[1][0].request


def recording(folder, *requests):
    (folder / "capture.txt").write_text("".join(f"M {frame.hex()}\n" for frame in requests))
    return folder / "capture.txt"


@pytest.mark.parametrize(
    ("flags", "table"),
    [
        (("--test", "polling", "--period", "round-robin"), "results"),
        (("--test", "polling", "--period", 0.2), "results"),
        (("--test", "multi-drop"), "multi-drop"),
    ],
)
def test_a_scenarios_pause_holds_at_any_period(sweep, flags, table):
    line = sweep.scenario(LINE + "pause_ms = 500\nperiod_s = 5\ntopology = 'multi-drop'")
    row, *_ = sweep("--scenario", line, *flags, *SHORT, table=table)
    assert row["pcph"] == pytest.approx(3600 / (35 / 960 + 0.02 + 0.5), rel=0.01)


@pytest.mark.parametrize(
    ("frame", "is_command"),
    [
        (READ, False),
        (frames.dnp3(0xC9, 10, 1, b""), False),
        (frames.dnp3(0xC4, 10, 1, b"\xc0\xc0\x00"), False),
        (OPERATE, True),
        (frames.dnp3(0xC4, 10, 1, b"\xc0\xc0\x0d"), True),
        (frames.dnp3(0xC4, 10, 1, b"\x40\xc0"), True),
        (frames.small_exchange("modbus-rtu")[0], False),
        (traffic.modbus_coil_writes("modbus-rtu", 17)[0].request, True),
    ],
)
def test_a_recorded_request_is_a_command_unless_it_only_reads(tmp_path, frame, is_command):
    path = recording(tmp_path, frame)
    assert read_recording(path).first_command == (f"{path}:1" if is_command else None)


def test_recorded_commands_go_to_ports_only_when_asked_for(sweep, cable, tmp_path):
    flags = ("--frames", recording(tmp_path, READ, OPERATE), "--baud", 115200, "--duration", 0.1)
    ports = ("--master-port", cable.a, "--rtu-port", cable.b)
    result = sweep.attempt(*flags, *ports)
    assert result.returncode == 2
    assert "capture.txt:2: this request is not a read" in result.stderr
    assert not cable.carried("a")

    sweep(*flags, *ports, "--replay-commands")
    assert OPERATE in cable.carried("a")


def test_a_timeout_is_never_called_enough_for_hardware(sweep, cable):
    ports = ("--master-port", cable.a, "--rtu-port", cable.b)
    line = sweep.scenario(LINE + "timeout_ms = 60000")
    sweep("--scenario", line, *ports, "--baud", 115200, "--duration", 0.1)
    assert "Master timeout to set: at least" in sweep.result.stdout
    assert "is enough" not in sweep.report()
    assert [row["uart"] for row in sweep.rows()] == [None, None]


def test_an_earlier_sweeps_tables_are_kept_but_not_passed_off_as_this_ones(sweep):
    earlier = sweep(*ONE_CELL, "--test", "control", table="control")
    sweep(*ONE_CELL, "--test", "polling")
    assert sweep.rows("control") == earlier
    assert "Left from an earlier sweep: control.csv\n" in sweep.result.stdout
    assert "with its spread, in results.csv." in sweep.report()


def test_a_write_that_fails_leaves_the_earlier_file_whole(tmp_path):
    def rows():
        yield [2]
        raise OSError(errno.ENOSPC, "no space")

    path = tmp_path / "results.csv"
    write_csv(path, ["pcph"], [[1]])
    with pytest.raises(RigError, match=r"results\.csv: no space"):
        write_csv(path, ["pcph"], rows())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["pcph\n1\n"]
