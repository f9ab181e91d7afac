"""`sspp-rig conformance` passes good modules, and fails bad ones in good time."""

import itertools
import os
import re
import signal
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from unittest import mock
from xml.etree import ElementTree

import pytest
from operating import RIG, run_rig
from processes import has_ended, started

from sspp_rig import binaries
from sspp_rig.cable import Cable
from sspp_rig.conformance import matrix
from sspp_rig.conformance.bench import Bench
from sspp_rig.conformance.cases import CASES, Case, cases_for, changes, two_masters
from sspp_rig.conformance.config import ROLES, Cell, read_config
from sspp_rig.conformance.offered import OfferedStream
from sspp_rig.conformance.output import folder
from sspp_rig.conformance.output.report import Report
from sspp_rig.conformance.ports import Ports
from sspp_rig.conformance.runner import CaseRunner
from sspp_rig.conformance.transcript import LINE
from sspp_rig.conformance.units import ExternalUnit, SpawnedUnit
from sspp_rig.conformance.verdicts import RetryableError, Verdict
from sspp_rig.errors import wait_until
from sspp_rig.link import make_pair
from sspp_rig.reference import Handled, Line, Module, Suite, data, iec101, keys, management, stream
from sspp_rig.reference.changes import Changes, Step
from sspp_rig.reference.checks import Checks
from sspp_rig.reference.runner import Runner
from sspp_rig.reference.server import Server
from sspp_rig.reference.settings import SUITES
from sspp_rig.reference.tables import MasterTable

BAUD = 115200
CASE = {case.name: case for case in CASES}
NEVER = threading.Event()
MANAGED = (two_masters.__name__, changes.__name__)


def conformance(out, *flags):
    return run_rig("conformance", "--out", out, *flags)


def junit(out):
    return ElementTree.parse(out / "junit.xml").getroot()


def make_config(tmp_path, suite="1", role="field", protocol="dnp3", plaintext_baud=None, baud=BAUD):
    make_pair(tmp_path, protocol, suite, baud, "--plaintext-baud", plaintext_baud or baud)
    path = tmp_path / role / "ssppd.toml"
    path.write_text(path.read_text() + "\n[session]\nmax_delay_ms = 1500\n")
    return path


def script(tmp_path, body):
    """A program that takes ssppd's flags: the plaintext port is $4, and the line $6."""
    path = tmp_path / "module"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@contextmanager
def reference_on_ports(config, module_class=Module):
    """Yields the ports that are wired to its plaintext port and to its line."""
    baud, plaintext_baud = config.line.baud, config.plaintext.baud
    settings = config.reference_settings(config.address)
    if config.is_multi_drop_master:
        settings = replace(settings, line=Line.SHARED_MASTER)
    with ExitStack() as stack:
        plaintext, line = (stack.enter_context(closing(Cable(b))) for b in (plaintext_baud, baud))
        peer_keys = {config.peer_address: config.key}
        options = {"at_master": config.is_master, "baud": baud, "module_class": module_class}
        stack.enter_context(
            Runner(
                settings, peer_keys, plaintext.b, line.b, plaintext_baud=plaintext_baud, **options
            )
        )
        yield plaintext.a, line.a


def try_reference(config_path, module_class, case, timeout_s=None, restart_command=None, **changes):
    config = replace(read_config(config_path), **changes)
    with (
        reference_on_ports(config, module_class) as ports,
        closing(ExternalUnit(config, *ports, restart_command, NEVER)) as unit,
    ):
        [result] = CaseRunner(config, unit, NEVER, timeout_s).run([CASE[case]])
    return result


def try_script(tmp_path, body, cases, timeout_s=None):
    path = make_config(tmp_path)
    with closing(SpawnedUnit(script(tmp_path, body), path, NEVER)) as unit:
        return list(CaseRunner(read_config(path), unit, NEVER, timeout_s).run(cases))


# Good modules


def assert_all_pass(out, result, configurations):
    assert result.returncode == 0, result.stdout + result.stderr
    suites = junit(out).findall("testsuite")
    places, protocols = zip(*(suite.get("name").rsplit(", ", 1) for suite in suites), strict=True)
    protocols = [protocol.split()[0] for protocol in protocols]
    assert len(suites) == configurations
    assert set(places) == {f"suite {suite}, {role}" for suite in SUITES for role in ROLES}
    assert {case.get("name") for case in junit(out).iter("testcase")} == set(CASE)
    for suite, place, protocol in zip(suites, places, protocols, strict=True):
        cell = Cell(*place.removeprefix("suite ").split(", "), protocol)
        names = [case.name for case in cases_for(cell)]
        assert [case.get("name") for case in suite.iter("testcase")] == names
        assert (suite.get("failures"), suite.get("skipped")) == ("0", "0")
    assert result.stdout.count("Passed") == len(suites)


def test_ssppd_passes_the_quick_run(tmp_path):
    result = conformance(tmp_path, "--quick")
    assert_all_pass(tmp_path, result, configurations=16)
    for text in (result.stdout, (tmp_path / "conformance.html").read_text()):
        words = " ".join(text.split())
        assert "not the original Gold Standard" in words
        assert "no claim of conformance to AGA-12" in words


@pytest.mark.long
@pytest.mark.timeout(600)
def test_ssppd_passes_the_whole_matrix(tmp_path):
    assert_all_pass(tmp_path, conformance(tmp_path), configurations=70)


def test_the_matrix_has_every_suite_of_the_reference():
    assert set(SUITES.values()) == set(Suite)


@pytest.mark.parametrize(
    ("protocol", "third_skip"),
    [
        ("modbus-ascii", "late-in-queue"),
        pytest.param("iec101", "late-in-queue", marks=pytest.mark.long),
        pytest.param("transparent", "first-number", marks=pytest.mark.long),
    ],
)
def test_the_reference_passes_on_a_pair_of_ports_and_skips_are_not_passes(
    tmp_path, protocol, third_skip
):
    path, out = make_config(tmp_path, "compact", "field", protocol), tmp_path / "out"
    with reference_on_ports(read_config(path)) as (plaintext, line):
        ports = ["--plaintext-port", plaintext, "--ciphertext-port", line]
        result = conformance(out, "--config", path, *ports)
    assert result.returncode == 0, result.stdout + result.stderr
    skipped = [case.get("name") for case in junit(out).iterfind(".//testcase[skipped]")]
    cases = cases_for(read_config(path).cell)
    need_management = [case.name for case in cases if case.run.__module__ in MANAGED]
    assert skipped == ["close-by-module", "restart-of-module", third_skip, *need_management]
    assert f"{len(cases) - len(skipped)} passed, {len(skipped)} skipped" in result.stdout
    assert "--restart-command" in result.stdout
    assert "Passed" not in result.stdout


def test_on_a_slow_line_the_first_request_does_not_overtake_beg(tmp_path):
    path = make_config(tmp_path, role="master", baud=2400)
    # The case opens a second session, so there is an old one to send on by mistake.
    assert try_reference(path, Module, "open-by-reference").verdict is Verdict.PASSED


def test_a_restart_command_makes_the_restart_cases_run(tmp_path):
    path = make_config(tmp_path)
    config, pid_file = read_config(path), tmp_path / "pid"
    with closing(Cable(BAUD)) as plaintext, closing(Cable(BAUD)) as line:
        ports = f"--plaintext-port {plaintext.b} --ciphertext-port {line.b}"
        # The lock is free again once the old daemon has gone.
        daemon = f"flock -F {tmp_path}/lock {binaries.find('ssppd')} --config {path} {ports}"
        start = f"{daemon} & echo $! >{pid_file}"
        subprocess.run(start, shell=True, check=True)
        try:
            restart = f"kill $(cat {pid_file}); flock {tmp_path}/lock true; {start}"
            with closing(ExternalUnit(config, plaintext.a, line.a, restart, NEVER)) as unit:
                cases = [CASE["close-by-module"], CASE["restart-of-module"]]
                results = list(CaseRunner(config, unit, NEVER).run(cases))
        finally:
            os.kill(int(pid_file.read_text()), signal.SIGKILL)
    assert [result.verdict for result in results] == [Verdict.PASSED] * 2, results


def test_a_restart_command_that_fails_says_why(tmp_path):
    command = "echo no power switch; exit 3"
    result = try_reference(make_config(tmp_path), Module, "restart-of-module", None, command)
    assert result.verdict is Verdict.FAILED
    assert "exited with 3: no power switch" in result.note


# A module with one check switched off

CAME_OUT = "a frame came out that should not have"
SESSION_LOST = "for a good frame to come out"
SWITCHED_OFF = [
    ("data_tag_is_right", "altered-body", "1 field dnp3", CAME_OUT),
    ("data_tag_is_right", "altered-body", "compact-cut-through master modbus-rtu", CAME_OUT),
    ("data_tag_is_right", "altered-header", "3 master dnp3", CAME_OUT),
    ("data_tag_is_right", "altered-tag", "3-unkeyed field modbus-ascii", CAME_OUT),
    ("data_tag_is_right", "wrong-key", "compact field dnp3", CAME_OUT),
    ("control_tag_is_right", "wrong-key", "1 master dnp3", "under another key with ERR"),
    ("control_tag_is_right", "altered-control", "1 field dnp3", "share changed with ACK"),
    ("is_above_floor", "replayed", "2 master modbus-rtu", CAME_OUT),
    ("is_not_late", "late-first-data", "1 field dnp3", SESSION_LOST),
    ("is_still_fresh", "late-in-queue", "1 field dnp3 1200", CAME_OUT),
    ("is_still_fresh", "late-in-queue", "compact master modbus-rtu 1200", CAME_OUT),
    ("is_still_fresh", "queue-time-received", "2 master modbus-rtu", CAME_OUT),
    ("queue_time_is_not_zero", "queue-time-received", "compact field dnp3", CAME_OUT),
    ("payload_length_is_right", "bad-length", "1 field dnp3", SESSION_LOST),
    ("payload_length_is_right", "bad-length", "compact field modbus-rtu", SESSION_LOST),
    ("opn_is_new", "repeated-opn", "1 field dnp3", "the same OPN again with ACK"),
    ("is_not_ahead", "ahead", "1 field dnp3", CAME_OUT),
    ("suite_matches", "wrong-suite", "1 field dnp3", "answered with ACK"),
    ("protocol_matches", "wrong-protocol", "1 field dnp3", "answered with ACK"),
    ("type_is_known", "unknown-version", "compact master dnp3", CAME_OUT),
    ("destination_is_right", "wrong-address", "1 field dnp3", CAME_OUT),
    ("session_kind_is_right", "invalid-opn", "1 field dnp3", "dynamic session with ACK"),
    ("lifetime_is_long_enough", "invalid-opn", "1 field dnp3", "lifetime with ACK"),
    ("rate_allows", "flood", "1 field dnp3", "answered all of"),
    ("ack_names_opn", "stray-ack", "1 master dnp3", "another OPN with BEG"),
    ("is_not_too_slow", "late-ack", "compact field dnp3", "with BEG"),
    ("is_not_too_slow", "late-beg", "1 field dnp3", SESSION_LOST),
    ("beg_names_offer", "replayed-control", "1 field dnp3", SESSION_LOST),
    ("cls_names_session", "replayed-control", "1 field dnp3", SESSION_LOST),
    ("err_names_recent_data", "replayed-control", "1 field dnp3", "gave up a working session"),
    ("data_may_stand_in_for_beg", "lost-beg", "3-unkeyed field dnp3", CAME_OUT),
    ("fragments_tag_is_right", "bad-fragments", "1 field dnp3", "a fragment repeated"),
    ("fragment_length_is_right", "bad-fragments", "1 master dnp3", "too long a last fragment"),
    ("content_is_peers_control", "bad-fragments", "compact field dnp3", "another source"),
    ("is_one_frame", "bad-frame", "1 field dnp3", "not a genuine frame"),
    ("is_one_frame", "bad-frame", "2 field iec101", "not a genuine frame"),
    ("has_broadcast_address", "bad-broadcast", "1 field transparent", CAME_OUT),
    ("broadcast_follows_handshake", "bad-broadcast", "1 field dnp3", CAME_OUT),
    ("broadcast_is_not_ahead", "bad-broadcast", "1 field dnp3", CAME_OUT),
    ("has_broadcast_address", "bad-broadcast", "1 field dnp3", CAME_OUT),
]


# After these messages a careless module passes no good frame, so a wait must run out.
FATAL = {
    "is_not_ahead": "ms ahead",
    "broadcast_is_not_ahead": "that is ahead",
    "is_not_too_slow": "a BEG that was held",
    "beg_names_offer": "the last session's BEG",
    "cls_names_session": "the last session's CLS",
    "data_may_stand_in_for_beg": "in place of BEG",
    "is_not_late": "in place of BEG",
    "payload_length_is_right": "in place of BEG",
}


def without(*checks):
    return type("Careless", (Module,), dict.fromkeys(checks, lambda *_, **__: True))


@pytest.mark.parametrize(
    ("check", "case", "cell", "note"), SWITCHED_OFF, ids=[f"{r[0]}-{r[1]}" for r in SWITCHED_OFF]
)
def test_a_module_without_one_check_fails_its_case(tmp_path, monkeypatch, check, case, cell, note):
    send = Bench.send

    def send_and_shorten_timeout(bench, message, what, **options):
        send(bench, message, what, **options)
        if check in FATAL and FATAL[check] in what:
            bench.timeout_s = 0.3

    monkeypatch.setattr(Bench, "send", send_and_shorten_timeout)
    monkeypatch.setattr(ExternalUnit, "must_match_ssppd", True)
    result = try_reference(make_config(tmp_path, *cell.split()), without(check), case)
    assert result.verdict is Verdict.FAILED
    assert note in result.note, result.evidence


def test_every_check_is_accounted_for():
    checks = {name for name, value in vars(Checks).items() if callable(value)}
    assert checks == {row[0] for row in SWITCHED_OFF}


def test_a_module_that_never_looks_at_a_frames_age_lets_it_out(tmp_path):
    careless = without("is_not_late", "is_still_fresh")
    result = try_reference(make_config(tmp_path, protocol="modbus-rtu"), careless, "late")
    assert CAME_OUT in result.note


def test_the_reference_drops_a_frame_that_waits_too_long_for_a_slow_port(tmp_path):
    path = make_config(tmp_path, plaintext_baud=1200)
    assert try_reference(path, Module, "late-in-queue").verdict is Verdict.PASSED


def test_a_port_that_holds_nothing_up_is_no_pass_for_late_in_queue(tmp_path):
    config = read_config(make_config(tmp_path, plaintext_baud=1200))
    with (
        reference_on_ports(replace(config, plaintext=config.line)) as ports,
        closing(ExternalUnit(config, *ports, None, NEVER)) as unit,
    ):
        [result] = CaseRunner(config, unit, NEVER).run([CASE["late-in-queue"]])
    assert (result.verdict, "did not hold" in result.note) == (Verdict.SKIPPED, True)


@pytest.mark.parametrize("check", ["data_tag_is_right", "is_above_floor"])
def test_a_module_that_skips_a_check_only_for_broadcasts_fails(tmp_path, check):
    class Careless(Module):
        def _on_broadcast(self, *message):
            with mock.patch.object(self, check, return_value=True):
                return super()._on_broadcast(*message)

    assert CAME_OUT in try_reference(make_config(tmp_path), Careless, "bad-broadcast").note


def test_a_group_member_that_takes_no_broadcast_does_not_pass_for_refusing_bad_ones(tmp_path):
    path = make_config(tmp_path)
    config = replace(read_config(path), is_group_member=True)
    with closing(SpawnedUnit(binaries.find("ssppd"), path, NEVER)) as unit:
        [result] = CaseRunner(config, unit, NEVER, timeout_s=1).run([CASE["bad-broadcast"]])
    assert result.verdict is Verdict.FAILED
    assert "c4 ff ff" in result.evidence.expected


def test_a_module_on_ports_may_answer_an_opn_twice(tmp_path):
    result = try_reference(make_config(tmp_path), without("opn_is_new"), "repeated-opn")
    assert result.verdict is Verdict.SKIPPED


class WithoutQueueTimes(Module):
    def __init__(self, settings, *more):
        super().__init__(replace(settings, queue_times=False), *more)


@pytest.mark.parametrize("case", ["queue-time-received", "queue-time-sent"])
def test_a_module_without_queue_times_skips_their_cases(tmp_path, case):
    result = try_reference(make_config(tmp_path), WithoutQueueTimes, case)
    assert (result.verdict, "no queue times" in result.note) == (Verdict.SKIPPED, True)


@pytest.mark.parametrize("case", ["rekey-in-fragments", "slow-fragments", "bad-fragments"])
def test_a_module_without_fragments_skips_their_cases(tmp_path, case):
    class WithoutFragments(Module):
        def __init__(self, settings, *more):
            super().__init__(replace(settings, fragments=False, alarms=False), *more)

    result = try_reference(make_config(tmp_path), WithoutFragments, case)
    assert (result.verdict, "no fragments" in result.note) == (Verdict.SKIPPED, True)


@pytest.mark.parametrize(
    ("response", "verdict", "note"),
    [
        (management.UNKNOWN_REQUEST, Verdict.SKIPPED, "no second master"),
        (management.ENROL + bytes(48), Verdict.FAILED, "answered an enrolment with 05"),
    ],
)
def test_a_module_may_know_no_enrolment_but_not_get_it_wrong(tmp_path, response, verdict, note):
    class WithOneResponse(Module):
        def _on_link_message(self, message, arrival):
            if not management.is_management(message.content):
                return super()._on_link_message(message, arrival)
            [peer] = self.peers.values()
            self._due_notices.append(self._seal(peer, management.RSP, message.tag + response).line)
            return Handled(peer.address, management.REQ)

    result = try_reference(make_config(tmp_path), WithOneResponse, "enrol-standby")
    assert (result.verdict, note in result.note) == (verdict, True), result.note


CHANGE_CASES = [case.name for case in CASES if case.run.__module__ == changes.__name__]


@pytest.mark.parametrize("case", CHANGE_CASES)
def test_the_reference_passes_the_cases_of_changes(tmp_path, case):
    result = try_reference(make_config(tmp_path), Server, case)
    assert result.verdict is Verdict.PASSED, result.note


class WithOnlyPing(Server):
    def __init__(self, settings, *more):
        super().__init__(replace(settings, alarms=False), *more)

    def respond(self, peer, request, now_ns):
        return super().respond(peer, request if request == management.PING else b"", now_ns)


def test_a_module_without_changes_or_alarms_skips_their_cases(tmp_path):
    config = read_config(make_config(tmp_path))
    cases = [CASE[name] for name in (*CHANGE_CASES, "alarm-reported", "alarm-not-offered")]
    with (
        reference_on_ports(config, WithOnlyPing) as ports,
        closing(ExternalUnit(config, *ports, None, NEVER)) as unit,
    ):
        verdicts = [result.verdict for result in CaseRunner(config, unit, NEVER).run(cases)]
    assert verdicts == [Verdict.SKIPPED] * len(cases)


def respond_without_limit(self, step, values, limit_s, now_ns, respond=Changes.respond):
    return respond(self, step, values, 999 if step is Step.TRY else limit_s, now_ns)


def report_on_any_session(self, address, kind, now_ns, report=Module.alarm_report):
    if session := self.peers[address].current:
        session.alarms = True
    return report(self, address, kind, now_ns)


@pytest.mark.parametrize(
    ("name", "mistake", "case", "note"),
    [
        ("server.fingerprint", lambda key: key[:8], "inventory", "fingerprint"),
        ("changes.refusal", lambda *_: b"", "refused-changes", "a weaker try with 08 01"),
        ("server.Server.request_is_new", lambda *_: True, "replayed-try", "after a replay"),
        ("module.KIND_OF_REFUSAL", {}, "alarm-not-offered", "left out the forged"),
        ("module.Module.alarm_report", report_on_any_session, "alarm-not-offered", "sent an alarm"),
        *(
            pytest.param(*row, marks=pytest.mark.long)
            for row in [
                ("changes.Changes.respond", respond_without_limit, "trial-lapses", "to lapse"),
                ("server.Server._run_with", lambda *_: None, "trial-of-a-suite", "for an ACK"),
                ("module.Module.alarm_report", lambda *_: b"", "alarm-reported", "no alarm"),
            ]
        ),
    ],
)
def test_a_module_that_mistakes_changes_or_alarms_fails(
    tmp_path, monkeypatch, name, mistake, case, note
):
    monkeypatch.setattr(f"sspp_rig.reference.{name}", mistake)
    monkeypatch.setattr("sspp_rig.conformance.runner._ATTEMPTS", 1)
    result = try_reference(make_config(tmp_path), Server, case)
    assert (result.verdict, note in result.note) == (Verdict.FAILED, True), result.note


def try_ssppd(path, case):
    with closing(SpawnedUnit(binaries.find("ssppd"), path, NEVER)) as unit:
        [result] = CaseRunner(read_config(path), unit, NEVER).run([CASE[case]])
    return result


def test_a_standby_that_the_rig_did_not_enrol_keeps_its_key(tmp_path):
    make_pair(tmp_path, "dnp3", "1", BAUD, "--standby")
    key_file = tmp_path / "field" / "link.key"
    before = key_file.read_text()
    result = try_ssppd(tmp_path / "field" / "ssppd.toml", "revoke-standby")
    assert (result.verdict, "would destroy" in result.note) == (Verdict.SKIPPED, True)
    assert key_file.read_text() == before


def test_a_module_that_takes_the_wrong_enrolment_fails(tmp_path, monkeypatch):
    path, tag = make_config(tmp_path), management.enrolment_tag
    # With every tag right, ssppd looks like a module that checks none.
    key = read_config(path).key
    monkeypatch.setattr(two_masters, "enrolment_tag", lambda _, *shares: tag(key, *shares))
    assert "with a wrong tag with 05" in try_ssppd(path, "bad-enrolment").note


def test_a_module_that_keeps_a_revoked_standby_fails(tmp_path, monkeypatch):
    # It is only pinged, so it looks like a module that answers revoke and does nothing.
    monkeypatch.setattr(two_masters, "REVOKE", management.PING)
    monkeypatch.setattr(two_masters, "_has_standby", lambda _: False)
    assert CAME_OUT in try_ssppd(make_config(tmp_path), "revoke-standby").note


@pytest.mark.parametrize(
    ("age_ms", "case", "note"),
    [
        (None, "rekey-in-fragments", "a whole ACK"),
        (0, "slow-fragments", SESSION_LOST),
        (2000, "slow-fragments", SESSION_LOST),
    ],
)
def test_a_module_that_mistakes_the_age_of_fragments_fails(
    tmp_path, monkeypatch, age_ms, case, note
):
    class Mistaken(Module):
        def _on_control(self, peer, header, body, tag, arrival):
            if arrival.in_fragments:
                arrival = replace(arrival, age_ms=age_ms)
            return super()._on_control(peer, header, body, tag, arrival)

    monkeypatch.setattr("sspp_rig.conformance.runner._ATTEMPTS", 1)
    result = try_reference(make_config(tmp_path), Mistaken, case, timeout_s=1)
    assert (result.verdict, note in result.note) == (Verdict.FAILED, True), result.note


def test_a_module_that_sends_data_while_its_beg_is_in_fragments_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("sspp_rig.reference.peer.Peer.sending_session", lambda peer: peer.current)
    assert (
        "ahead of its BEG" in try_reference(make_config(tmp_path), Module, "ack-in-fragments").note
    )


def test_a_module_without_queue_times_must_drop_their_type(tmp_path):
    careless = type("Careless", (WithoutQueueTimes, without("type_is_known")), {})
    assert CAME_OUT in try_reference(make_config(tmp_path), careless, "queue-time-received").note


@pytest.mark.parametrize(
    ("stated_ms", "must_match_ssppd", "verdict"),
    [(0, False, Verdict.SKIPPED), (0, True, Verdict.FAILED), (101, False, Verdict.FAILED)],
)
def test_a_module_that_misstates_a_wait_does_not_pass(
    tmp_path, monkeypatch, stated_ms, must_match_ssppd, verdict
):
    class Misstating(Module):
        def send(self, address, payload, now_ns, **options):
            return super().send(address, payload, now_ns, **options | {"queue_ms": stated_ms})

    monkeypatch.setattr(ExternalUnit, "must_match_ssppd", must_match_ssppd)
    result = try_reference(make_config(tmp_path), Misstating, "queue-time-sent")
    assert (result.verdict, "state" in result.note) == (verdict, True)


def test_a_module_that_takes_any_padding_fails(tmp_path, monkeypatch):
    def unpad(padded):
        return padded[: padded.rindex(b"\x80")]

    monkeypatch.setattr(data, "unpad", unpad)
    result = try_reference(make_config(tmp_path, "2"), Module, "bad-length", timeout_s=1)
    assert "wrong padding" in result.evidence.sent + result.evidence.transcript


def test_a_module_that_takes_a_zero_key_share_fails(tmp_path, monkeypatch):
    x25519 = keys.x25519
    monkeypatch.setattr(
        keys, "x25519", lambda own, share: x25519(own, share) if any(share) else share
    )
    result = try_reference(make_config(tmp_path, "compact"), Module, "invalid-opn")
    assert "all zeros with ACK" in result.note


@pytest.mark.parametrize(
    ("is_request", "verdict"),
    [(iec101.is_request, Verdict.PASSED), (lambda _: True, Verdict.FAILED)],
)
def test_a_multi_drop_master_must_know_a_request(tmp_path, monkeypatch, is_request, verdict):
    monkeypatch.setattr(iec101, "is_request", is_request)
    path = make_config(tmp_path, "compact", "master", "iec101")
    result = try_reference(path, Module, "unasked-character", is_multi_drop_master=True)
    assert result.verdict is verdict, result.note


@pytest.mark.long
@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("case", [case.name for case in CASES if case.suites != set(SUITES)])
def test_the_reference_passes_the_cases_of_compact_delta(tmp_path, monkeypatch, role, case):
    monkeypatch.setattr(MasterTable, "is_alike", lambda _, old, new: len(old) == len(new))
    result = try_reference(make_config(tmp_path, "compact-delta", role), Module, case)
    assert result.verdict is Verdict.PASSED, result.note


class TagOnlyForTheDifference(Module):
    def _tag_fits(self, keys, header, body, tag, covered=b""):
        return any(Module._tag_fits(self, keys, header, body, tag, c) for c in (covered, b""))


class AlwaysKeepingTables(Module):
    def _send_ack(self, peer, due, now_ns, **options):
        return super()._send_ack(peer, replace(due, rekey=True), now_ns, **options)


class ReferringWithNoAnswer(Module):
    def send(self, address, *arguments, **options):
        for poll in self.peers[address].table.awaited:
            poll.slot.is_answered = True
        return super().send(address, *arguments, **options)


@pytest.mark.long
@pytest.mark.parametrize(
    ("module_class", "case", "note"),
    [
        (TagOnlyForTheDifference, "bad-differences", CAME_OUT),
        (AlwaysKeepingTables, "tables-and-sessions", "flag 20 wrong"),
        (ReferringWithNoAnswer, "unanswered-poll", "relied on its table"),
        (without("is_above_floor"), "replayed-differences", "answered a replay with ERR"),
    ],
)
def test_a_master_that_mistakes_compact_delta_fails(tmp_path, module_class, case, note):
    result = try_reference(make_config(tmp_path, "compact-delta", "master"), module_class, case)
    assert (result.verdict, note in result.note) == (Verdict.FAILED, True), result.note


def test_a_module_that_passes_on_any_answer_of_iec101_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("sspp_rig.reference.numbering.MasterSide.pass_on", lambda *_: True)
    path = make_config(tmp_path, protocol="iec101")
    assert "octets came out" in try_reference(path, Module, "numbered-answers").note


@pytest.mark.parametrize(
    ("name", "mistake", "case", "note"),
    [
        ("pause_ns_of", lambda _: 0, "pause-received", "without their pause"),
        ("payload_of", lambda octets, _=0: b"\0" + octets, "pause-sent", "a pause of 0.00 s"),
    ],
)
def test_a_module_that_loses_a_pause_fails(tmp_path, monkeypatch, name, mistake, case, note):
    monkeypatch.setattr(stream, name, mistake)
    assert note in try_reference(make_config(tmp_path, protocol="transparent"), Module, case).note


@pytest.mark.long
def test_a_stream_may_wait_behind_its_longest_payload_on_a_slow_line(tmp_path, monkeypatch):
    two_payloads = Case(lambda bench: bench.carry(os.urandom(stream.MAX_OCTETS + 20)))
    monkeypatch.setitem(CASE, "two-payloads", two_payloads)
    path = make_config(tmp_path, protocol="transparent", baud=1200)
    result = try_reference(path, Module, "two-payloads")
    assert result.verdict is Verdict.PASSED, result.note


@pytest.mark.long
def test_a_module_whose_numbers_go_round_to_0_fails(tmp_path, monkeypatch):
    class Misnumbering(Module):
        numbers = itertools.count(200)

        def send(self, address, payload, now_ns, **options):
            options["number"] = next(self.numbers) % 256
            return super().send(address, payload, now_ns, **options)

    monkeypatch.setattr("sspp_rig.conformance.runner._ATTEMPTS", 1)
    path = make_config(tmp_path, protocol="transparent")
    assert "number 0 followed 255" in try_reference(path, Misnumbering, "numbers-sent").note


def test_a_stream_may_be_cut_anywhere_but_what_has_a_hole_is_not_carried():
    offered = OfferedStream()
    for frame in (b"abc", b"def", b"ghi", b"jkl"):
        offered.add(frame)
    taken = [offered.take(octets) for octets in (b"ab", b"cdefg", b"ijk", b"l", b"l")]
    assert taken == [[], [b"abc", b"def"], [], [b"jkl"], None]


def test_a_module_that_also_leaks_its_plaintext_fails(tmp_path):
    class Leaky(Module):
        def send(self, address, payload, now_ns, **options):
            return payload + super().send(address, payload, now_ns, **options)

    result = try_reference(make_config(tmp_path), Leaky, "small-frames")
    assert "plaintext is visible on the line" in result.note


def test_a_module_that_dies_of_a_bad_message_does_not_pass_for_refusing_it(tmp_path):
    class Brittle(Module):
        is_dead = False

        def data_tag_is_right(self, tag, expected):
            self.is_dead |= tag != expected
            return not self.is_dead

    result = try_reference(make_config(tmp_path), Brittle, "altered-tag", timeout_s=0.3)
    assert result.verdict is Verdict.FAILED


# Modules that are not modules at all

BROKEN = {
    "relay": ('cat <"$4" >"$6" & exec cat <"$6" >"$4"', "not a genuine frame"),
    "silent": ('cat "$4" >/dev/null & exec cat "$6" >/dev/null', "for an ACK"),
    "hung": ("trap '' TERM; exec sleep 600", "for an ACK"),
    "babbling on the line": ('exec cat /dev/urandom >"$6"', "babbles"),
    "babbling to the device": ('exec yes >"$4"', "babbles"),
    "babbling in its log": ("exec yes", "for an ACK"),
    "exiting": ("printf 'out of <luck>\\033\\n' >&2; exit 3", "status 3, after logging: out of"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_module_fails_each_case_and_the_run_goes_on(tmp_path, kind):
    body, note = BROKEN[kind]
    is_noticed_at_once = note == "babbles" or kind == "exiting"
    results = try_script(tmp_path, body, CASES[:4], None if is_noticed_at_once else 0.2)
    assert [result.verdict for result in results] == [Verdict.FAILED] * 4
    assert any(note in result.note for result in results), [r.note for r in results]


def test_a_write_to_a_module_that_does_not_read_ends(tmp_path):
    hung = SpawnedUnit(script(tmp_path, "exec sleep 600"), make_config(tmp_path), NEVER)
    with closing(hung), pytest.raises(RetryableError, match="stopped reading its line port"):
        Ports(hung, NEVER).write(LINE, bytes(1 << 20), limit_s=0.1)


def test_a_module_that_exits_is_started_again_for_the_next_case(tmp_path):
    once = tmp_path / "once"
    body = f'mkdir {once} && exit 1\nexec {binaries.find("ssppd")} "$@"'
    results = try_script(tmp_path, body, CASES[:2])
    assert [result.verdict for result in results] == [Verdict.FAILED, Verdict.PASSED]


def test_a_failed_run_exits_with_1_and_its_files_are_well_formed(tmp_path):
    out = tmp_path / "out"
    result = conformance(out, "--quick", "--ssppd", script(tmp_path, BROKEN["exiting"][0]))
    assert result.returncode == 1
    cells = matrix.cells(quick=True)
    assert result.stdout.count("FAILED (") == len(cells)
    assert "\x1b" not in result.stdout
    failures = junit(out).findall(".//failure")
    assert len(failures) == int(junit(out).get("failures"))
    assert len(failures) == sum(len(cases_for(cell)) for cell in cells)
    assert any("out of <luck>" in failure.get("message") for failure in failures)
    page = ElementTree.parse(out / "conformance.html").getroot()
    assert "out of <luck>" in "".join(page.itertext())


def test_a_failure_shows_the_bytes_sent_expected_and_seen(tmp_path):
    result = try_reference(make_config(tmp_path), without("is_above_floor"), "replayed")
    folder.write_all(tmp_path, Report("a careless module", [result]))
    page = ElementTree.parse(tmp_path / "conformance.html").getroot()
    for text in (junit(tmp_path).find(".//failure").text, "".join(page.itertext())):
        shown = r"Sent.*the last DTA again: fa a1 23.*Expected.*05 64.*Seen.*plaintext: 05 64"
        assert re.search(shown, text, re.DOTALL)


# The command line


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--ssppd {tmp}/absent", 1, "absent: no such file"),
        ("--ssppd {config}", 1, "is not an executable file"),
        ("--out {config}", 1, "cannot be the output folder"),
        ("--config {config}", 2, "go together"),
        ("--restart-command true", 2, "needs --config"),
        ("--config {config} {ports} --quick", 2, "do not go with ports"),
        ("--config {config} {ports}", 1, "a: cannot be used as a serial port"),
        ("--config {tmp}/master/ssppd.toml {ports}", 1, "link.key"),
    ],
)
def test_bad_input_gets_a_clear_error(tmp_path, flags, status, message):
    config = make_config(tmp_path)
    (tmp_path / "master" / "link.key").write_text('format = 1\nkey = "12"\n')
    ports = f"--plaintext-port {tmp_path}/a --ciphertext-port {tmp_path}/b"
    flags = flags.format(tmp=tmp_path, config=config, ports=ports).split()
    result = conformance(tmp_path / "out", *flags)
    assert result.returncode == status
    assert message in result.stderr


def test_ctrl_c_leaves_no_process_behind(tmp_path):
    pids = tmp_path / "pids"
    pids.touch()
    module = script(tmp_path, f"sleep 600 & echo $$ $! >>{pids}; wait")
    command = [*RIG, "conformance", "--out", tmp_path / "out", "--ssppd", module]
    with started(command, text=True) as rig:
        wait_until(pids.read_text, "a module to start")
        rig.send_signal(signal.SIGINT)
        assert "stopped" in rig.communicate()[1]
    assert rig.returncode == 130
    wait_until(lambda: all(map(has_ended, pids.read_text().split())), "the modules to end")
