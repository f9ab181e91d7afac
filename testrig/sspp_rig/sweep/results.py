"""A sweep's findings, each set beside its baseline, as the rows of the CSV files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any, TypeVar

from ..link import BARE
from .case import Case
from .experiments.control import Control
from .experiments.failover import FAULT_NAMES, Failover
from .experiments.polling import Cell
from .experiments.timeout import LongestWait, needed_s
from .experiments.window import Window
from .samples import samples_name
from .study import Finding, Study
from .summary import Summary

Row = dict[str, Any]
_Kind = TypeVar("_Kind", Cell, LongestWait, Control, Window, Failover)


def _columns(summary: Summary | None, prefix: str = "") -> Row:
    values = asdict(summary) if summary else {}
    return {prefix + column.name: values.get(column.name) for column in fields(Summary)}


def _added_s(summary: Summary | None, baseline: Summary | None) -> float | None:
    return summary.mean_s - baseline.mean_s if summary and baseline else None


def _key(case: Case, suite: str | None = None) -> tuple[str, int, str]:
    return case.device.name, case.baud, suite or case.suite


def _conditions(cell: Cell) -> object:
    """What a cell shares with its baseline, besides the device and the speed."""
    return cell.test, cell.schedule, cell.bit_error_rate, cell.case.device.is_half_duplex


class Results:
    def __init__(self, study: Study, findings: Sequence[Finding], job_count: int) -> None:
        self.study = study
        self.finished, self.job_count = len(findings), job_count
        self._findings = findings
        self._by_case: dict[tuple[str, int, str], list[Finding]] = defaultdict(list)
        for finding in findings:
            self._by_case[_key(finding.case)].append(finding)
        self.cells = self._cells("polling")
        self.rows: dict[str, list[Row]] = {
            "polling": [self._polling_row(cell) for cell in self.cells],
            "control": [self._control_row(control) for control in self._all(Control)],
            "window": [self._window_row(window) for window in self._all(Window)],
            "failover": [self._failover_row(failover) for failover in self._all(Failover)],
            "noise": [self._noise_row(cell) for cell in self._cells("noise")],
            "multi-drop": [self._multi_drop_row(cell) for cell in self._cells("multi-drop")],
        }
        """By test. These include the bare cable, whether or not it was asked for."""

    def _all(self, kind: type[_Kind]) -> list[_Kind]:
        return [finding for finding in self._findings if isinstance(finding, kind)]

    def _cells(self, test: str) -> list[Cell]:
        return [cell for cell in self._all(Cell) if cell.test == test]

    def _of(self, kind: type[_Kind], case: Case, suite: str | None = None) -> list[_Kind]:
        return [each for each in self._by_case[_key(case, suite)] if isinstance(each, kind)]

    def _row(self, case: Case, **columns: object) -> Row:
        device = case.device
        identity = {"device": device.name, "protocol": device.protocol}
        setting = {"baud": case.baud, "suite": case.suite}
        return {**identity, **setting, **columns, "clock": self.study.clock}

    def _timeout_needed_s(self, case: Case) -> float | None:
        waits_s = [wait.longest_s for wait in self._of(LongestWait, case) if wait.longest_s]
        seen_s = [cell.longest_s or 0 for cell in self._of(Cell, case) if cell.test == "polling"]
        return needed_s(max(waits_s + seen_s)) if waits_s else None

    def _cell_row(self, cell: Cell, **columns: object) -> Row:
        case = cell.case
        bare = (c for c in self._of(Cell, case, BARE) if _conditions(c) == _conditions(cell))
        baseline = next(bare, None)
        samples = self.study.samples_folder
        return self._row(
            case,
            scheme=cell.schedule.scheme,
            period_s=cell.schedule.period_s,
            pcph=cell.pcph,
            percent_of_baseline=100 * cell.pcph / baseline.pcph
            if baseline and baseline.pcph
            else None,
            polls=cell.polls,
            lost_polls=cell.lost_polls,
            line_bytes=cell.line_bytes,
            **_columns(cell.first_byte),
            added_s=_added_s(cell.first_byte, baseline.first_byte if baseline else None),
            **_columns(cell.last_byte, "last_byte_"),
            last_byte_added_s=_added_s(cell.last_byte, baseline.last_byte if baseline else None),
            **columns,
            duration_s=cell.span_s,
            seed=case.seed,
            samples=samples and f"{samples.name}/{samples_name(self.study.devices, cell)}",
        )

    def _polling_row(self, cell: Cell) -> Row:
        return self._cell_row(
            cell,
            timeout_needed_s=self._timeout_needed_s(cell.case),
            pcph_with_needed_timeout=cell.patient_pcph,
        )

    def _noise_row(self, cell: Cell) -> Row:
        lost_percent = 100 * cell.lost_polls / cell.polls
        return self._cell_row(cell, bit_error_rate=cell.bit_error_rate, lost_percent=lost_percent)

    def _multi_drop_row(self, cell: Cell) -> Row:
        device = cell.case.device
        duplex = "half" if device.is_half_duplex else "full"
        return self._cell_row(cell, drops=len(device.sites), duplex=duplex)

    def _control_row(self, control: Control) -> Row:
        baseline = next(iter(self._of(Control, control.case, BARE)), None)
        acted, confirmed, between = control.acted, control.confirmed, control.select_to_operate
        return self._row(
            control.case,
            controls=control.controls,
            failed=control.failed,
            acted_mean_s=acted and acted.mean_s,
            acted_max_s=acted and acted.max_s,
            acted_added_s=_added_s(acted, baseline.acted if baseline else None),
            confirmed_mean_s=confirmed and confirmed.mean_s,
            confirmed_max_s=confirmed and confirmed.max_s,
            confirmed_added_s=_added_s(confirmed, baseline.confirmed if baseline else None),
            select_to_operate_max_s=between and between.max_s,
        )

    def _window_row(self, window: Window) -> Row:
        return self._row(window.case, polls=window.polls, window_s=window.window_s)

    def _failover_row(self, failover: Failover) -> Row:
        recovery = failover.recovery
        return self._row(
            failover.case,
            fault=FAULT_NAMES[failover.part],
            trials=failover.trials,
            recovered=failover.recovered,
            recovery_mean_s=recovery and recovery.mean_s,
            recovery_max_s=recovery and recovery.max_s,
            lost_in_outages=failover.lost_in_outages,
            most_lost_after_repair=failover.most_lost_after,
        )
