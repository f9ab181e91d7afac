//! What someone on the line can and cannot do.

use crate::common::*;

/// The part of a message that is needed to accept it.
fn needed_len(message: &[u8], suite: Suite) -> usize {
    message.len() - if suite.is_compact() { 2 } else { 0 }
}

#[test]
fn no_altered_bit_or_truncation_puts_anything_out() {
    for (protocol, suite) in each_protocol_with(&HOLDBACK_SUITES) {
        let mut link = running(protocol, suite, 19200);
        for step in 0.. {
            let mut message = intercept(&mut link, Master, &request(protocol, step));
            let (at, bit) = (usize::from(step) / 9, step % 9);
            let len = needed_len(&message, suite);
            match message[..len].get_mut(at) {
                None => break,
                Some(octet) if bit < 8 => *octet ^= 1 << bit,
                Some(_) => message.truncate(at),
            }
            assert_eq!(outcome_of(&mut link, Master, &message), NOTHING, "{suite} {at} {bit}");
            assert!(poll_passes(&mut link), "{suite} {at} {bit}");
        }
        assert!(link.take_events(Field).contains(&refused(Refusal::BadDataTag)));
        assert_eq!(link.sessions_opened(Master), 0);
    }
}

#[test]
fn a_replay_is_refused_at_once_later_and_after_a_restart() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        let mut link = running(protocol, suite, 9600);
        let frame = request(protocol, 1);
        let message = intercept(&mut link, Master, &frame);
        assert_eq!(outcome_of(&mut link, Master, &message), frame);
        assert_eq!(outcome_of(&mut link, Master, &message), NOTHING);
        assert_eq!(link.take_events(Field), [refused(Refusal::Replayed)]);
        assert!(poll_passes(&mut link));
        assert_eq!(outcome_of(&mut link, Master, &message), NOTHING);
        link.power_on(Field);
        link.run_for(ms(500));
        assert_eq!(outcome_of(&mut link, Master, &message), NOTHING);
        assert!(poll_passes(&mut link));
    }
}

#[test]
fn an_overtaken_message_is_refused() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        let mut link = running(protocol, suite, 9600);
        let older = intercept(&mut link, Master, &request(protocol, 1));
        assert!(crosses(&mut link, Master, &request(protocol, 2)));
        assert_eq!(outcome_of(&mut link, Master, &older), NOTHING);
    }
}

#[test]
fn a_reflected_message_is_refused_even_with_its_addresses_swapped() {
    for (protocol, suite) in each_protocol_with(&[&HOLDBACK_SUITES[..], &[Suite::Pe]].concat()) {
        let mut link = running(protocol, suite, 9600);
        let mut message = intercept(&mut link, Master, &request(protocol, 1));
        assert_eq!(outcome_of(&mut link, Field, &message), NOTHING);
        if suite.is_compact() {
            message[1] ^= 2;
        } else {
            message.swap(4, 6);
        }
        assert_eq!(outcome_of(&mut link, Field, &message), NOTHING);
        let refusals = [Refusal::Reflected, Refusal::BadDataTag].map(refused);
        assert_eq!(link.take_events(Master), refusals);
        assert!(poll_passes(&mut link));
    }
}

#[test]
fn the_delay_limit_is_three_seconds_beyond_the_time_on_the_line() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        for baud in [300, 1200, 115_200] {
            // A compact Modbus timestamp lags by up to 255 ms.
            for (delay_ms, passes) in [(2700, true), (3100, false)] {
                let mut link = running(protocol, suite, baud);
                link.line(Master).latency = ms(delay_ms);
                let case = format!("{protocol:?} {suite} {baud} {delay_ms}");
                link.send(Master, &request(protocol, 1));
                link.run_for(seconds(10));
                let expected = if passes { request(protocol, 1) } else { Vec::new() };
                assert_eq!(heard(&mut link, Field), expected, "{case}");
                link.line(Master).latency = ms(0);
                assert!(poll_passes(&mut link), "{case}");
            }
        }
    }
}

#[test]
fn a_tail_that_is_fed_late_is_refused() {
    for (protocol, suite) in each_protocol_with(&HOLDBACK_SUITES) {
        let mut link = running(protocol, suite, 9600);
        let message = intercept(&mut link, Master, &request(protocol, 1));
        let (head, tail) = message.split_at(needed_len(&message, suite) - 1);
        link.inject(Master, head);
        link.run_for(seconds(4));
        assert_eq!(outcome_of(&mut link, Master, tail), NOTHING);
        assert_eq!(link.take_events(Field), [refused(Refusal::Late)]);
    }
}

#[test]
fn plaintext_on_the_line_puts_nothing_out() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        let mut link = running(protocol, suite, 9600);
        assert_eq!(outcome_of(&mut link, Master, &request(protocol, 1)), NOTHING);
        assert_eq!(link.take_events(Field), [Event::Protocol(sspp::Event::Noise)]);
        assert!(poll_passes(&mut link));
    }
}

#[test]
fn a_flood_of_forgeries_and_recordings_draws_few_answers_and_keeps_the_session() {
    let mut rng = fastrand::Rng::with_seed(5);
    for (protocol, suite) in each_protocol_with(&HOLDBACK_SUITES) {
        let mut link = running(protocol, suite, 9600);
        // More old handshakes than a unit remembers.
        for _ in 0..50 {
            link.power_on(Master);
            link.run_for(seconds(1));
            assert!(poll_passes(&mut link));
            link.shut_down(Master);
            link.run_for(seconds(1));
        }
        link.power_on(Master);
        link.run_for(seconds(1));
        let recordings = link.take_messages(Master);
        link.take_carried(Field);
        link.take_events(Field);

        let mut flood = Vec::new();
        while flood.len() < 200_000 {
            let mut message = recordings[rng.usize(..recordings.len())].clone();
            for _ in 0..rng.usize(..3) {
                let at = rng.usize(..message.len());
                message[at] = rng.u8(..);
            }
            flood.extend(message);
        }
        assert_eq!(outcome_of(&mut link, Master, &flood), NOTHING);
        assert!(link.take_carried(Field).len() < flood.len() / 9);
        assert!(poll_passes(&mut link));
        assert_eq!(link.sessions_opened(Field), 0);
    }
}

/// More old OPNs than a unit remembers.
fn recorded_opns(link: &mut Link, role: Role) -> Vec<Vec<u8>> {
    for _ in 0..60 {
        link.power_on(role);
        link.run_for(link.settings(role).session.handshake_time() * 3);
    }
    link.take_messages(role).into_iter().filter(|message| message[2] == OPN).collect()
}

#[test]
fn recorded_handshakes_cannot_crowd_out_a_rekey() {
    for baud in [1200, 9600] {
        let spec = LinkSpec::new(Dnp3, Suite::Ctr, baud);
        let mut link = Link::running(spec.with(|s| s.session.session_lifetime = seconds(300)));
        let recordings = [Master, Field].map(|role| recorded_opns(&mut link, role));
        link.take_events(Master);
        let (stop_at, step) =
            (link.now() + seconds(3000), SerialFormat::new_8n1(baud).characters(400));
        for index in (0..60).cycle() {
            link.inject(Master, &recordings[0][index]);
            link.inject(Field, &recordings[1][index]);
            link.run_for(step);
            if link.now() > stop_at {
                break;
            }
        }
        let expired = Event::Protocol(sspp::Event::SessionExpired(Address::new(2).unwrap()));
        assert!(!link.take_events(Master).contains(&expired), "{baud}");
        assert!(poll_passes(&mut link));
    }
}
