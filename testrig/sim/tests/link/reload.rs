//! Changing a running unit's sites and keys.

use crate::common::*;
use crate::line::*;
use crate::operator::*;

#[test]
fn a_reload_at_any_moment_of_an_exchange_costs_no_frame_and_no_session() {
    for (protocol, suite) in each_protocol_with(&KEYED_SUITES) {
        for spec in every_line(protocol, suite, 9600) {
            let mut link = polled(spec);
            let exchange = [(0, request_to(protocol, 17, 1)), (1, response_from(protocol, 17, 1))];
            for (from, frame) in exchange {
                link.send(from, &frame);
                for step in 0..150 {
                    link.run_for(ms(1));
                    for station in [0usize, 1] {
                        let mut settings = link.settings(station).clone();
                        settings.session.max_delay = ms(3000 + step);
                        link.reload(station, settings);
                    }
                }
                assert_eq!(octets(&link.take_heard(1usize - from)), frame);
            }
            assert_eq!(line_log(&mut link).len(), 2);
        }
    }
}

#[apply(in_usual_suites)]
fn revoking_and_adding_a_site_leaves_the_others_sessions_alone(suite: Suite) {
    for spec in both_duplexes(drops(ModbusRtu, suite, 9600, 3)) {
        let mut link = polled(spec);
        let (peer, record) = revoke(&mut link, 2);
        assert_eq!(poll(&mut link, 2), None);
        assert!(link.take_carried(Master).is_empty());
        assert!(poll(&mut link, 1).is_some() && poll(&mut link, 3).is_some());

        link.disk(Master).records.insert(peer.address, record);
        reload_master(&mut link, |settings| settings.peers.push(peer));
        (1..=3).for_each(|station| assert!(poll(&mut link, station).is_some()));
        let opened = Event::Protocol(sspp::Event::SessionOpened(unit(&link, 2)));
        assert_eq!(
            link.take_events(Master),
            [Event::Dropped(DropReason::NoRoute, Some(18)), opened]
        );
    }
}

#[test]
fn no_frame_from_a_site_comes_out_whole_after_it_is_revoked() {
    for suite in KEYED_SUITES {
        let frame = dnp3::frame(0x44, 1, 17, &[0xC0; 60]);
        for revoked_ms in (0..80).step_by(4) {
            let mut link = polled(drops(Dnp3, suite, 9600, 2));
            link.send(Master, &request_to(Dnp3, 17, 1));
            link.run_for(ms(150));
            link.send(1usize, &frame);
            link.run_for(ms(revoked_ms));
            revoke(&mut link, 1);
            link.run_for(seconds(5));
            assert_eq!(count_of(&frame, &heard(&mut link, Master)), 0, "{suite} {revoked_ms}");
            assert!(poll(&mut link, 2).is_some());
        }
    }
}

#[apply(in_usual_suites)]
fn a_frame_that_waits_for_a_clear_drop_is_not_sent_in_the_clear_once_that_is_protected(
    suite: Suite,
) {
    let mut link = polled(LinkSpec::new(Dnp3, suite, 9600).mixed(2, 2));
    let secret = request_to(Dnp3, 18, 7);
    link.hand_over(Master, Side::Plaintext, &[request_to(Dnp3, 17, 1), secret.clone()].concat());
    link.run_for(ms(5));
    reload_master(&mut link, |settings| {
        settings.clear_addresses = Default::default();
        settings.peers[0].scada_addresses = [17..=18].into_iter().collect();
    });
    link.run_for(seconds(2));
    assert_eq!(count_of(&secret, &octets(&link.take_carried(Master))), 0);
}

#[apply(in_usual_suites)]
fn an_old_unit_works_until_its_replacement_is_heard_and_never_after(suite: Suite) {
    for spec in every_line(Dnp3, suite, 9600) {
        for restarts_master in [false, true] {
            let mut link = polled(spec.clone());
            let (old_disk, new_disk) =
                (link.disk(1usize).clone(), prepare_replacement(&mut link, 1, false));
            assert!(poll(&mut link, 1).is_some());
            assert_eq!(
                manage(&mut link, 1, Goal::Rotate),
                Err(Failure::OwnKeys(KeyFault::Replacing))
            );
            link.power_off(1usize);
            if restarts_master {
                restart(&mut link, 0);
            }
            *link.disk(1usize) = new_disk;
            link.power_on(1usize);
            assert!(comes_back(&mut link, 1));
            let [master, site] = records(&mut link, 1);
            assert_eq!(master, site);
            assert!(link.take_events(Master).contains(&Event::KeyReplaced(unit(&link, 1))));
            *link.disk(1usize) = old_disk;
            restart(&mut link, 1);
            assert!(!comes_back(&mut link, 1));
        }
    }
}

#[apply(in_usual_suites)]
fn a_new_key_ends_that_sites_session_at_once(suite: Suite) {
    for spec in every_line(Dnp3, suite, 9600) {
        let mut link = polled(spec);
        let new_disk = prepare_replacement(&mut link, 1, true);
        link.send(1usize, &response_from(Dnp3, 17, 1));
        link.run_for(seconds(4));
        assert!(link.take_heard(Master).is_empty() && !comes_back(&mut link, 1));
        *link.disk(1usize) = new_disk;
        let settings = link.settings(1usize).clone();
        link.reload(1usize, settings);
        assert!(comes_back(&mut link, 1));
    }
}

#[apply(in_usual_suites)]
fn a_reload_at_any_moment_of_a_rotation_does_not_disturb_it(suite: Suite) {
    let mut link = running(Dnp3, suite, 9600);
    (0..2usize).for_each(|station| link.disk(station).task_time = ms(40));
    let result = manage_while(&mut link, 1, Goal::Rotate, |link| {
        link.run_for(ms(5));
        (0..2usize).for_each(|station| link.reload(station, link.settings(station).clone()));
    });
    assert_eq!(result, Ok(Success::Rotated));
}

#[apply(in_usual_suites)]
fn a_new_delay_limit_applies_to_the_open_session(suite: Suite) {
    let mut link = running(Dnp3, suite, 9600);
    let mut settings = link.settings(Field).clone();
    settings.session.max_delay = seconds(10);
    link.reload(Field, settings);
    let message = intercept(&mut link, Master, &request(Dnp3, 1));
    link.run_for(seconds(6));
    assert_eq!(outcome_of(&mut link, Master, &message), request(Dnp3, 1));
}
