"""A sweep's measurements, each set beside its baseline, as the rows of the CSV files."""

from collections import defaultdict
from collections.abc import Sequence

from ..link import BARE
from .case import Case
from .device import TESTS
from .experiments.measurement import Measurement, Row
from .experiments.timeout import needed_s
from .plan import EXTERNAL
from .study import Study


class Results:
    def __init__(self, study: Study, cells: Sequence[Measurement], job_count: int) -> None:
        self.study, self.cells, self.job_count = study, cells, job_count
        self._by_case: dict[tuple[str, str, int, str], list[Measurement]] = defaultdict(list)
        for cell in cells:
            case = cell.case
            self._by_case[cell.test, case.device.name, case.baud, case.suite].append(cell)
        self.rows = {test: [self._row(c) for c in cells if c.test == test] for test in TESTS}
        """By test. These include the bare cable, whether or not it was asked for."""

    def rows_of(self, test: str, device: str) -> list[Row]:
        return [row for row in self.rows[test] if row["device"] == device]

    def cell_of(self, row: Row) -> Measurement:
        """Of a polling row."""
        cells = self._by_case["polling", row["device"], row["baud"], row["suite"]]
        return next(cell for cell in cells if cell.columns["period_s"] == row["period_s"])

    def _timeouts(self, case: Case) -> Row:
        key = case.device.name, case.baud, case.suite
        waits = next(iter(self._by_case["timeout", *key]), None)
        if waits is None or waits.longest_s is None:
            return {}
        seen_s = (cell.longest_s or 0 for cell in self._by_case["polling", *key])
        restart_s = waits.columns["restart_s"]
        return {
            "timeout_needed_s": needed_s(max([waits.longest_s, *seen_s])),
            "restart_timeout_s": restart_s and needed_s(restart_s),
        }

    def _row(self, cell: Measurement) -> Row:
        case, device = cell.case, cell.case.device
        row = {
            "device": device.name,
            "protocol": device.protocol,
            "baud": case.baud,
            "suite": case.suite,
            **cell.columns,
            "clock": self.study.clock,
            "uart": None if EXTERNAL in self.study.suites else device.uart,
        }
        on_bare = self._by_case[cell.test, device.name, case.baud, BARE]
        bare = next((each.columns for each in on_bare if each.conditions == cell.conditions), {})
        for added in (column for column in cell.columns if column.endswith("added_s")):
            mean = added.replace("added", "mean")
            if None not in (row[mean], bare.get(mean)):
                row[added] = row[mean] - bare[mean]
        if bare.get("pcph"):
            row["percent_of_baseline"] = 100 * row["pcph"] / bare["pcph"]
        if cell.test == "polling":
            row |= self._timeouts(case)
        return row
