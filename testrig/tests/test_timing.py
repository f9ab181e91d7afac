"""`sspp-rig timing`. No test judges a measured time."""

from xml.etree import ElementTree

import numpy as np
from operating import read_csv, run_rig

from sspp_rig.timing import output
from sspp_rig.timing.trial import Trial


def test_every_frame_is_timed_through_daemons_and_relays(tmp_path):
    flags = "--frames", "200", "--condition", "quiet,flood", "--scheduling", "normal"
    result = run_rig("timing", *flags, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    rows = read_csv(tmp_path / "timing.csv")
    cells = [(row["condition"], row["through"], row["frames"]) for row in rows]
    assert cells == [(c, t, "200") for c in ("quiet", "flood") for t in ("ssppd", "relay")]
    assert [int(row["sessions_opened"]) > 0 for row in rows] == [True, False] * 2
    assert ElementTree.parse(tmp_path / "timing.svg").getroot().tag.endswith("svg")


def test_the_figures_and_the_missed_targets_follow_from_the_delays(capsys):
    daemon_us = np.array([20.0] + [80.0] * 1995 + [2000.0, 4167.0, 5000.0, 9000.0])
    trial = Trial("quiet", "fifo", daemon_us, np.full(2000, 50.0), [1996, 1999], 4)
    daemon, relay = output.rows_of(trial)
    figures = "min_us", "median_us", "p99_9_us", "max_us", "over_4167_us"
    assert [daemon[name] for name in figures] == [20, 80, 5000, 9000, 2]
    assert (daemon["over_and_behind_handshake"], relay["over_4167_us"]) == (1, 0)
    output.print_table([trial])
    missed = "1.60 times the relay's (MISSED), or 30 us more; 99.9 % are not under 1 ms (MISSED)"
    assert missed in capsys.readouterr().out
