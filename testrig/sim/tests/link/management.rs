//! Ping and a far unit's status, over the line.

use crate::common::*;
use crate::line::*;
use crate::operator::*;

#[test]
fn a_ping_is_answered_in_every_suite_on_every_line_and_no_device_hears_it() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        for spec in every_line(protocol, suite, 9600) {
            let mut link = Link::running(spec);
            let Ok(Success::Pong { round_trip }) = manage(&mut link, 1, Goal::Ping) else {
                panic!("{protocol:?} {suite}");
            };
            // The two messages are 93 characters.
            assert!((ms(96)..ms(120)).contains(&round_trip), "{round_trip:?}");
            assert!(link.stations().all(|station| link.take_heard(station).is_empty()));
            assert_eq!(link.collisions(), 0);
        }
    }
}

#[apply(in_usual_suites)]
fn a_far_status_has_the_sites_own_counts(suite: Suite) {
    let mut link = polled(drops(Dnp3, suite, 9600, 2));
    (0..4).for_each(|_| assert!(poll(&mut link, 2).is_some()));
    link.send(2usize, &[0x55; 20]);
    link.run_for(seconds(10));
    let Ok(Success::Status(far)) = manage(&mut link, 2, Goal::Status) else { panic!() };
    assert_eq!((far.frames_to_device, far.frames_from_device), (5, 5));
    assert_eq!((far.device_noise_octets, far.line_noise_octets, far.refused), (20, 0, 0));
    assert_eq!((far.diagnosis, far.device_quiet_s), (None, Some(10)));
    assert_eq!(u64::from(far.uptime_s), link.now().since(Instant::ORIGIN).as_secs());
}

#[test]
fn management_requests_take_turns_with_polls_that_never_pause_and_cost_none() {
    for (protocol, suite) in each_protocol_with(&KEYED_SUITES) {
        for spec in every_line(protocol, suite, 1200) {
            let mut link = Link::running(spec);
            let mut stations = link.stations().skip(1).cycle();
            // Enough to show that the master never pauses.
            let usual = (0..10).map(|_| poll(&mut link, 1).unwrap()).max().unwrap();
            let limit = usual + link.settings(Master).session.handshake_time() * 2;
            for goal in [Goal::Ping, Goal::Status, Goal::Inventory, Goal::Rotate] {
                let result = manage_while(&mut link, 1, goal, |link| {
                    let took = poll_within(link, stations.next().unwrap(), limit);
                    assert!(took.is_some(), "{protocol:?} {suite} {goal:?}");
                });
                assert!(result.is_ok(), "{protocol:?} {suite} {goal:?}: {result:?}");
            }
            assert_eq!(link.collisions(), 0);
        }
    }
}

#[apply(in_usual_suites)]
fn no_management_request_comes_between_select_and_operate(suite: Suite) {
    let control = |function| dnp3::frame(0xC4, 17, 1, &[0xC0, 0xC1, function, 12, 1]);
    let answer = response_from(Dnp3, 17, 1);
    for spec in every_line(Dnp3, suite, 9600) {
        let mut link = polled(spec);
        assert!(exchange(&mut link, 1, (&control(3), &answer), TIMEOUT).is_some());
        let id = submit(&mut link, 1, Goal::Ping);
        link.run_for(seconds(5));
        assert!(line_log(&mut link).iter().all(|&(.., kind)| kind == DTA));
        assert!(exchange(&mut link, 1, (&control(4), &answer), TIMEOUT).is_some());
        link.run_for(seconds(3));
        assert!(matches!(result_of(&mut link, id), Some(Ok(_))));
    }
}

#[apply(in_usual_suites)]
fn a_dead_site_fails_its_ping_and_the_other_sites_lose_no_poll(suite: Suite) {
    for spec in both_duplexes(drops(ModbusRtu, suite, 9600, 2)) {
        let mut link = polled(spec);
        link.power_off(1usize);
        let result = manage_while(&mut link, 1, Goal::Ping, |link| {
            assert!(poll_within(link, 2, ms(600)).is_some());
        });
        assert_eq!(result, Err(Failure::Silent));
    }
}

#[apply(in_usual_suites)]
fn a_site_that_has_restarted_answers_the_first_ping(suite: Suite) {
    for spec in every_line(Dnp3, suite, 9600) {
        let mut link = polled(spec);
        link.set_tap(1usize, |_| None);
        restart(&mut link, 1);
        link.run_for(seconds(1));
        link.clear_tap(1usize);
        assert!(manage(&mut link, 1, Goal::Ping).is_ok());
    }
}

#[apply(in_usual_suites)]
fn a_unit_that_ignores_management_requests_is_told_from_a_silent_one(suite: Suite) {
    for spec in every_line(Dnp3, suite, 9600) {
        let mut link = polled(spec);
        lose(&mut link, Master, ORD, usize::MAX);
        assert_eq!(manage(&mut link, 1, Goal::Rotate), Err(Failure::NotUnderstood));
        assert!(poll(&mut link, 1).is_some());
    }
}

#[test]
fn a_request_that_is_altered_replayed_or_late_gets_no_response() {
    for &suite in Suite::ALL {
        let answer_to = |link: &mut Link, message: &[u8]| {
            link.inject(Master, message);
            link.run_for(ms(200));
            (message_types(link, Field), link.take_events(Field))
        };
        let mut link = polled(LinkSpec::new(Dnp3, suite, 9600));
        let genuine = intercept_request(&mut link, Goal::Probe);
        let mut altered = genuine.clone();
        altered[26] = if altered[26] == 0 { 1 } else { 0 };
        assert_eq!(answer_to(&mut link, &altered), (vec![], vec![refused(Refusal::BadControlTag)]));
        assert_eq!(answer_to(&mut link, &genuine), (vec![RPT], vec![]));
        assert_eq!(answer_to(&mut link, &genuine), (vec![], vec![refused(Refusal::Replayed)]));

        let late = intercept_request(&mut link, Goal::Probe);
        link.run_for(seconds(4));
        assert_eq!(answer_to(&mut link, &late), (vec![], vec![refused(Refusal::Late)]));

        restart(&mut link, 1);
        link.run_for(seconds(2));
        link.take_carried(Field);
        assert!(!answer_to(&mut link, &genuine).0.contains(&RPT));
    }
}

#[apply(in_usual_suites)]
fn a_recorded_response_does_not_answer_a_later_request(suite: Suite) {
    let mut link = polled(LinkSpec::new(Dnp3, suite, 9600));
    assert!(manage(&mut link, 1, Goal::Ping).is_ok());
    let recording = octets(&link.take_carried(Field));
    link.power_off(Field);
    let result = manage_while(&mut link, 1, Goal::Ping, |link| {
        link.inject(Field, &recording);
        link.run_for(ms(200));
    });
    assert_eq!(result, Err(Failure::Silent));
}

#[test]
fn only_the_master_unit_sends_management_requests() {
    let mut link = running(Dnp3, Suite::Ctr, 9600);
    let master = unit(&link, 0);
    let given = link.operate(Field, |engine, _| engine.request(master, Goal::Rotate));
    assert_eq!(given, Err(Failure::NotMaster));

    // A stolen field unit, set up as a master unit.
    let mut link = Link::running(LinkSpec::new(Dnp3, Suite::Ctr, 9600).with(|s| s.role = Master));
    let before = records(&mut link, 1);
    assert_eq!(manage(&mut link, 1, Goal::Rotate), Err(Failure::NotUnderstood));
    assert!(link.take_events(Field).contains(&refused(Refusal::WrongRole)));
    assert_eq!(records(&mut link, 1), before);
}

#[test]
fn an_alarm_report_does_not_put_off_the_retry_of_a_lost_request() {
    let mut link = running(Dnp3, Suite::Ctr, 9600);
    link.run_for(seconds(20));
    lose(&mut link, Master, ORD, 1);
    let began_at = link.now();
    let mut changing = |link: &mut Link| {
        link.run_for(ms(500));
        if link.now() < began_at + seconds(1) {
            link.operate(Field, |engine, _| engine.on_config_changed());
        }
    };
    assert!(manage_while(&mut link, 1, Goal::Ping, &mut changing).is_ok());
    assert!((seconds(3)..seconds(6)).contains(&link.now().since(began_at)));
}
