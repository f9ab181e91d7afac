//! Field case 14: a late Modbus reply is kept from passing for the answer to a newer request.

use crate::common::*;
use crate::line::*;
use crate::operator::*;

fn links() -> impl Iterator<Item = (ProtocolId, Link)> {
    let kinds = every_protocol_and_suite(Topology::MultiDrop)
        .filter(|(protocol, _)| protocol.properties().has_master_timeout);
    kinds.flat_map(|(protocol, suite)| {
        let specs =
            [LinkSpec::new(protocol, suite, 9600), drops(protocol, suite, 9600, 2).half_duplex()];
        specs.map(|spec| (protocol, polled(spec)))
    })
}

#[test]
fn a_reply_that_the_line_held_back_is_dropped() {
    for (protocol, mut link) in links() {
        assert!(crosses(&mut link, Master, &request(protocol, 1)));
        let held = intercept(&mut link, Field, &response(protocol, 1));
        link.run_for(ms(800));
        assert!(crosses(&mut link, Master, &request(protocol, 2)));
        assert_eq!(outcome_of(&mut link, Field, &held), NOTHING);
        assert!(
            drops_at(&mut link, 0).contains(&DropReason::LateReply)
                && crosses(&mut link, Field, &response(protocol, 2))
        );
    }
}

#[test]
fn its_number_cannot_be_changed_to_the_new_requests() {
    let mut link = running(ModbusRtu, Suite::Pe, 9600);
    assert!(crosses(&mut link, Master, &request(ModbusRtu, 1)));
    let mut held = intercept(&mut link, Field, &response(ModbusRtu, 1));
    link.take_carried(Master);
    assert!(crosses(&mut link, Master, &request(ModbusRtu, 2)));
    let newer = link.take_messages(Master).remove(0);
    assert_eq!(newer[12], held[12].wrapping_add(1));
    held[12] = newer[12];
    assert_eq!(outcome_of(&mut link, Field, &held), NOTHING);
}

/// The device answers each request after `turnaround`, whatever else it hears. Returns the serials
/// of the replies that the master got while it waited for each request.
fn answers(link: &mut Link, turnarounds: &[Duration], timeout: Duration) -> Vec<Vec<u16>> {
    let (protocol, mut owed) = (link.settings(Master).protocol, Vec::new());
    let (serials, mut at_rtu) = (0..turnarounds.len() as u16, Vec::new());
    let mut wait_for = |serial| {
        let sent_at = link.now();
        link.send(Master, &request(protocol, serial));
        while link.now() < sent_at + timeout {
            link.run_for(ms(1));
            at_rtu.extend(heard(link, Field));
            if let Some(asked) = serials.clone().find(|&s| at_rtu.ends_with(&request(protocol, s)))
            {
                owed.push((link.now() + turnarounds[usize::from(asked)], asked));
                at_rtu.clear();
            }
            owed.retain(|&(at, asked)| {
                at > link.now() || (link.send(Field, &response(protocol, asked)), false).1
            });
        }
        // A reply that began before the request did was no answer to it.
        let mut at_master = link.take_heard(Master);
        at_master.retain(|&(at, _)| at > sent_at + ms(2));
        let at_master = octets(&at_master);
        serials.clone().filter(|&s| count_of(&response(protocol, s), &at_master) > 0).collect()
    };
    serials.clone().map(&mut wait_for).collect()
}

fn is_own((serial, got): (usize, &Vec<u16>)) -> bool {
    got.iter().all(|&answered| usize::from(answered) == serial)
}

#[test]
fn with_a_hold_off_a_slow_device_never_answers_the_next_request_whenever_its_reply_comes() {
    for (protocol, mut link) in links() {
        let mut settings = link.settings(Field).clone();
        settings.hold_off = Some(seconds(1));
        link.reload(Field, settings);
        let lateness = |timeout_ms: u64| {
            (timeout_ms - 200..timeout_ms + 960).step_by(79).map(move |late| (timeout_ms, late))
        };
        for (timeout_ms, late_ms) in lateness(500).chain(lateness(1500)) {
            let got =
                answers(&mut link, &[ms(late_ms), ms(10), ms(10), ms(10), ms(10)], ms(timeout_ms));
            assert!(
                got.iter().enumerate().all(is_own) && got[4] == [4],
                "{protocol:?} {late_ms}: {got:?}"
            );
        }
    }
}

#[test]
fn a_missed_request_costs_one_poll_and_delays_none() {
    for (protocol, mut link) in links() {
        for timeout in [ms(300), ms(1000)] {
            let usual = poll(&mut link, 1).unwrap();
            link.send(Master, &request(protocol, 1));
            link.run_for(timeout);
            // An early-release suite may hold the request back.
            assert!(poll_within(&mut link, 1, timeout).unwrap() < usual + ms(20));
        }
    }
}

#[apply(in_usual_suites)]
fn so_does_a_delayed_request_that_a_restarted_site_could_not_read(suite: Suite) {
    let spec = drops(ModbusRtu, suite, 1200, 2).with(|it| it.session.fragments = false);
    let mut link = polled(spec);
    link.run_for(seconds(20));
    restart(&mut link, 1);
    submit(&mut link, 2, Goal::Ping);
    link.run_for(ms(20));
    assert_eq!([0; 2].map(|_| poll(&mut link, 1).is_some()), [false, true]);
}

#[test]
fn and_one_that_went_behind_a_rekeys_call() {
    let [ports, line] = [115_200, 2400].map(SerialFormat::new_8n1);
    let mut link = polled(
        LinkSpec::with_ports(ModbusRtu, Suite::Ctr, ports, line)
            .with(|it| it.session.session_lifetime = seconds(100)),
    );
    lose(&mut link, Field, OPN, usize::MAX);
    restart(&mut link, 1);
    link.run_for(seconds(1));
    while link.take_carried(Master).is_empty() {
        link.run_for(ms(5));
    }
    assert_eq!([0; 2].map(|_| poll(&mut link, 1).is_some()), [false, true]);
}

#[test]
fn a_device_that_has_been_seen_late_does_not_answer_the_next_request() {
    let [prompt, timeout] = [ms(10), ms(500)];
    for (protocol, mut link) in links() {
        // The first time, it is the surplus reply that gives it away.
        answers(&mut link, &[prompt, ms(900), prompt, prompt], timeout);
        for late_ms in (450..900).step_by(37) {
            let got = answers(&mut link, &[ms(late_ms), ms(10), prompt, prompt], timeout);
            assert!(got.iter().enumerate().all(is_own), "{protocol:?} {late_ms}: {got:?}");
            assert_eq!(got[2..], [[2], [3]]);
        }
    }
}

#[apply(in_usual_suites)]
fn only_such_a_device_is_held_off_and_only_for_as_long_as_it_has_been_late(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 9600);
    let added_by_a_miss = |link: &mut Link, address| {
        let usual = poll_address(link, 1, address, 2).unwrap();
        link.send(Master, &request_to(ModbusRtu, address, 1));
        link.run_for(ms(500));
        poll_address(link, 1, address, 2).unwrap().saturating_sub(usual)
    };
    answers(&mut link, &[ms(10), ms(560), ms(10), ms(10)], ms(500));
    assert!(added_by_a_miss(&mut link, 18) < ms(20));
    assert!(added_by_a_miss(&mut link, 17).abs_diff(ms(200)) < ms(30));
    link.run_for(seconds(600));
    assert!(added_by_a_miss(&mut link, 17) < ms(20));
}

#[test]
fn a_late_reply_that_does_not_fit_the_next_request_is_dropped_the_first_time() {
    for (protocol, mut link) in links() {
        let frame = |content: &[u8]| frames::with_checksums(protocol, content);
        let others = [[17, 3, 0, 0, 0, 2], [17, 4, 0, 0, 0, 1], [17, 6, 0, 0, 0, 1]];
        let replies: [&[u8]; 3] = [&[17, 3, 4, 0, 0, 0, 0], &[17, 4, 2, 0, 0], &others[2]];
        for (other, reply) in others.iter().zip(replies) {
            assert!(crosses(&mut link, Master, &request(protocol, 1)));
            assert!(crosses(&mut link, Master, &frame(other)));
            link.send(Field, &response(protocol, 1));
            link.run_for(ms(100));
            assert!(crosses(&mut link, Field, &frame(reply)));
            assert_eq!(drops_at(&mut link, Field), [DropReason::LateReply]);
        }
    }
}

#[apply(in_usual_suites)]
fn a_device_that_has_become_quick_is_not_taken_for_late_for_long(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 9600);
    let turnarounds = [700, 700, 60_000, 20, 20, 20].map(ms);
    assert_eq!(answers(&mut link, &turnarounds, seconds(1))[4..], [[4], [5]]);
}

#[apply(in_usual_suites)]
fn a_device_whose_replies_never_fit_is_still_heard(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 9600);
    // It has 32-bit registers, so its reply to a read of one fits a read of two.
    let (one, two) = ([17, 3, 0, 0, 0, 1], [17, 3, 0, 0, 0, 2]);
    let frames = (modbus::frame(&one), response_with(ModbusRtu, &[1; 4]));
    for _ in 0..2 {
        assert!(exchange(&mut link, 1, (&frames.0, &frames.1), TIMEOUT).is_some());
        assert!(crosses(&mut link, Master, &modbus::frame(&two)));
    }
}

#[apply(in_usual_suites)]
fn a_configured_hold_off_holds_and_supersedes_whatever_the_devices_record(suite: Suite) {
    for hold_off in [ms(300), seconds(1)] {
        let default = LinkSpec::new(ModbusRtu, suite, 9600);
        let mut link = Link::running(default.with(|s| s.hold_off = Some(hold_off)));
        for serial in 1..=3 {
            link.send(Master, &request(ModbusRtu, serial));
            link.run_for(ms(80));
        }
        link.run_for(seconds(3));
        let at_rtu = link.take_heard(Field);
        assert_eq!(octets(&at_rtu), [request(ModbusRtu, 1), request(ModbusRtu, 3)].concat());
        // Cut-through had the first request out sooner than the one that was held.
        let wait = ms(if suite == CUT_THROUGH { 78 } else { 72 }) + hold_off;
        assert!(at_rtu[8].0.since(at_rtu[7].0).abs_diff(wait) < ms(4));
        // Long after, it is asked at once.
        link.run_for(hold_off * 10);
        assert!(poll(&mut link, 1).unwrap() < ms(150));
    }
}

#[apply(in_usual_suites)]
fn one_devices_late_reply_is_not_passed_off_as_its_neighbours(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 9600);
    assert!([18, 17].iter().all(|&address| crosses(
        &mut link,
        Master,
        &request_to(ModbusRtu, address, 1)
    )));
    assert!(!crosses(&mut link, Field, &response_from(ModbusRtu, 18, 1)));
    assert!(crosses(&mut link, Field, &response_from(ModbusRtu, 17, 1)));
    // A device may still answer under an address that was not asked for.
    assert!(crosses(&mut link, Master, &request_to(ModbusRtu, 255, 1)));
    assert!(crosses(&mut link, Field, &response_from(ModbusRtu, 17, 1)));
}

#[apply(in_usual_suites)]
fn a_late_reply_stays_off_a_line_on_which_another_site_has_the_turn(suite: Suite) {
    let mut link = polled(LinkSpec::new(ModbusRtu, suite, 9600).mixed(3, 3));
    for next in [18, 19] {
        assert!(crosses(&mut link, Master, &request(ModbusRtu, 1)));
        link.send(Master, &request_to(ModbusRtu, next, 1));
        link.run_for(ms(100));
        assert!(
            !crosses(&mut link, Field, &response(ModbusRtu, 1))
                && link.take_carried(Field).is_empty()
        );
    }
}

#[test]
fn a_command_held_for_a_minute_does_not_operate() {
    let mut link = running(ModbusRtu, Suite::Pe, 9600);
    let held = intercept(&mut link, Master, &bytes("11 05 00 01 FF 00 DF 6A"));
    link.run_for(seconds(60));
    assert_eq!(outcome_of(&mut link, Master, &held), NOTHING);
}
