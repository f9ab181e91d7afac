//! Handshakes, calls and management requests keep out of the master's way, and never make it take
//! a reply late.

use crate::common::*;
use crate::line::*;
use crate::operator::*;

#[apply(in_usual_suites)]
fn sessions_open_at_the_start_so_that_a_first_poll_is_like_any_other(suite: Suite) {
    for spec in both_duplexes(drops(ModbusRtu, suite, 2400, 8)) {
        let mut link = Link::powered(spec);
        link.run_for(link.settings(Master).session.handshake_time() * 11);
        assert_eq!((line_log(&mut link).len(), link.collisions()), (8 * 3, 0));
        for station in 1..=8 {
            let [first, second] = [(); 2].map(|()| poll(&mut link, station).unwrap());
            assert!(first.abs_diff(second) < ms(15));
        }
    }
}

#[apply(in_usual_suites)]
fn sessions_open_in_the_pauses_of_a_master_that_is_already_polling(suite: Suite) {
    let mut link = Link::powered(drops(ModbusRtu, suite, 9600, 6).half_duplex());
    let mut poll_and_pause = |_| (poll(&mut link, 1), link.run_for(seconds(1))).0;
    let took: Vec<_> = (0..8).map(&mut poll_and_pause).collect();
    assert!(took[2..].iter().all(|took| took.unwrap() < ms(130)), "{took:?}");
    assert_eq!(link.sessions_opened(Master), 6);
}

#[apply(in_usual_suites)]
fn a_site_that_starts_after_its_master_unit_is_soon_called_again(suite: Suite) {
    let mut link = Link::unpowered(drops(ModbusRtu, suite, 9600, 3));
    link.power_on(Master);
    link.run_for(seconds(5));
    (1..=3).for_each(|station| link.power_on(station));
    link.run_for(seconds(5));
    assert_eq!(link.sessions_opened(Master), 3);
}

#[apply(in_usual_suites)]
fn a_poll_waits_behind_a_call_to_a_dead_site_for_no_more_than_its_octets(suite: Suite) {
    for spec in both_duplexes(drops(ModbusRtu, suite, 1200, 2)) {
        let characters = |count| spec.settings[0].ciphertext.characters(count);
        for offset in (1..130).step_by(7) {
            let mut link = Link::unpowered(spec.clone());
            [0, 1].into_iter().for_each(|station| link.power_on(station));
            link.run_for(seconds(40));
            let usual = poll(&mut link, 1).unwrap();
            link.run_for(seconds(1));
            link.take_carried(Master);
            let mut call = Vec::new();
            while call.is_empty() {
                link.run_for(characters(1));
                call = link.take_carried(Master);
            }
            link.run_for(characters(offset));
            let took = poll(&mut link, 1).unwrap();
            call.extend(link.take_carried(Master));
            let call = octets(&call);
            let call_len = (1..call.len()).find(|&at| starts_message(&call[at..])).unwrap();
            // A UART may run a fiftieth slow, and a poll may have an escape or two.
            assert!(took <= usual + characters(call_len + 5), "{offset}: {took:?}");
        }
    }
}

#[apply(in_usual_suites)]
fn a_reply_that_a_handshake_made_late_is_dropped_and_counted_and_its_write_is_not(suite: Suite) {
    let write = modbus::frame(&[17, 6, 0, 1, 0, 1]);
    for spec in every_line(ModbusRtu, suite, 2400) {
        let mut link = Link::powered(spec);
        assert!(crosses(&mut link, Master, &write));
        assert!(!crosses(&mut link, Field, &write));
        let drops = link.health(Master).drops;
        let drops: Vec<_> = drops.iter().map(|d| (d.reason, d.address, d.count)).collect();
        assert_eq!(drops, [(DropReason::DelayedReply, Some(17), 1)]);
        assert!(poll(&mut link, 1).is_some());
    }
}

#[apply(in_usual_suites)]
fn the_masters_timeout_decides_where_it_is_set(suite: Suite) {
    for spec in every_line(ModbusRtu, suite, 2400) {
        for (timeout, is_answered) in [(ms(1000), false), (ms(3000), true)] {
            let mut link = Link::powered(spec.clone().with(|s| s.master_timeout = Some(timeout)));
            assert_eq!(poll(&mut link, 1).is_some(), is_answered);
            // A device's own lateness counts too.
            link.run_for(seconds(10));
            assert!(crosses(&mut link, Master, &request(ModbusRtu, 1)));
            link.run_for(timeout);
            assert!(!crosses(&mut link, Field, &response(ModbusRtu, 1)));
        }
    }
}

#[apply(in_usual_suites)]
fn a_reply_that_waits_for_a_restarted_master_unit_is_dropped(suite: Suite) {
    let mut link = running(ModbusRtu, suite, 2400);
    assert!(crosses(&mut link, Master, &request(ModbusRtu, 1)));
    link.shut_down(Master);
    link.run_for(ms(300));
    link.power_on(Master);
    assert!(!crosses(&mut link, Field, &response(ModbusRtu, 1)));
    assert_eq!(drops_at(&mut link, Field), [DropReason::DelayedReply]);
}

/// The slowest poll but the usual one, in characters, while every site is rekeyed.
fn worst_added(suite: Suite, pause: Duration, with_pings: bool, fragments: bool) -> u128 {
    let spec =
        drops(ModbusRtu, suite, 2400, 3).half_duplex().with(|s| s.session.fragments = fragments);
    let mut link = polled(spec.with(|s| s.session.session_lifetime = seconds(300)));
    let (mut took, end) = (Vec::new(), link.now() + seconds(310));
    while link.now() < end {
        if with_pings && took.len() % 30 == 24 {
            submit(&mut link, 2, Goal::Ping);
        }
        took.extend((1..=3).map(|station| poll(&mut link, station).unwrap()));
        link.run_for(pause);
    }
    assert_eq!(link.sessions_opened(Master), 3);
    let added = *took.iter().max().unwrap() - *took.iter().min().unwrap();
    added.as_nanos() / link.settings(Master).ciphertext.character_time().as_nanos()
}

#[apply(in_usual_suites)]
fn rekeys_and_management_requests_go_in_the_masters_pauses(suite: Suite) {
    assert!(worst_added(suite, seconds(2), true, false) < 5);
    // What is left of a message in fragments goes on with the polls.
    assert!(worst_added(suite, seconds(2), true, true) <= 25);
}

#[apply(in_usual_suites)]
fn with_no_pause_a_poll_carries_one_whole_handshake_message_at_most(suite: Suite) {
    assert!((50..110).contains(&worst_added(suite, ms(0), false, false)));
}
