//! A few seconds of the differential test. `make test-differential` runs it at length.

use std::collections::BTreeSet;
use std::time::Duration;

use sspp::Suite;
use sspp_sim::differential::{Campaign, Case, PROTOCOLS, Quirk, compare};

const KINDS_OF_LINE: usize = 6;

#[test]
fn the_units_do_no_worse_than_the_cable() {
    let report = Campaign { seed: 0, polls: 14_000, trace: false }.run();
    assert!(report.failures.is_empty(), "{report}");
    // Or the devices gave no trouble, and this would show nothing.
    assert_eq!(report.sums.len(), 2 * PROTOCOLS.len());
    assert!(report.sums.values().all(|sums| sums.cable.lost > 50 && sums.units.races > 20));
    assert!(report.sums.values().map(|sums| sums.cable.wrong).sum::<u64>() > 20, "{report}");
}

#[test]
fn the_first_seeds_draw_every_suite_and_protocol_on_every_kind_of_line() {
    let count = Suite::ALL.len() * PROTOCOLS.len() * KINDS_OF_LINE;
    let kind = |seed| {
        let case = Case::draw(seed);
        (case.settings().session.suite.name(), case.protocol().name(), case.line as u8)
    };
    // IEC 101 has no mixed line.
    let drawn = (0..count as u64).map(kind).collect::<BTreeSet<_>>();
    assert_eq!(drawn.len(), count - Suite::ALL.len());
}

#[test]
fn it_finds_fault_with_a_fixed_hold_off() {
    let has_deaf_device =
        |case: &Case| case.quirk == Quirk::Deaf && case.protocol().properties().has_master_timeout;
    let is_worse = |case: &Case| {
        let spec = case.spec.clone().with(|s| s.hold_off = Some(Duration::from_secs(1)));
        let case = Case { spec, ..case.clone() };
        compare(&case, false).fault(&case).is_some()
    };
    assert!((0..).map(Case::draw).filter(has_deaf_device).take(12).filter(is_worse).count() >= 3);
}
