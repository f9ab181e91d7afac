"""`sspp-rig broadcast`."""

import pytest
from operating import read_csv, run_rig

from sspp_rig.broadcast.published import SCHEMES


@pytest.mark.parametrize(("suite", "tag_len"), [("compact", 8), ("1", 10)])
def test_each_mode_costs_what_its_proof_adds(tmp_path, suite, tag_len):
    flags = "--baud", "1200", "--sites", "3,40", "--suite", suite, "--out", tmp_path
    result = run_rig("broadcast", "--uart", "ideal", *flags)
    assert result.returncode == 0, result.stderr
    rows = {(int(r["sites"]), r["scheme"]): r for r in read_csv(tmp_path / "broadcast.csv")}
    for sites in (3, 40):
        group = rows[sites, "group"]
        proofs = {"per-site": (sites * tag_len + 1, 17), "signed": (64, 33), "TV-HORS": (106, 0)}
        for scheme, (proof_len, key_len) in proofs.items():
            more = {
                column: float(rows[sites, scheme][column]) - float(group[column])
                for column in ("bytes", "delay_ms", "key_bytes")
            }
            # Escapes make up the difference.
            assert more["bytes"] == pytest.approx(proof_len - tag_len, rel=0.02, abs=1)
            assert more["delay_ms"] == pytest.approx(more["bytes"] / 0.12, abs=2)
            assert more["key_bytes"] == pytest.approx(key_len * sites or 6154, rel=0.03, abs=4)
    assert float(rows[40, "signed"]["renewal_s"]) > 10 * float(rows[3, "signed"]["renewal_s"]) > 0
    assert [key for key, row in rows.items() if row["is_allowed"] == "False"] == [(40, "per-site")]
    assert result.stdout.count("over the default max_delay_ms") == 1


def test_the_computed_sizes_are_those_in_the_papers_tables():
    sizes = {s.name: (s.proof_len, s.key_len_per_site + s.key_len_per_line) for s in SCHEMES}
    assert sizes["TV-HORS"] == (106, 6154)
    assert sizes["key set, 10 stolen"] == (2760, 250)
    assert sizes["one-bit key set, 10 stolen"] == (138, 1000)
