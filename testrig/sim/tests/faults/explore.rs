//! The exploration, with one fault. `make test-explore` goes deeper.

use std::process::{Command, Output};

use sspp::{Refusal, Suite};
use sspp_sim::explore::{Bound, Case, FaultKind, LineKind, Scenario, Tally, explore};

fn with_one_fault(case: Case) -> Tally {
    explore(case, &Bound::of_any_kind(1)).unwrap_or_else(|failure| panic!("{failure}"))
}

fn kinds_tried(tally: &Tally) -> Vec<FaultKind> {
    tally.runs_by_last_fault.keys().copied().collect()
}

#[test]
fn no_single_fault_breaks_a_handshake_or_a_rekey() {
    let rotates =
        |case: &Case| matches!(case.scenario, Scenario::Rotation | Scenario::SecondRotation);
    // X25519 makes a compact run four times as long.
    let is_quick = |case: &Case| case.suite == Suite::Ctr || case.scenario == Scenario::BothCall;
    let cases = Case::all().into_iter().filter(|case| !rotates(case) && is_quick(case));
    let tallies: Vec<_> = cases.map(with_one_fault).collect();
    let mut kinds = Bound::of_any_kind(1).kinds;
    kinds.retain(|&kind| kind != FaultKind::Disk);
    assert!(tallies.iter().all(|tally| kinds_tried(tally) == kinds));
    // Or the faults missed, and this would show nothing.
    let met = [
        Refusal::Reflected,
        Refusal::Replayed,
        Refusal::Unasked,
        Refusal::UnknownSession,
        Refusal::UnknownGroup,
        Refusal::Late,
        Refusal::SlowHandshake,
    ];
    for refusal in met {
        assert!(tallies.iter().any(|tally| tally.refusals.contains(&refusal)), "{refusal:?}");
    }
}

#[test]
fn no_single_fault_breaks_a_rotation() {
    let tally = with_one_fault(Case {
        scenario: Scenario::Rotation,
        suite: Suite::Ctr,
        line: LineKind::Pair,
    });
    assert_eq!(kinds_tried(&tally), Bound::of_any_kind(1).kinds);
    // Some message met a unit that held the other key.
    assert!(tally.refusals.contains(&Refusal::BadControlTag));
}

fn trace(choices: &[&str]) -> Output {
    let flags = "explore --line pair --scenario both-call --suite compact --trace".split(' ');
    Command::new(env!("CARGO_BIN_EXE_sspp-sim")).args(flags).args(choices).output().unwrap()
}

#[test]
fn the_same_choices_give_the_same_run() {
    let choices = ["0:lose", "2:cut-field"];
    let output = trace(&choices);
    assert!(output.status.success());
    assert_eq!(trace(&choices), output);
    assert_ne!(trace(&choices[..1]), output);
}

#[test]
fn a_choice_that_is_not_on_offer_fails_and_prints_its_command() {
    for choice in ["0:failed-write", "999:lose"] {
        let output = trace(&[choice]);
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(!output.status.success() && printed.contains("breach [determinism]"));
        assert!(printed.ends_with(&format!("--suite compact --trace {choice}\n")));
    }
}
