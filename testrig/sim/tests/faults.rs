//! A few seconds of the fault simulation. `make test-faults` runs it at length.

#[path = "faults/explore.rs"]
mod explore;

use std::collections::BTreeSet;
use std::process::Command;

use sspp::Suite;
use sspp_appliance::engine::Topology;
use sspp_sim::faults::{Campaign, Fault, Plan, run};
use sspp_sim::frames::{every_protocol, is_allowed, is_iec101};
use sspp_sim::world::breach::Checker;
use sspp_sim::world::tally::{Count, Tally};

fn campaign(seed: u64, frames: u64) -> Tally {
    Campaign { seed, frames, suite: None, standby: false, keep_going: false, trace: false }
        .run(|failure| panic!("{failure}"))
}

#[test]
fn every_promise_holds_in_every_suite() {
    let mut tally = campaign(0, 70_000);
    // Few lines can have a single character that nobody asked for.
    let has_them = |&seed: &u64| {
        let Plan { line, faults, .. } = Plan::draw(seed, None);
        let unsolicited = faults.iter().filter(|planned| planned.fault == Fault::Unsolicited);
        line.is_shared() && is_iec101(line.protocol) && unsolicited.count() > 20
    };
    (0..10_000).filter(has_them).take(3).for_each(|seed| tally.merge(&campaign(seed, 1)));
    // Or the faults missed, and this would show nothing.
    let met = [
        Count::FramesPlanted,
        Count::Impersonations,
        Count::LossesReported,
        Count::RefusedAsUnasked,
        Count::QueueTimesStated,
        Count::FragmentsSent,
        Count::AlarmsLearned,
        Count::StatusesJudged,
        Count::CollidedOctets,
        Count::ImagesRestored,
        Count::TablesDamaged,
        Count::ShortenedMessages,
        Count::KeysRotated,
        Count::Takeovers,
        Count::FloodsJudged,
        Count::KeystreamsCompared,
        Count::RefusedForTag,
        Count::RefusedAsReplayed,
        Count::RefusedAsLate,
        Count::SpoiltOctets,
    ];
    for count in met {
        assert!(tally.get(count) >= 10, "{count:?}\n{tally}");
    }
    assert!(tally.get(Count::FramesDelivered) > tally.get(Count::FramesSent) / 2, "{tally}");
    // Few lines release early.
    let seed = (0..10_000).find(|&seed| Plan::draw(seed, None).line.releases_early()).unwrap();
    assert!(campaign(seed, 1).get(Count::EarlyReleasesRegained) > 0);
}

#[test]
fn the_seeds_draw_every_suite_and_protocol_on_every_kind_of_line() {
    let kind = |seed| {
        let line = Plan::draw(seed, None).line;
        let (topology, duplex) = (line.settings().topology, line.settings().duplex);
        (line.suite.name(), line.protocol as u8, topology.name(), duplex.name())
    };
    let lines = |protocol| Topology::ALL.iter().filter(|&&each| is_allowed(protocol, each)).count();
    let count = Suite::ALL.len() * every_protocol().map(lines).sum::<usize>() * 2;
    assert_eq!((0..10_000).map(kind).collect::<BTreeSet<_>>().len(), count);
}

#[test]
fn a_failing_seed_fails_again_at_the_same_instant() {
    let mut plan = Plan::draw(0, None);
    plan.polls = 100;
    // Its device's frames now go out in the clear, where the checkers expect suite 1.
    plan.line.spec = plan.line.spec.with(|settings| settings.session.suite = Suite::Cleartext);
    let (tally, failure) = run(&plan, false);
    assert_eq!(run(&plan, false), (tally, failure.clone()));
    let failure = failure.unwrap();
    assert_eq!(failure.breach.checker, Checker::Secret);
    assert!(failure.to_string().ends_with("replay: sspp-sim faults --seed 0 --suite 1 --frames 1"));
}

#[test]
fn the_replay_command_repeats_a_seed_octet_for_octet() {
    let replay = |seed| {
        let flags = ["faults", "--seed", seed, "--suite", "compact-cut-through", "--frames", "1"];
        let output = Command::new(env!("CARGO_BIN_EXE_sspp-sim")).args(flags).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    // The tally has a digest of every octet and its time.
    let tally = campaign(5, 1).to_string();
    assert!(replay("5").starts_with(&tally));
    assert!(!replay("6").starts_with(&tally));
}
