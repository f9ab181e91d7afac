"""`sspp-rig bench`. Its parts take minutes, so these run one, and the frame around them."""

import pytest
from operating import run_rig

from sspp_rig.bench import uarts
from sspp_rig.bench.row import Row, Table


@pytest.mark.parametrize("is_met", [True, False])
def test_a_missed_target_is_marked_and_fails_the_command(monkeypatch, tmp_path, is_met):
    rows = [Row({"figure": "first"}), Row({"figure": "second"}, is_met)]
    monkeypatch.setattr(uarts, "tables", lambda uart: [Table(uart, rows)])
    result = run_rig("bench", "--only", "uarts", "--out", tmp_path)
    assert (result.returncode, result.stdout.count("MISSED")) == ((0, 0) if is_met else (1, 1))
    assert result.stdout.startswith((tmp_path / "uarts.md").read_text())


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_simulator_meets_the_targets_for_uarts():
    assert [row.cells for row in uarts.simulated("16550a") if not row.met] == []
