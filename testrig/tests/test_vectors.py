"""The reference against docs/vectors.json. `testrig/sim/tests/vectors.rs` checks the Rust."""

import hashlib
import json
import runpy
import subprocess
from pathlib import Path

import pytest

from sspp_rig import binaries
from sspp_rig.crosscheck.player import Player
from sspp_rig.crosscheck.spec import address_for
from sspp_rig.crosscheck.vectors import intermediates
from sspp_rig.crosscheck.vectors.conversation import outcome_of
from sspp_rig.reference.settings import NS_PER_MS, PROTOCOLS, SUITES

CASES = json.loads((Path(__file__).parents[2] / "docs" / "vectors.json").read_text())["cases"]

# The SHA-256 of the first so many cases. They freeze wire version 1: add a line, and change none.
FROZEN = {
    32: "da2bf4bc171496c981ea9e1b7bbc3c6911e121f9fd6bb5a6777d245696491e22",
    40: "1c90cf24e88add9eb00b71889ba9d30dca27bf7caaa5eb7c081caa0dc4c16057",
    52: "1d81f45ac4f3e6dff87cdb0beac44040dfcb873aadfae8023356a46a0a946c64",
    60: "3051ae462f1fd8eda03558f8209ebcd28bddba4113472529f9ccc9b17c0501cc",
    66: "5753fb33bf817b8a65576a8281789d411250017c1843c589fb1c9610a972223f",
    77: "964f76a67e4bbda409ad391534bb1259d338def8d9cedfcc35ad26da434926b8",
    82: "9f6f5e4dbb7957ee3be7a68996441a6786dbda6ddaf030ac31d4a436a2f04d81",
    89: "cc2e7aa6e440b75de7f7a36f814e741858e9eb6d00d1efb8ad19c5f7a501021e",
}


@pytest.mark.parametrize(("count", "sha_256"), FROZEN.items())
def test_published_vectors_have_not_changed(count, sha_256):
    text = json.dumps(CASES[:count], sort_keys=True)
    assert hashlib.sha256(text.encode()).hexdigest() == sha_256


def test_the_generator_writes_the_file(capsys):
    """It also checks the reason for each refusal, which the file does not hold."""
    runpy.run_module("sspp_rig.crosscheck.vectors")
    assert json.loads(capsys.readouterr().out)["cases"] == CASES


def test_every_case_is_frozen():
    assert len(CASES) == max(FROZEN)


def test_every_suite_form_and_message_is_sent():
    sent = [(c["modules"][0], m) for c in CASES for m in c["messages"] if "from" in m]
    for suite in SUITES:
        kinds = {message["send"] for module, message in sent if module["suite"] == suite}
        assert kinds >= {"OPN", "ACK", "BEG", "DTA", "abandoned DTA", "broadcast", "CLS"}
        assert any("number" in message for module, message in sent if module["suite"] == suite)
    compact = [(module, m) for module, m in sent if m["line"].startswith("fad")]
    assert {message["line"][3] for _, message in compact} == set("012345678")
    assert {module["protocol"] for module, _ in compact} == set(PROTOCOLS)
    assert {module["tag_octets"] for module, _ in compact} == {8, 16}
    assert {m["body"][:2] for _, m in sent if m["send"] == "ERR"} == {"01", "02", "03"}


def check_sending(sender, message):
    sender.random = dict(message.get("random", {}))
    if "frame" in message:
        assert sender.payload(message).hex() == message["payload"]
    assert sender.send(message, message["sent_ms"] * NS_PER_MS) == {"sent": [message["line"]]}
    line = bytes.fromhex(message["line"])
    expected = {name: message[name] for name in intermediates.NAMES if name in message}
    to = message["to"]
    assert intermediates.intermediates(sender.side(to), to, message["send"], line) == expected


def check_receiving(receiver, message, following):
    # The reference draws an answer's share, or an ERR's nonce, as the cause arrives.
    receiver.random = dict(
        following["random"] if "answer" in message else message.get("answer_random", {})
    )
    at_ns = message["arrives_ms"] * NS_PER_MS
    observed = receiver.receive(bytes.fromhex(message["line"]), at_ns)
    assert outcome_of(receiver, observed) == message["outcome"]
    assert observed.get("effects") == message.get("session")
    assert observed.get("learns") == message.get("learns")
    for accepted in observed.get("accepted", ()):
        assert accepted["payload"] == message["payload"]
        assert accepted["number"] == message.get("number")
        assert accepted["frame"] in (None, message.get("frame"))
    if "answer" in message:
        assert (following["send"], following["from"]) == (message["answer"], message["to"])
    else:
        assert receiver.send({"send": "answer"}, at_ns) == {}


def play(case, player_class):
    players = {spec["address"]: player_class(spec) for spec in case["modules"]}
    messages = case["messages"]
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        print(message["what"])
        if "from" in message:
            to = address_for(case["modules"], message["from"], message["to"])
            check_sending(players[message["from"]], message | {"to": to})
        if message["outcome"] != "not-received":
            check_receiving(players[message["to"]], message, following)
    return players


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_reference_sends_and_receives_as_the_file_says(case):
    play(case, Player)


class Recorder(Player):
    """Keeps each step as a request to `sspp-sim play`, with its own result."""

    def __init__(self, spec):
        super().__init__(spec)
        self.steps, self.results = [], []

    def send(self, request, at_ns):
        names = ("send", "to", "random", "frame", "number", "raise", "alarm")
        step = {name: request[name] for name in names if name in request}
        if step["send"] in ("ACK", "BEG", "ERR"):
            step = {"send": "answer", "random": step["random"]}
        return self._keep(step, at_ns, super().send(request, at_ns))

    def receive(self, line, at_ns):
        result = super().receive(line, at_ns)
        drawn = {"answer_random": self.answer_random} if self.answer_random else {}
        return self._keep({"line": line.hex(), **drawn}, at_ns, result)

    def _keep(self, step, at_ns, result):
        self.steps.append(step | {"at_ns": at_ns})
        self.results.append(result)
        return result


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if "two masters" in case["name"] or "alarm" in case["name"]],
    ids=lambda case: case["name"],
)
def test_the_rust_plays_each_module_of_two_masters_and_of_alarms(case):
    for spec, player in zip(case["modules"], play(case, Recorder).values(), strict=True):
        script = json.dumps({"module": spec, "steps": player.steps})
        output = subprocess.check_output([binaries.find("sspp-sim"), "play"], input=script.encode())
        assert json.loads(output) == player.results
