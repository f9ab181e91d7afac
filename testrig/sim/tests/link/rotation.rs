//! Changing long-term keys over the line.

use crate::common::*;
use crate::line::*;
use crate::operator::*;

/// The promise that must hold at every instant.
fn master_has_the_sites_key(link: &mut Link, station: usize) -> bool {
    let [master, site] = records(link, station);
    master.key == site.key || master.next.is_some_and(|next| next.key == site.key)
}

fn is_settled(link: &mut Link, station: usize) -> bool {
    let [master, site] = records(link, station);
    master == site && master.next.is_none()
}

#[test]
fn a_rotation_leaves_one_new_key_at_both_ends_and_a_session_made_under_it() {
    for &suite in Suite::ALL {
        for spec in every_line(ModbusRtu, suite, 9600) {
            let mut link = polled(spec);
            let [old, _] = records(&mut link, 1);
            assert_eq!(manage(&mut link, 1, Goal::Rotate), Ok(Success::Rotated));
            let [new, _] = records(&mut link, 1);
            assert!(is_settled(&mut link, 1) && new.key != old.key && new.rotations == 1);
            for (station, peer) in [(0, unit(&link, 1)), (1, unit(&link, 0))] {
                let opened = Event::Protocol(sspp::Event::SessionOpened(peer));
                assert!(link.take_events(station).ends_with(&[Event::KeyRotated(peer), opened]));
            }
            link.stations().for_each(|station| restart(&mut link, station));
            assert!(comes_back(&mut link, 1));
        }
    }
}

#[test]
fn once_a_rotation_has_ended_neither_end_takes_a_message_of_the_old_session() {
    for spec in every_line(Dnp3, Suite::Ctr, 9600) {
        for (from, frame) in
            [(Master, request_to(Dnp3, 17, 1)), (Field, response_from(Dnp3, 17, 1))]
        {
            let mut link = polled(spec.clone().with(|s| s.session.max_delay = seconds(60)));
            link.set_tap(from, |_| None);
            link.send(from, &frame);
            link.run_for(seconds(3));
            link.clear_tap(from);
            let held = octets(&link.take_carried(from));
            assert_eq!(manage(&mut link, 1, Goal::Rotate), Ok(Success::Rotated));
            assert_eq!(outcome_of(&mut link, from, &held), NOTHING);
            assert!(link.take_events(from.other()).contains(&refused(Refusal::UnknownSession)));
        }
    }
}

#[test]
fn the_new_key_depends_on_the_units_random_values() {
    let new_key = |seed| {
        let mut link = Link::running(LinkSpec { seed, ..LinkSpec::new(Dnp3, Suite::Ctr, 9600) });
        assert!(manage(&mut link, 1, Goal::Rotate).is_ok());
        records(&mut link, 1)[0].key.clone()
    };
    assert_ne!(new_key(1), new_key(2));
}

#[test]
fn a_power_cut_at_either_end_at_any_moment_locks_nobody_out() {
    let mut states = std::collections::BTreeSet::new();
    for (seed, spec) in (0..).zip([
        LinkSpec::new(Dnp3, Suite::Compact, 19200),
        drops(Dnp3, Suite::Ctr, 19200, 1).half_duplex(),
    ]) {
        for victims in [&[0][..], &[1], &[0, 1]] {
            for cut_ms in (0..).step_by(30) {
                let mut link = polled(LinkSpec { seed: seed + cut_ms, ..spec.clone() });
                (0..2usize).for_each(|station| link.disk(station).task_time = ms(40));
                submit(&mut link, 1, Goal::Rotate);
                link.run_for(ms(cut_ms));
                let is_over = !link.take_finished().is_empty();
                victims.iter().for_each(|&station| restart(&mut link, station));
                let [master, site] = records(&mut link, 1);
                states.insert((master.rotations, master.next.is_some(), site.rotations));
                assert!(master_has_the_sites_key(&mut link, 1));
                assert!(comes_back(&mut link, 1), "{victims:?} at {cut_ms} ms");
                link.run_for(seconds(30));
                assert!(is_settled(&mut link, 1), "{victims:?} at {cut_ms} ms");
                if is_over {
                    break;
                }
            }
        }
    }
    // Each state that the two disks pass through was met.
    assert_eq!(states, [(0, false, 0), (0, true, 0), (0, true, 1), (1, false, 1)].into());
}

#[apply(in_usual_suites)]
fn a_rotation_survives_the_loss_of_any_of_its_messages(suite: Suite) {
    for spec in every_line(Dnp3, suite, 9600) {
        for (from, kind, skipped) in
            [(Master, ORD, 0), (Master, ORD, 1), (Field, RPT, 0), (Field, RPT, 1)]
        {
            let mut link = polled(spec.clone());
            let (mut recent, mut seen) = ([0; 5], 0);
            link.set_tap(from, move |octet| {
                let is_its_type = is_before_type(recent) && octet == kind;
                recent.rotate_left(1);
                recent[4] = octet;
                seen += usize::from(is_its_type);
                Some(if is_its_type && seen == skipped + 1 { 0 } else { octet })
            });
            assert_eq!(manage(&mut link, 1, Goal::Rotate), Ok(Success::Rotated));
            let events = link.take_events(from.other());
            assert!(
                [Refusal::Unsupported, Refusal::Damaged]
                    .iter()
                    .any(|&why| events.contains(&refused(why)))
            );
            assert!(is_settled(&mut link, 1) && poll(&mut link, 1).is_some());
        }
    }
}

#[apply(in_usual_suites)]
fn a_slow_disk_holds_up_no_poll(suite: Suite) {
    for spec in every_line(ModbusRtu, suite, 9600) {
        let mut link = polled(spec);
        (0..2usize).for_each(|station| link.disk(station).task_time = seconds(4));
        let result = manage_while(&mut link, 1, Goal::Rotate, |link| {
            assert!(poll_within(link, 1, ms(700)).is_some());
        });
        assert_eq!(result, Ok(Success::Rotated));
        assert!(!link.take_events(Field).contains(&refused(Refusal::BadControlTag)));
    }
}

#[test]
fn a_disk_that_fails_at_any_step_locks_nobody_out() {
    for fault in [DiskFault::ReadOnly, DiskFault::Lying] {
        for (station, from_ms) in
            (0..2usize).flat_map(|at| (0..600).step_by(25).map(move |ms| (at, ms)))
        {
            let mut link = running(Dnp3, Suite::Ctr, 9600);
            (0..2usize).for_each(|station| link.disk(station).task_time = ms(40));
            let fails_at = link.now() + ms(from_ms);
            let step = |link: &mut Link| {
                if link.now() >= fails_at {
                    link.disk(station).fault = fault;
                }
                link.run_for(ms(5));
                assert!(master_has_the_sites_key(link, 1), "{fault:?} {station} {from_ms}");
            };
            manage_while(&mut link, 1, Goal::Rotate, step).ok();
            link.disk(station).fault = fault;
            let whose = [Failure::OwnKeys, Failure::FarKeys][station];
            assert_eq!(
                manage_while(&mut link, 1, Goal::Rotate, step),
                Err(whose(KeyFault::CannotStore))
            );
            assert!(poll(&mut link, 1).is_some());
            link.disk(station).fault = DiskFault::None;
            link.stations().for_each(|station| restart(&mut link, station));
            assert!(comes_back(&mut link, 1));
            assert!(manage(&mut link, 1, Goal::Rotate).is_ok() && is_settled(&mut link, 1));
        }
    }
}

#[test]
fn a_key_file_that_someone_has_changed_is_not_written_over() {
    let mut link = running(Dnp3, Suite::Ctr, 9600);
    let (site, installed) = (unit(&link, 1), KeyRecord::new([7; 32].into(), 0));
    link.disk(Master).records.insert(site, installed.clone());
    assert_eq!(manage(&mut link, 1, Goal::Rotate), Err(Failure::OwnKeys(KeyFault::FileChanged)));
    assert_eq!(records(&mut link, 1)[0], installed);
}

#[apply(in_usual_suites)]
fn a_disk_image_from_before_a_rotation_is_refused_and_status_says_so(suite: Suite) {
    for spec in every_line(Dnp3, suite, 9600) {
        let mut link = polled(spec);
        let image = link.disk(1usize).clone();
        assert!(manage(&mut link, 1, Goal::Rotate).is_ok() && comes_back(&mut link, 1));
        *link.disk(1usize) = image;
        restart(&mut link, 1);
        assert!(!comes_back(&mut link, 1));
        let diagnosis = |link: &mut Link, at: Role| link.health(at).first_diagnosis();
        assert_eq!(diagnosis(&mut link, Master), Some(Diagnosis::WrongKey));
        // The field unit can tell only from a control message.
        assert_eq!(diagnosis(&mut link, Field), Some(Diagnosis::SiteSilent));
        assert!(manage(&mut link, 1, Goal::Ping).is_err());
        assert_eq!(diagnosis(&mut link, Field), Some(Diagnosis::WrongKey));
    }
}

#[apply(in_usual_suites)]
fn a_rotation_of_many_sites_with_power_cuts_at_random_loses_none(suite: Suite) {
    rotate_with_power_cuts(suite, 30);
}

#[test]
#[ignore = "takes minutes"]
fn a_rotation_of_200_sites_with_power_cuts_at_random_loses_none() {
    USUAL_SUITES.into_iter().for_each(|suite| rotate_with_power_cuts(suite, 200));
}

fn rotate_with_power_cuts(suite: Suite, site_count: usize) {
    let mut link = Link::running(drops(Dnp3, suite, 9600, site_count));
    link.stations().for_each(|station| link.disk(station).task_time = ms(60));
    let (mut rng, mut cuts) = (fastrand::Rng::with_seed(7), [0; 2]);
    let (mut due, mut runs): (Vec<usize>, _) = ((1..=site_count).collect(), 0);
    while !due.is_empty() {
        runs += 1;
        assert!(runs < 10, "{due:?} are still missed");
        due.retain(|&site| {
            let id = submit(&mut link, site, Goal::Rotate);
            loop {
                link.run_for(ms(rng.u64(1..100)));
                assert!(master_has_the_sites_key(&mut link, site));
                if let Some(result) = result_of(&mut link, id) {
                    return result.is_err();
                }
                let victim = match rng.u8(..200) {
                    0 => 0,
                    1..=3 => site,
                    _ => continue,
                };
                cuts[victim.min(1)] += 1;
                restart(&mut link, victim);
                if victim == 0 {
                    return true;
                }
            }
        });
    }
    assert!(
        cuts[0] >= site_count / 10 && cuts[1] >= site_count / 3 && runs > 1,
        "{cuts:?} in {runs} runs"
    );
    link.stations().for_each(|station| link.power_off(station));
    link.stations().for_each(|station| link.power_on(station));
    let mut keys = std::collections::BTreeSet::new();
    for site in 1..=site_count {
        assert!(is_settled(&mut link, site) && poll(&mut link, site).is_some(), "{site}");
        let [record, _] = records(&mut link, site);
        assert!(record.rotations > 0 && keys.insert(*record.key));
    }
    println!("{cuts:?} power cuts of the master unit and of sites, in {runs} runs");
}

#[test]
fn a_rotation_on_an_idle_shared_line_takes_little_more_than_its_octets() {
    let mut link = polled(drops(ModbusRtu, Suite::Compact, 9600, 3).half_duplex());
    link.run_for(seconds(5));
    let start = link.now();
    (1..=3)
        .for_each(|site| assert_eq!(manage(&mut link, site, Goal::Rotate), Ok(Success::Rotated)));
    let octet_count = link.stations().map(|station| link.take_carried(station).len()).sum();
    let wire_time = link.settings(Master).ciphertext.characters(octet_count);
    assert!(link.now().since(start) < wire_time * 3 / 2, "{:?}", link.now().since(start));
}
