//! Rules that whole links seldom reach, because they need a clock that jumps or a lucky forgery.

use crate::common::*;

const PAYLOAD: [u8; 40] = [7; 40];

/// Modules 1 and 2 with a session whose BEG has not been sent.
fn before_beg(suite: Suite) -> (Endpoint, Endpoint) {
    let (mut one, mut two) = (endpoint(1, 2, suite, 0x10), endpoint(2, 1, suite, 0x80));
    one.connect(address(2));
    control(&mut one, &mut two, 0, 70);
    control(&mut two, &mut one, 70, 150);
    (one, two)
}

fn connected(suite: Suite) -> (Endpoint, Endpoint) {
    let (mut one, mut two) = before_beg(suite);
    control(&mut one, &mut two, 150, 220);
    (one, two)
}

fn last_event(line: &[u8], to: &mut Endpoint, arrived_ms: u64) -> Option<Event> {
    events(line, to, at(arrived_ms)).pop()
}

fn is_verified(received: Option<Received>) -> bool {
    matches!(received, Some(Received::Verified { .. }))
}

fn is_unverified(received: Option<Received>) -> bool {
    matches!(received, Some(Received::Unverified { .. }))
}

#[test]
fn a_beg_that_was_put_off_cannot_wait_once_the_peer_has_asked_for_a_session() {
    let (mut one, mut two) = connected(Suite::Ctr);
    let urgency = |one: &Endpoint, ms| one.urgency(address(2), sspp::Control::Begin, at(ms));
    one.connect(address(2));
    control(&mut one, &mut two, 5000, 5070);
    control(&mut two, &mut one, 5070, 5150);
    assert_eq!(urgency(&one, 5150), Some(sspp::Urgency::Routine));
    two.connect(address(1));
    control(&mut two, &mut one, 9000, 9070);
    assert_eq!(urgency(&one, 9070), Some(sspp::Urgency::Needed));
}

#[test]
fn a_stamp_far_ahead_is_refused_and_does_not_become_the_floor() {
    for &suite in Suite::ALL {
        let (mut one, mut two) = connected(suite);
        let (genuine, ahead) =
            (data(&mut one, 2, &PAYLOAD, 1000), data(&mut one, 2, &PAYLOAD, 9000));
        let events = events(&ahead, &mut two, at(1100));
        assert!(!events.iter().any(|event| matches!(event, Event::Payload(_))));
        assert_eq!(events.last().copied(), Some(Event::Refused(Refusal::Late)));
        assert!(is_verified(deliver(&genuine, &mut two, at(1100))));
    }
}

#[test]
fn a_stamp_that_the_peer_has_not_reached_is_not_released_early() {
    for (arrived_ms, early) in [(900, false), (1100, true)] {
        let (mut one, mut two) = connected(Suite::Pe);
        let message = data(&mut one, 2, &PAYLOAD, 1000);
        assert_eq!(is_unverified(deliver(&message[..35], &mut two, at(arrived_ms))), early);
    }
}

#[test]
fn each_early_block_must_be_fresh() {
    let (mut one, mut two) = connected(Suite::Pe);
    let message = data(&mut one, 2, &PAYLOAD, 1000);
    assert!(is_unverified(deliver(&message[..35], &mut two, at(1100))));
    assert_eq!(deliver(&message[35..55], &mut two, at(4200)), None);
}

#[test]
fn releasing_under_a_forged_header_spends_that_stamp_and_no_other() {
    let (mut one, mut two) = connected(Suite::Pe);
    let [before, forged_over, after] = [1000, 1001, 1002].map(|ms| data(&mut one, 2, &PAYLOAD, ms));
    let forged = [&forged_over[..12], &[0x55; 16]].concat();
    assert!(is_unverified(deliver(&forged, &mut two, at(1100))) && two.claim_unverified());
    let verified =
        [before, forged_over, after].map(|m| is_verified(deliver(&m, &mut two, at(1100))));
    assert_eq!(verified, [true, false, true]);
}

#[test]
fn a_payload_delivered_unverified_on_a_new_session_ends_the_old_one() {
    let (mut one, mut two) = connected(Suite::Pe);
    let older = data(&mut two, 1, &PAYLOAD, 1000);
    one.connect(address(2));
    control(&mut one, &mut two, 1000, 1070);
    control(&mut two, &mut one, 1070, 1150);
    control(&mut one, &mut two, 1150, 1220);
    let newer = data(&mut two, 1, &PAYLOAD, 1300);
    assert!(is_unverified(deliver(&newer[..35], &mut one, at(1400))) && one.claim_unverified());
    one.unverified_delivered();
    assert!(!is_verified(deliver(&older, &mut one, at(1500))));
}

#[test]
fn only_a_keyed_message_stands_in_for_beg() {
    for &suite in Suite::ALL {
        let (mut one, mut two) = before_beg(suite);
        let accepted = is_verified(deliver(&data(&mut one, 2, &PAYLOAD, 200), &mut two, at(300)));
        let keyed = suite != Suite::DangerUnkeyed;
        assert_eq!([accepted, two.can_send(address(1), at(300))], [keyed; 2], "{suite}");
    }
}

#[test]
fn an_error_counts_once_and_only_for_a_message_that_we_sent() {
    let (mut one, _) = connected(Suite::Ctr);
    let mut restarted = endpoint(2, 1, Suite::Ctr, 0xC0);
    let message = data(&mut one, 2, &PAYLOAD, 1000);
    let invented = [&message[..message.len() - 3], &[0x55, 0xFA, 0x8C]].concat();
    deliver(&invented, &mut restarted, at(1100));
    assert_eq!(
        last_event(&due(&mut restarted, 1100), &mut one, 1200),
        Some(Event::Refused(Refusal::Unasked))
    );

    deliver(&message, &mut restarted, at(1200));
    let error = due(&mut restarted, 1200);
    assert_eq!(last_event(&error, &mut one, 1300), Some(Event::SessionLost(address(2))));
    assert_eq!(last_event(&error, &mut one, 1400), Some(Event::Refused(Refusal::Unasked)));
}

#[test]
fn an_opn_is_not_answered_twice() {
    let (mut one, mut two) = (endpoint(1, 2, Suite::Ctr, 0x10), endpoint(2, 1, Suite::Ctr, 0x80));
    one.connect(address(2));
    let opn = control(&mut one, &mut two, 0, 70);
    control(&mut two, &mut one, 70, 150);
    deliver(&opn, &mut two, at(300));
    assert!(!two.send_control(at(300), &mut Vec::new()).unwrap());
}

#[test]
fn an_offer_to_a_recording_does_not_hide_that_the_session_is_lost() {
    let (mut one, _) = connected(Suite::Ctr);
    // With the same first random octet, the restarted module offers the same session id.
    let (mut past, mut two) = (endpoint(1, 2, Suite::Ctr, 0x30), endpoint(2, 1, Suite::Ctr, 0x80));
    past.connect(address(2));
    control(&mut past, &mut two, 0, 500);
    control(&mut two, &mut past, 500, 600);
    deliver(&data(&mut one, 2, &PAYLOAD, 1000), &mut two, at(1100));
    assert_eq!(
        last_event(&due(&mut two, 1100), &mut one, 1200),
        Some(Event::SessionLost(address(2)))
    );
}

/// An OPN from an earlier life of module 1.
fn recording(first_random_octet: u8) -> Vec<u8> {
    let (mut past, mut line) = (endpoint(1, 2, Suite::Ctr, first_random_octet), Vec::new());
    past.connect(address(2));
    assert!(past.send_control(at(0), &mut line).unwrap());
    line
}

#[test]
fn a_rekey_is_answered_when_recordings_have_used_up_their_answers() {
    let (mut one, mut two) = connected(Suite::Ctr);
    let mut is_answered = |opn: &[u8]| {
        deliver(opn, &mut two, at(1000));
        two.send_control(at(1000), &mut Vec::new()).unwrap()
    };
    assert_eq!((0x20..0x30).filter(|&first| is_answered(&recording(first))).count(), 4);
    one.connect(address(2));
    control(&mut one, &mut two, 1000, 1070);
    control(&mut two, &mut one, 1070, 1150);
    assert_eq!(
        last_event(&due(&mut one, 1150), &mut two, 1220),
        Some(Event::SessionOpened(address(1)))
    );
}

#[test]
fn a_recording_does_not_cancel_a_rekey_by_the_higher_address() {
    let (mut one, mut two) = connected(Suite::Ctr);
    two.connect(address(1));
    control(&mut two, &mut one, 2000, 2070);
    deliver(&recording(0x20), &mut two, at(2080));
    assert_eq!(
        last_event(&due(&mut one, 2080), &mut two, 2160),
        Some(Event::SessionOpened(address(1)))
    );
}

#[test]
fn payloads_are_numbered_only_if_both_ends_offer_it() {
    for (opener, answerer) in [(true, true), (true, false), (false, true)] {
        let mut one = endpoint_with(1, 2, Suite::Pe, 0x10, |s| s.numbers_payloads = opener);
        let mut two = endpoint_with(2, 1, Suite::Pe, 0x80, |s| s.numbers_payloads = answerer);
        one.connect(address(2));
        control(&mut one, &mut two, 0, 70);
        control(&mut two, &mut one, 70, 150);
        control(&mut one, &mut two, 150, 220);
        let mut line = Vec::new();
        assert!(
            two.begin_data(sspp::Outgoing { number: 9, ..address(1).into() }, at(300), &mut line)
                .unwrap()
        );
        two.push_data(&PAYLOAD, &mut line).unwrap();
        two.finish_data(&mut line).unwrap();
        let Some(Received::Verified { number, .. }) = deliver(&line, &mut one, at(400)) else {
            panic!()
        };
        let is_agreed = opener && answerer;
        assert_eq!((line[2], number), if is_agreed { (0x27, Some(9)) } else { (0x23, None) });
        assert_eq!(one.payload(), PAYLOAD);
        assert_eq!(data(&mut one, 2, &PAYLOAD, 400)[2], line[2]);
    }
}
