//! Field case 14: a late Modbus reply is never the answer to a newer request.

use crate::common::*;
use crate::line::*;

fn links() -> impl Iterator<Item = (Protocol, Link)> {
    let kinds =
        [ModbusRtu, ModbusAscii].into_iter().flat_map(|p| Suite::ALL.iter().map(move |&s| (p, s)));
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
            reported(&mut link, 0, Event::LateReply)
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
    let newer = messages(&mut link, Master).remove(0);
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

#[test]
fn a_slow_device_never_answers_the_next_request_whenever_its_reply_comes() {
    for (protocol, mut link) in links() {
        let lateness = |timeout_ms: u64| {
            (timeout_ms - 200..timeout_ms + 960).step_by(79).map(move |late| (timeout_ms, late))
        };
        for (timeout_ms, late_ms) in lateness(500).chain(lateness(1500)) {
            let got =
                answers(&mut link, &[ms(late_ms), ms(10), ms(10), ms(10), ms(10)], ms(timeout_ms));
            let is_own =
                |(serial, got): (usize, &Vec<u16>)| got.iter().all(|&s| usize::from(s) == serial);
            assert!(
                got.iter().enumerate().all(is_own) && got[4] == [4],
                "{protocol:?} {late_ms}: {got:?}"
            );
        }
    }
}

#[test]
fn a_device_that_owes_an_answer_is_asked_again_after_the_hold_off() {
    for hold_off in [ms(300), seconds(1)] {
        let default = LinkSpec::new(ModbusRtu, usual_suite(), 9600);
        assert_eq!(default.settings[1].hold_off, seconds(1));
        let mut link = Link::running(default.with(|s| s.hold_off = hold_off));
        for serial in 1..=3 {
            link.send(Master, &request(ModbusRtu, serial));
            link.run_for(ms(80));
        }
        link.run_for(seconds(3));
        let at_rtu = link.take_heard(Field);
        assert_eq!(octets(&at_rtu), [request(ModbusRtu, 1), request(ModbusRtu, 3)].concat());
        // Cut-through had the first request out sooner than the one that was held.
        let wait = ms(if usual_suite() == CUT_THROUGH { 78 } else { 72 }) + hold_off;
        assert!(at_rtu[8].0.since(at_rtu[7].0).abs_diff(wait) < ms(4));
        // Long after, it is asked at once.
        link.run_for(hold_off * 10);
        assert!(poll(&mut link, 1).unwrap() < ms(150));
    }
}

#[test]
fn one_devices_late_reply_is_not_passed_off_as_its_neighbours() {
    let mut link = running(ModbusRtu, usual_suite(), 9600);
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

#[test]
fn a_late_reply_stays_off_a_line_on_which_another_site_has_the_turn() {
    let sites = [Site::protected(17), Site::protected(18), Site::clear(19)];
    let mut link = polled(LinkSpec::new(ModbusRtu, usual_suite(), 9600).with_drops(&sites));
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
