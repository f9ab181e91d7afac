"""The optional inventory and change requests. No case sends keep for a trial, so none is stored."""

import math
import time
from dataclasses import replace

from ...reference import Suite, management
from ...reference.bodies import ErrorCode
from ...reference.changes import Setting, Step, Values, Verdict, decode_list, request
from ...reference.header import MessageType
from ...reference.management import INVENTORY, INVENTORY_RESPONSE, PING, UNKNOWN_REQUEST
from ...reference.settings import SUITES
from ..bench import HANDSHAKE_OCTETS, Bench
from ..far_end import LIFETIME_S, FarEnd
from ..verdicts import CaseError, SkipError, hex_of
from .requests import ask, expect, has_management, response_to, send_request
from .steps import await_answer, first_received, require_err

_OUT_OF_RANGE = Verdict.OUT_OF_RANGE.response()[:2]  # about any setting
_ON_TRIAL = (Verdict.PENDING.response(), Verdict.IN_FORCE.response())


def _require_management(bench: Bench) -> None:
    if not has_management(bench):
        raise SkipError("the module takes no management requests, which the protocol allows")


def _running(bench: Bench) -> Values:
    """The settings in its inventory."""
    response = ask(bench, INVENTORY)
    if response.startswith(UNKNOWN_REQUEST):
        raise SkipError("the module gives no inventory, which the protocol allows")
    values = decode_list(response[INVENTORY_RESPONSE.size :])
    if values is None or not response.startswith(INVENTORY):
        raise CaseError(f"the module's inventory is {hex_of(response)}", "07, and every field")
    fingerprint, expected = (
        INVENTORY_RESPONSE.unpack_from(response)[-1],
        management.fingerprint(bench.config.key),
    )
    if fingerprint != expected:
        raise CaseError(f"the key's fingerprint is given as {fingerprint.hex()}", expected.hex())
    return values


def _check(bench: Bench, values: Values) -> bytes:
    response = ask(bench, request(Step.CHECK, values))[: len(Verdict.POSSIBLE.response())]
    if response.startswith((UNKNOWN_REQUEST, Verdict.NO_CHANGES.response()[:2])):
        raise SkipError("the module takes no such change, which the protocol allows")
    return response


def _await_verdict(bench: Bench, values: Values, verdict: Verdict, what: str) -> None:
    bench.repeat_until(lambda: None, lambda: _check(bench, values) == verdict.response(), what)


def _other_lifetime(bench: Bench) -> Values:
    """A change that ends no session."""
    _require_management(bench)
    values: Values = {Setting.LIFETIME_S: LIFETIME_S + 1}
    if _check(bench, values) == Verdict.STORED.response():
        values[Setting.LIFETIME_S] += 1
    return values


def _try(bench: Bench, values: Values, limit_s: int | None = None) -> None:
    """By default for long enough to finish any case."""
    usual_s = math.ceil(4 * bench.timeout_s + bench.line_time_s(20 * HANDSHAKE_OCTETS))
    response = ask(bench, request(Step.TRY, values, usual_s if limit_s is None else limit_s))
    if not response.startswith(_ON_TRIAL):
        raise CaseError(f"the module answered a good try with {hex_of(response)}", "verdict 1 or 2")


def inventory(bench: Bench) -> None:
    """The inventory has the key's fingerprint, and the settings that the module runs with."""
    _require_management(bench)
    config = bench.config
    known = {
        Setting.SUITE: config.suite,
        Setting.TAG_OCTETS: bench.far.settings.data_tag_octets,
        Setting.LINE_BAUD: config.line.baud,
    }
    listed = _running(bench)
    for setting, value in known.items():
        if listed.get(setting, value) != value:
            raise CaseError(f"setting {setting} is given as {listed[setting]}", f"{value:d}")


def refused_changes(bench: Bench) -> None:
    """A weaker change is refused, and so are keep without a trial and a malformed request."""
    harmless, own = _other_lifetime(bench), bench.far.settings
    suites = {Suite.PE, Suite.UNKEYED}
    suites |= {Suite.CLEAR} if bench.config.encrypts else set()
    suites |= {Suite.CTR} if own.compact else set()
    weaker: list[tuple[Values, Setting]] = [
        ({Setting.SUITE: suite}, Setting.SUITE) for suite in sorted(suites - {own.suite})
    ]
    shorter: Values = {Setting.TAG_OCTETS: own.data_tag_octets - 1}
    weaker.append((shorter if own.compact else {Setting.SUITE: Suite.COMPACT}, Setting.TAG_OCTETS))
    for values, about in weaker:
        # The limit is short, in case the module does take it.
        response, expected = (
            ask(bench, request(Step.TRY, values, 1)),
            Verdict.WEAKER.response(about),
        )
        if not response.startswith((expected, _OUT_OF_RANGE)):
            summary = f"the module answered a weaker try with {hex_of(response)}"
            raise CaseError(summary, f"{hex_of(expected)}, or {hex_of(_OUT_OF_RANGE)}")

    keep = request(Step.KEEP, harmless)
    expect(bench, keep, Verdict.NOT_ON_TRIAL.response(), "keep without a trial")
    expect(bench, request(Step.TRY, harmless, 1)[:-1], UNKNOWN_REQUEST, "a list that is cut short")
    expect(bench, request(len(Step), harmless), UNKNOWN_REQUEST, "an unknown step")
    expect(bench, request(Step.CHECK, harmless), Verdict.POSSIBLE.response(), "a check after these")
    bench.exchange()


def trial_lapses(bench: Bench) -> None:
    """A trial comes into force and keeps out another. After its limit it cannot be kept."""
    values = _other_lifetime(bench)
    _try(bench, values)
    _await_verdict(bench, values, Verdict.IN_FORCE, "the trial to come into force")
    another = request(Step.TRY, {Setting.LIFETIME_S: LIFETIME_S + 3}, 1)
    expect(bench, another, Verdict.OTHER_TRIAL.response(), "a second trial")
    _try(bench, values, 1)
    bench.pause(1)
    _await_verdict(bench, values, Verdict.POSSIBLE, "the trial to lapse")
    expect(bench, request(Step.KEEP, values), Verdict.NOT_ON_TRIAL.response(), "a late keep")
    bench.exchange()


def replayed_try(bench: Bench) -> None:
    """A recording of a try gets no response, and starts no trial."""
    values = _other_lifetime(bench)
    recording = send_request(bench, request(Step.TRY, values, math.ceil(bench.timeout_s)))
    if not (response := response_to(bench, recording)).startswith(_ON_TRIAL):
        raise CaseError(f"the module answered a good try with {hex_of(response)}", "verdict 1 or 2")
    _try(bench, values, 0)
    _await_verdict(bench, values, Verdict.POSSIBLE, "a limit of 0 to end the trial")
    bench.far.responses.clear()
    bench.send(recording, "the first try again")
    bench.exchange()
    expect(
        bench, request(Step.CHECK, values), Verdict.POSSIBLE.response(), "a check after a replay"
    )
    if recording.tag in bench.far.responses:
        raise CaseError("the module answered a replayed try", "no RSP")


def _move_to(bench: Bench, far: FarEnd) -> None:
    """The module is changing to that far module's suite, and must drop all of the old one."""
    old, bench.far = bench.far, far
    bench.received.clear()
    bench.open_session()
    if first_received(bench, MessageType.CLS):
        raise CaseError("the module sent CLS as its suite changed", "no CLS")
    bench.exchange()
    require_err(await_answer(bench, old.opn, "an OPN in the other suite")[1], ErrorCode.WRONG_SUITE)
    _, err = await_answer(
        bench, lambda: old.request(PING, time.monotonic_ns()), "a REQ on the old session"
    )
    require_err(err, ErrorCode.UNKNOWN_SESSION)


def trial_of_a_suite(bench: Bench) -> None:
    """On trial, the module works in a new suite and tag length alone, and then it goes back."""
    _require_management(bench)
    config = bench.config
    name = "compact-delta" if config.suite is Suite.COMPACT else "compact"
    tag_octets = min(bench.far.settings.data_tag_octets + 1, 16)
    values: Values = {Setting.SUITE: SUITES[name], Setting.TAG_OCTETS: tag_octets}
    if _check(bench, values).startswith(_OUT_OF_RANGE):
        raise SkipError(f"the module does not have suite {name}, which the protocol allows")
    on_trial = replace(config, cell=replace(config.cell, suite=name), tag_octets=tag_octets)

    _try(bench, values)
    _move_to(bench, FarEnd(on_trial, LIFETIME_S, group_sender=False))
    expect(bench, request(Step.CHECK, values), Verdict.IN_FORCE.response(), "a check on trial")
    _try(bench, values, 0)
    _move_to(bench, FarEnd(config, LIFETIME_S, group_sender=False))
    expect(bench, request(Step.CHECK, values), Verdict.POSSIBLE.response(), "a check after it")
