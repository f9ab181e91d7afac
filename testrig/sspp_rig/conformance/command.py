"""`sspp-rig conformance`: checks what it was given, runs the cases, and reports."""

import argparse
import os
import shutil
import sys
import threading
from contextlib import closing
from pathlib import Path

from .. import binaries
from ..errors import InputError, RigError, StoppedError, UsageError
from ..signals import Stop, stopping_on_signals
from . import matrix
from .cases import cases_for
from .config import read_config
from .output import folder
from .output.report import Report
from .output.terminal import print_report
from .runner import CaseRunner
from .units import ExternalUnit
from .verdicts import Verdict


def _is_wired(flags: argparse.Namespace) -> bool:
    given = [
        flag is not None for flag in (flags.config, flags.plaintext_port, flags.ciphertext_port)
    ]
    if not any(given):
        if flags.restart_command is not None:
            raise UsageError("--restart-command needs --config and both ports")
        return False
    if not all(given):
        raise UsageError("--config, --plaintext-port and --ciphertext-port go together")
    if flags.ssppd is not None or flags.quick:
        raise UsageError("--ssppd and --quick do not go with ports, where one config is tested")
    if Path(flags.plaintext_port).resolve() == Path(flags.ciphertext_port).resolve():
        raise UsageError(f"{flags.plaintext_port}: cannot be both of the ports")
    return True


def _program(given: str | None) -> str:
    if given is None:
        return binaries.find("ssppd")
    # A file in this folder comes before one of that name on the PATH.
    path = shutil.which(Path(given).absolute()) or shutil.which(given)
    if path is None:
        why = "is not an executable file" if Path(given).exists() else "no such file"
        raise InputError(f"--ssppd {given}: {why}")
    return os.fspath(path)


def _test_daemon(flags: argparse.Namespace, stop: threading.Event) -> Report:
    program = _program(flags.ssppd)
    folder.prepare(flags.out)
    cells = matrix.cells(quick=flags.quick)
    print(f"Running the cases in each of {len(cells)} configurations", file=sys.stderr)
    return Report(f"{program}, on pseudo-terminals", matrix.run_matrix(program, cells, stop))


def _test_wired(flags: argparse.Namespace, stop: threading.Event) -> Report:
    # It names the line, the cause and the fix of any mistake in the config or the key.
    binaries.output_of("ssppctl", "check", f"--config={flags.config}")
    config = read_config(flags.config)
    ports = flags.plaintext_port, flags.ciphertext_port
    with closing(ExternalUnit(config, ports[0], ports[1], flags.restart_command, stop)) as unit:
        folder.prepare(flags.out)
        results = []
        for result in CaseRunner(config, unit, stop).run(cases_for(config.cell)):
            print(f"{result.case}: {result.verdict}", file=sys.stderr)
            results.append(result)
    return Report(f"the module on {ports[0]} (plaintext) and {ports[1]} (line)", results)


def run(flags: argparse.Namespace) -> int:
    """Returns the exit status."""
    test = _test_wired if _is_wired(flags) else _test_daemon
    stop = Stop()
    with stopping_on_signals(stop):
        try:
            report = test(flags, stop)
        except (StoppedError, RigError):
            # Ctrl-C also ends any ssppctl that is running, which is then no error.
            if stop.signal_number is None:
                raise
        if stop.signal_number is not None:
            print("sspp-rig: stopped, and wrote no report", file=sys.stderr)
            return 128 + stop.signal_number
        written = folder.write_all(flags.out, report)
    print_report(report)
    print(f"\nWrote {' and '.join(written)} in {flags.out}")
    return 1 if report.having(Verdict.FAILED) else 0
