"""The virtual clock: `sspp-sim` runs the plan through the daemon's own engine."""

import json
import subprocess
import threading
from dataclasses import dataclass
from tempfile import TemporaryFile

import numpy as np

from .. import binaries
from ..errors import STOP_CHECK_S, RigError, StoppedError
from .plan import Outcome, Plan

_SAMPLE_FIELDS = 5


def _plain(value: object) -> object:
    return value.hex() if isinstance(value, bytes) else vars(value)


@dataclass(frozen=True)
class VirtualClock:
    stop: threading.Event

    def run(self, plan: Plan) -> Outcome:
        with TemporaryFile("w+") as plan_file, TemporaryFile("w+") as outcome_file:
            plan_file.write(json.dumps(plan, default=_plain))
            plan_file.seek(0)
            command = [binaries.find("sspp-sim"), "poll"]
            with subprocess.Popen(
                command, stdin=plan_file, stdout=outcome_file, stderr=subprocess.PIPE
            ) as simulator:
                complaint = self._finish(simulator)
            if simulator.returncode != 0:
                raise RigError(f"sspp-sim failed: {complaint.decode(errors='replace').strip()}")
            outcome_file.seek(0)
            fields = json.load(outcome_file)
        samples = np.frombuffer(bytes.fromhex(fields.pop("samples")), "<f8")
        return Outcome.of(samples.reshape(-1, _SAMPLE_FIELDS), **fields)

    def _finish(self, simulator: subprocess.Popen[bytes]) -> bytes:
        while not self.stop.is_set():
            try:
                return simulator.communicate(timeout=STOP_CHECK_S)[1]
            except subprocess.TimeoutExpired:
                pass
        simulator.kill()
        raise StoppedError
