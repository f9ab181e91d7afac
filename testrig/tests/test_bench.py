"""`sspp-rig bench`. Its parts take minutes, so these run one, and the frame around them."""

import pytest
from operating import ROOT, run_rig

from sspp_rig.bench import delta, uarts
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


def test_opendnp3s_polls_are_recorded_with_only_their_analogs_and_events():
    def sizes(has_events):
        polls = delta.opendnp3_polls("", [5, 2], has_events).polls
        return [(len(p.variants[0].request), *map(len, p.variants[0].response)) for p in polls]

    # 50 analogs take 255 bytes with their header, and an event 7. A confirm has no response.
    assert sizes(False) == [(27, 292, 23)] * 2
    assert sizes(True) == [(27, 292, 69), (15,), (27, 292, 44), (15,)]


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_simulator_meets_the_targets_for_compact_delta():
    kinds = list(delta.every_traffic(ROOT.parent / "shared/traffic/modbus-plant-conversation.txt"))
    rows = [row for table in delta.simulated(kinds, "ideal") for row in table.rows]
    assert [row.cells for row in rows if not row.met] == []
