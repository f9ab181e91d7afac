"""What every form of output says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..config import Cell
from ..verdicts import Result, Verdict

DISCLAIMER = (
    "The reference is this project's own, written from its protocol document. It is not the "
    "original Gold Standard, and passing is no claim of conformance to AGA-12."
)


def _tally(results: Sequence[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])


@dataclass(frozen=True)
class Report:
    module: str
    results: Sequence[Result]

    def having(self, verdict: Verdict) -> list[Result]:
        return [result for result in self.results if result.verdict is verdict]

    @property
    def remarks(self) -> list[Result]:
        """The cases that were skipped, or that passed only when tried again."""
        return [r for r in self.results if r.note and r.verdict is not Verdict.FAILED]

    @property
    def by_cell(self) -> dict[Cell, list[Result]]:
        cells: dict[Cell, list[Result]] = {}
        for result in self.results:
            cells.setdefault(result.cell, []).append(result)
        return cells

    @property
    def headline(self) -> str:
        return f"{len(self.results)} cases: {_tally(self.results)}."

    @property
    def matrix(self) -> list[list[str]]:
        """The headers, and then a row for each suite and role."""
        by_cell = self.by_cell
        protocols = sorted({cell.protocol for cell in by_cell})

        def entry(cell: Cell) -> str:
            results = by_cell.get(cell, [])
            verdicts = {result.verdict for result in results}
            if Verdict.FAILED in verdicts:
                return f"FAILED ({_tally(results)})"
            return "Passed" if verdicts == {Verdict.PASSED} else _tally(results) or "not run"

        rows = dict.fromkeys((cell.suite, cell.role) for cell in by_cell)
        return [
            ["Cipher suite", "Module's role", *protocols],
            *([*row, *(entry(Cell(*row, protocol)) for protocol in protocols)] for row in rows),
        ]
