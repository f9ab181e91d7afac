//! Who holds a group's keys, and when they are replaced.

use sspp_appliance::config::check_broadcast;

use crate::broadcast::{broadcast, copies, send_and_count};
use crate::common::*;
use crate::line::*;
use crate::operator::*;

fn three_sites(suite: Suite) -> impl Iterator<Item = (Broadcast, Link)> {
    let lines = move |mode| both_duplexes(drops(Dnp3, suite, 9600, 3).with_broadcast(mode));
    MODES.into_iter().flat_map(move |mode| lines(mode).map(|spec| (mode, polled(spec))))
}

fn awaiting(link: &mut Link) -> usize {
    link.health(Master).sites_awaiting_group
}

#[apply(in_usual_suites)]
fn after_a_revocation_only_the_other_sites_get_broadcasts_and_no_poll_is_lost(suite: Suite) {
    for (mode, mut link) in three_sites(suite) {
        revoke(&mut link, 2);
        assert_eq!(awaiting(&mut link), 2);
        assert!([1, 3, 1, 3].iter().all(|&station| poll(&mut link, station).is_some()));
        link.run_for(seconds(10));
        assert_eq!(awaiting(&mut link), 0);
        assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1, 0, 1], "{mode:?}");
        assert!(reported(&mut link, 2, refused(Refusal::UnknownGroup)));
    }
}

#[apply(in_usual_suites)]
fn sites_that_are_polled_without_a_pause_get_the_new_keys(suite: Suite) {
    for (mode, mut link) in three_sites(suite) {
        revoke(&mut link, 2);
        assert!([1, 3].repeat(10).iter().all(|&station| poll(&mut link, station).is_some()));
        assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1, 0, 1], "{mode:?}");
    }
}

#[apply(in_usual_suites)]
fn a_site_that_was_off_during_a_revocation_rejoins_unaided(suite: Suite) {
    for (mode, mut link) in three_sites(suite) {
        link.power_off(3usize);
        revoke(&mut link, 2);
        link.run_for(seconds(60));
        assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1, 0, 0], "{mode:?}");
        link.power_on(3usize);
        assert!(comes_back(&mut link, 3));
        assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1, 0, 1], "{mode:?}");
    }
}

#[apply(in_usual_suites)]
fn a_site_that_lost_the_message_with_the_new_keys_gets_them_again(suite: Suite) {
    for (mode, mut link) in three_sites(suite) {
        lose(&mut link, Master, BEG, 2);
        revoke(&mut link, 2);
        link.run_for(seconds(10));
        assert!(comes_back(&mut link, 1) && comes_back(&mut link, 3));
        assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1, 0, 1], "{mode:?}");
    }
}

#[apply(in_usual_suites)]
fn a_broadcast_of_the_old_group_is_refused_once_a_site_has_the_new_one(suite: Suite) {
    for (mode, mut link) in three_sites(suite) {
        let mut patient = link.settings(Field).clone();
        patient.session.max_delay = seconds(60);
        link.reload(Field, patient);
        let old = intercept(&mut link, Master, &broadcast(Dnp3));
        revoke(&mut link, 2);
        link.run_for(seconds(10));
        link.inject(Master, &old);
        assert_eq!(copies(&mut link, &broadcast(Dnp3)), [0; 3], "{mode:?}");
        assert!(reported(&mut link, 1, refused(Refusal::UnknownGroup)));
    }
}

#[apply(in_usual_suites)]
fn replacing_a_unit_renews_the_group_and_a_rotation_or_a_plain_reload_does_not(suite: Suite) {
    for is_at_once in [true, false] {
        for (mode, mut link) in three_sites(suite) {
            assert_eq!(manage(&mut link, 1, Goal::Rotate), Ok(Success::Rotated));
            reload_master(&mut link, |_| {});
            link.run_for(seconds(10));
            assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1; 3], "{mode:?}");
            assert!(!link.take_events(3usize).iter().any(is_opening));

            *link.disk(1usize) = prepare_replacement(&mut link, 1, is_at_once);
            restart(&mut link, 1);
            assert!(comes_back(&mut link, 1));
            link.run_for(seconds(10));
            assert!(link.take_events(3usize).iter().any(is_opening), "{mode:?} {is_at_once}");
            assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1; 3], "{mode:?}");
        }
    }
}

#[apply(in_usual_suites)]
fn a_site_that_needs_a_proof_takes_either_kind_and_no_broadcast_without_one(suite: Suite) {
    for (sent, expected) in MODES.into_iter().zip([[1, 0, 0], [1; 3], [1; 3]]) {
        let mut spec = drops(Dnp3, suite, 9600, 3).with_broadcast(sent);
        (1..).zip(MODES).for_each(|(station, mode)| spec.settings[station].broadcast = mode);
        let mut link = polled(spec);
        assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), expected, "{sent:?}");
        assert!((1..=3).all(|station| poll(&mut link, station).is_some()));
    }
}

#[apply(in_usual_suites)]
fn a_poll_right_behind_a_broadcast_comes_out_behind_it_on_the_longest_lines_allowed(suite: Suite) {
    for (mode, baud, count) in [
        (Broadcast::PerSite, 1200, 29),
        (Broadcast::PerSite, 9600, 128),
        (Broadcast::Signed, 1200, 64),
    ] {
        let spec = drops(Dnp3, suite, baud, count).half_duplex().with_broadcast(mode);
        check_broadcast(&spec.settings[0], count).unwrap();
        let mut link = Link::running(spec);
        link.run_for(seconds(600));
        let frames = [broadcast(Dnp3), request_to(Dnp3, address_of(count), 1)].concat();
        link.send(Master, &frames);
        link.run_for(seconds(10));
        assert_eq!(octets(&link.take_heard(count)), frames, "{mode:?} {baud}");
        assert!((1..count).all(|station| octets(&link.take_heard(station)) == broadcast(Dnp3)));
    }
}

#[apply(in_usual_suites)]
fn an_idle_line_gets_the_new_keys_after_each_revocation_though_a_call_is_lost(suite: Suite) {
    for (mode, mut link) in three_sites(suite) {
        revoke(&mut link, 3);
        link.run_for(seconds(10));
        assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1, 1, 0], "{mode:?}");
        lose(&mut link, Master, OPN, 1);
        revoke(&mut link, 2);
        link.run_for(ms(500));
        assert_eq!(awaiting(&mut link), 1);
        link.run_for(seconds(10));
        assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1, 0, 0], "{mode:?}");
    }
}

#[apply(in_usual_suites)]
fn the_longest_line_that_a_cap_on_key_down_time_allows_gets_its_broadcasts(suite: Suite) {
    let spec = |count| {
        drops(Dnp3, suite, 9600, count)
            .half_duplex()
            .with_broadcast(Broadcast::PerSite)
            .with(|s| s.ciphertext_wiring.max_key_down = Some(seconds(1)))
    };
    let is_allowed = |&count: &usize| check_broadcast(&spec(count).settings[0], count).is_ok();
    let count = (1..=128).take_while(is_allowed).last().unwrap();
    assert!((50..128).contains(&count));
    let mut link = Link::running(spec(count));
    link.run_for(seconds(600));
    let frame = dnp3::frame(0xC4, 0xFFFF, 1, &[0; 18]);
    assert_eq!(frame.len(), 32);
    assert_eq!(send_and_count(&mut link, &frame), [1; 3]);
}

#[apply(in_usual_suites)]
fn a_longer_delay_limit_needs_a_restart_only_where_it_sets_the_cap_on_key_down_time(suite: Suite) {
    for mode in MODES {
        let needs = both_duplexes(drops(Dnp3, suite, 9600, 3).with_broadcast(mode)).map(|spec| {
            let mut patient = spec.settings[0].clone();
            patient.session.max_delay *= 2;
            assert_eq!(patient.needs_restart_for(&spec.settings[0]), None);
            spec.settings[0].needs_restart_for(&patient).is_some()
        });
        assert_eq!(needs, [false, mode != Broadcast::Group]);
    }
}

#[apply(in_usual_suites)]
fn a_restarted_site_that_nobody_polls_gets_broadcasts_again_within_a_minute(suite: Suite) {
    for (baud, restarted) in [(1200, 3..=3), (9600, 3..=3), (1200, 1..=3), (9600, 1..=3)] {
        for spec in both_duplexes(drops(Dnp3, suite, baud, 3).with_broadcast(Broadcast::PerSite)) {
            for seed in 0..5 {
                let mut link = polled(LinkSpec { seed, ..spec.clone() });
                restarted.clone().for_each(|station| link.power_on(station));
                link.run_for(seconds(55));
                assert_eq!(send_and_count(&mut link, &broadcast(Dnp3)), [1; 3], "{baud} {seed}");
            }
        }
    }
}

#[apply(in_usual_suites)]
fn a_site_that_rejoins_leaves_a_busy_line_alone_and_seldom_calls_a_dead_master_unit(suite: Suite) {
    for spec in both_duplexes(drops(Dnp3, suite, 9600, 3).with_broadcast(Broadcast::PerSite)) {
        let mut link = polled(spec);
        link.power_on(3);
        for _ in 0..200 {
            assert!(poll(&mut link, 1).is_some());
            link.run_for(ms(500));
        }
        assert_eq!(link.take_carried(3), []);
        link.power_off(Master);
        link.run_for(seconds(3600));
        let calls = line_log(&mut link).iter().filter(|message| message.1 == 3).count();
        assert!((5..=12).contains(&calls), "{calls}");
    }
}

#[apply(in_usual_suites)]
fn a_reload_of_the_master_unit_alone_changes_per_site_to_signed(suite: Suite) {
    let mut link = polled(drops(Dnp3, suite, 9600, 3).with_broadcast(Broadcast::PerSite));
    let message_len = |link: &mut Link| {
        link.run_for(seconds(5));
        link.take_carried(Master);
        assert_eq!(send_and_count(link, &broadcast(Dnp3)), [1; 3]);
        link.take_carried(Master).len()
    };
    let before = message_len(&mut link);
    reload_master(&mut link, |settings| settings.broadcast = Broadcast::Signed);
    assert!(message_len(&mut link) > before + 25);
}

#[apply(in_usual_suites)]
fn forty_sites_that_restart_together_rejoin_within_a_minute(suite: Suite) {
    let mut link =
        polled(drops(Dnp3, suite, 9600, 40).with_broadcast(Broadcast::Signed).half_duplex());
    (1..=40).for_each(|station| link.power_on(station));
    link.run_for(seconds(60));
    assert_eq!(link.sessions_opened(Master), 40);
}
