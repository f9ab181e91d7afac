"""The Rust and the reference must agree on generated and damaged messages."""

import inspect

import pytest

from sspp_rig.crosscheck import differential
from sspp_rig.crosscheck.differential.damage import ANY, DAMAGES
from sspp_rig.crosscheck.differential.generator import MESSAGES_PER_SCRIPT, UNDAMAGED
from sspp_rig.crosscheck.differential.world import PLACES, place_of
from sspp_rig.crosscheck.player import ScriptedModule
from sspp_rig.reference import Reason
from sspp_rig.reference.checks import Checks
from sspp_rig.reference.delta import ReplyForm

SEEDS = range(100_000 // MESSAGES_PER_SCRIPT)
LONG_SEEDS = range(10_000, 10_000 + 1_000_000 // MESSAGES_PER_SCRIPT)
SEEDS_PER_TEST = 100

# Rates are each implementation's choice.
CHECKS = {name for name, _ in inspect.getmembers(Checks, inspect.isfunction)}
CHECKS -= {"rate_allows"}
# The last two show as `discarded`.
REASONS = set(Reason) - {Reason.RATE_LIMITED, Reason.BAD_FRAME, Reason.NOT_A_BROADCAST}
EVENTS = {"opened", "closed", "lost", "released", "stale", "discarded"}
SENDINGS = {f"send {what}" for what in ("OPN", "CLS", "DTA", "long DTA", "broadcast", "answer")}
SENDINGS |= {"send first fragment of OPN", "send fragment", "send token"}
SENDINGS |= {f"send {what} with a queue time" for what in ("DTA", "long DTA", "broadcast")}
FORMS = {"whole poll", "no poll", "reference", "reference with a difference"}
FORMS |= {f"reply: {form.name}" for form in ReplyForm}
AT_A_LIMIT = {
    "nearly late",
    "nearly ahead",
    "timestamp near the floor",
    "extended body",
    "reordering",
}


def parts(seeds, seeds_per_part):
    starts = range(0, len(seeds), seeds_per_part)
    return pytest.mark.parametrize(
        "seeds", [seeds[i : i + seeds_per_part] for i in starts], ids=str
    )


def check_agreement(seeds):
    report = differential.run(seeds)
    assert not report.disagreements, "\n\n".join(map(str, report.disagreements))

    tally = report.tally
    assert tally.total() == len(seeds) * MESSAGES_PER_SCRIPT
    assert 0.35 < sum(n for (*_, accepted), n in tally.items() if accepted) / tally.total() < 0.65
    assert {kind for kind, _, accepted in tally if accepted} >= set(ANY)
    assert {kind for kind, _, accepted in tally if not accepted} >= set(ANY)
    refused = {damage for _, damage, accepted in tally if not accepted}
    assert {damage for _, damage, _ in tally} == {UNDAMAGED, *(damage.name for damage in DAMAGES)}
    assert refused & {damage for _, damage, accepted in tally if accepted} >= AT_A_LIMIT
    assert set(report.seen) >= {*(reason.name for reason in REASONS), *EVENTS, *SENDINGS, *PLACES}
    assert set(report.seen) >= FORMS


@parts(SEEDS, SEEDS_PER_TEST)
def test_the_implementations_agree(seeds):
    check_agreement(seeds)


@pytest.mark.long
@parts(LONG_SEEDS, 4 * SEEDS_PER_TEST)
@pytest.mark.timeout(900)
def test_the_implementations_agree_on_a_million_more(seeds):
    check_agreement(seeds)


def first_disagreement(seeds, module_class):
    found = (differential.run([seed], module_class).disagreements for seed in seeds)
    return next((disagreements[0] for disagreements in found if disagreements), None)


def without(check):
    return type("Lax", (ScriptedModule,), {check: lambda *_, **__: True})


@pytest.mark.parametrize("check", sorted(CHECKS))
def test_a_reference_with_one_check_off_is_found_out(check):
    # A device on a shared line makes every check.
    seeds = [seed for seed in SEEDS if place_of(seed) == "shared-device"]
    assert first_disagreement(seeds, without(check))


def test_a_disagreement_gives_its_seed_and_octets_and_recurs():
    found = first_disagreement(SEEDS, without("data_tag_is_right"))
    assert f"seed {found.seed}, step {found.index}" in str(found)
    assert found.steps[-1].request["line"] in str(found)
    assert first_disagreement([found.seed], without("data_tag_is_right")) == found
