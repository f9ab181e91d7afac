"""Plays scripts to the Rust, and finds where it parts from the reference."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ... import binaries
from ...reference import PayloadProtocol
from ..player import ScriptedModule
from ..spec import Json
from .choices import frame_is_open_to_choice
from .generator import ERR_START, Script, Step
from .world import place_of

_QUEUED_STARTS = ("faa128", "fad828")


@dataclass(frozen=True)
class Disagreement:
    """A script's first. After it the two modules' states may differ, so the rest says nothing."""

    seed: int
    module: Json
    index: int
    steps: list[Step]  # the one before, since that is what an answer answers, and this one
    rust: Json

    def __str__(self) -> str:
        steps = (f"{step.what}: {json.dumps(step.request)}" for step in self.steps)
        lines = (
            f"seed {self.seed}, step {self.index}",
            f"module: {json.dumps(self.module)}",
            *steps,
            f"reference: {json.dumps(self.steps[-1].expected)}",
            f"Rust:      {json.dumps(self.rust)}",
            f"replay: python -m {__package__} {self.seed}",
        )
        return "\n  ".join(lines)


@dataclass
class Report:
    disagreements: list[Disagreement] = field(default_factory=list)
    # Messages by kind, damage, and whether the reference accepted or acted on them
    tally: Counter[tuple[str, str, bool]] = field(default_factory=Counter)
    # The reference's reasons for refusing, and the forms, places, effects and sendings seen
    seen: Counter[str] = field(default_factory=Counter)


def run(seeds: Iterable[int], module_class: type[ScriptedModule] = ScriptedModule) -> Report:
    """`module_class` is the reference, or one with a fault."""
    report = Report()
    command, pipe = [binaries.find("sspp-sim"), "play"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as rust:
        assert rust.stdin is not None
        assert rust.stdout is not None
        for seed in seeds:
            script = Script(seed, module_class)
            requests = [step.request for step in script.steps]
            whole = json.dumps({"module": script.world.spec, "steps": requests})
            print(whole, file=rust.stdin, flush=True)
            if not (results := rust.stdout.readline()):
                raise RuntimeError(f"sspp-sim stopped during the script of seed {seed}")
            _compare(script, json.loads(results), report)
    return report


def _compare(script: Script, results: list[Json], report: Report) -> None:
    report.tally += script.tally
    report.seen += script.seen
    report.seen[place_of(script.seed)] += 1
    protocol = script.world.settings.protocol
    for index, (step, result) in enumerate(zip(script.steps, results, strict=True)):
        if result != step.expected and not _differ_by_choice(step, result, protocol):
            steps = script.steps[max(0, index - 1) : index + 1]
            report.disagreements.append(
                Disagreement(script.seed, script.world.spec, index, steps, result)
            )
            return
        if result:
            report.seen.update(_events(step, result))


def _events(step: Step, result: Json) -> list[str]:
    events = list(result.get("effects", ()))
    for accepted in result.get("accepted", ()):
        is_stale = accepted["release_by_ns"] < step.request["at_ns"]
        events.append("released" if accepted["frame"] else "stale" if is_stale else "discarded")
    for line in result.get("sent", ()):
        is_queued = line.startswith(_QUEUED_STARTS)
        events.append(f"{step.what} with a queue time" if is_queued else step.what)
    return events


def _differ_by_choice(step: Step, result: Json, protocol: PayloadProtocol) -> bool:
    def settled(observed: Json) -> tuple[object, ...]:
        accepted = [
            {**a, "frame": None}
            if frame_is_open_to_choice(protocol, bytes.fromhex(a["payload"]))
            else a
            for a in observed.get("accepted", ())
        ]
        sent = [
            line
            for line in observed.get("sent", ())
            if not (step.may_omit_err and line.startswith(ERR_START))
        ]
        return accepted, sent, observed.get("effects")

    sends_nothing_more = set(result.get("sent", ())) <= set(step.expected.get("sent", ()))
    return sends_nothing_more and settled(result) == settled(step.expected)
