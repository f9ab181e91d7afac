//! A site's inventory, over the line.

use sspp_appliance::engine::{FarInventory, Parameter, Values};
use sspp_appliance::keys::Fingerprint;
use sspp_appliance::version::{Build, release};

use crate::common::*;
use crate::line::*;
use crate::operator::*;

fn inventory(link: &mut Link, station: usize) -> FarInventory {
    match manage(link, station, Goal::Inventory) {
        Ok(Success::Inventory(far)) => far,
        other => panic!("{other:?}"),
    }
}

#[apply(in_usual_suites)]
fn an_inventory_crosses_every_slow_line_whole_and_matches_the_masters_record(suite: Suite) {
    for spec in [300, 1200].into_iter().flat_map(|baud| every_line(Dnp3, suite, baud)) {
        let (mut link, build) = (Link::running(spec), Build::new("0123456789ab"));
        link.operate(1usize, |engine, _| engine.build = build);
        let far = inventory(&mut link, 1);
        assert_eq!((far.version, far.build), (release(), build));
        assert_eq!(far.settings, Values::of(link.settings(1usize)));
        let site = unit(&link, 1);
        let record = link.operate(Master, |engine, _| engine.record_of(site));
        assert!(record.without(far.settings).is_empty());
        assert_eq!(record.get(Parameter::PlaintextBaud), None);
        assert_eq!(link.collisions(), 0);
    }
}

#[apply(in_usual_suites)]
fn a_fingerprint_is_of_the_key_at_both_ends_and_follows_a_rotation(suite: Suite) {
    let mut link = polled(drops(Dnp3, suite, 9600, 2));
    let mut seen = vec![inventory(&mut link, 2).fingerprint];
    for _ in 0..2 {
        let fingerprint = inventory(&mut link, 1).fingerprint;
        assert_eq!(
            records(&mut link, 1).map(|it| Fingerprint::of(&it.key)),
            [Some(fingerprint); 2]
        );
        assert!(!seen.contains(&fingerprint));
        seen.push(fingerprint);
        assert_eq!(manage(&mut link, 1, Goal::Rotate), Ok(Success::Rotated));
    }
}
