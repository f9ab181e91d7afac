"""The virtual clock: `sspp-sim` runs the plan through the daemon's own engine."""

import json
import subprocess
import threading
from dataclasses import dataclass
from tempfile import TemporaryFile

from .. import binaries
from ..errors import RigError, StoppedError
from .plan import Outcome, Plan

_STOP_CHECK_S = 0.1


def _plain(value: object) -> object:
    return value.hex() if isinstance(value, bytes) else vars(value)


@dataclass(frozen=True)
class VirtualClock:
    stop: threading.Event

    def run(self, plan: Plan) -> Outcome:
        with TemporaryFile() as plan_file:
            plan_file.write(json.dumps(plan, default=_plain).encode())
            plan_file.seek(0)
            with subprocess.Popen(
                [binaries.find("sspp-sim"), "poll"],
                stdin=plan_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            ) as simulator:
                output, complaint = self._finish(simulator)
        if simulator.returncode != 0:
            raise RigError(f"sspp-sim failed: {complaint.decode(errors='replace').strip()}")
        return Outcome.of(**json.loads(output))

    def _finish(self, simulator: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
        while not self.stop.is_set():
            try:
                return simulator.communicate(timeout=_STOP_CHECK_S)
            except subprocess.TimeoutExpired:
                pass
        simulator.kill()
        raise StoppedError
