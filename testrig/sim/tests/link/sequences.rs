//! DNP3 exchanges that take more than one request.

use crate::common::*;
use crate::line::*;

fn lines(suite: Suite) -> impl Iterator<Item = LinkSpec> {
    let pair = LinkSpec::new(Dnp3, suite, 9600);
    let line = pair.clone().with_drops(&[Site::protected(10), Site::protected(11)]);
    both_duplexes(pair).into_iter().chain(both_duplexes(line))
}

/// Field case 26.
#[test]
fn link_layer_frames_pass_untouched_and_a_retry_is_delivered_again() {
    let (reset, ack) =
        (bytes("05 64 05 C0 0A 00 01 00 B1 AC"), bytes("05 64 05 00 01 00 0A 00 2E DD"));
    let confirmed = bytes("05 64 0B F3 0A 00 01 00 71 8A C0 C1 01 3C 01 06 F9 73");
    for spec in Suite::ALL.iter().flat_map(|&suite| lines(suite)) {
        let mut link = Link::running(spec);
        assert!(exchange(&mut link, 1, (&reset, &ack), TIMEOUT).is_some());
        link.set_tap(Field, |_| None);
        assert_eq!(exchange(&mut link, 1, (&confirmed, &ack), seconds(1)), None);
        link.clear_tap(Field);
        assert!(exchange(&mut link, 1, (&confirmed, &ack), TIMEOUT).is_some());
        assert!(crosses(&mut link, Field, &response(Dnp3, 1)));
    }
}

#[test]
fn every_link_function_and_frame_length_crosses() {
    let mut link = running(Dnp3, Suite::Pe, 115_200);
    for (control, len) in (0..=255).zip((0..=250).cycle()) {
        let frame = dnp3::frame(control, 10, 1, &vec![control; len]);
        assert!(Role::ALL.iter().all(|&from| crosses(&mut link, from, &frame)), "{control:#x}");
    }
}

/// Field case 30, with the rekey falling due at each stage in turn.
#[test]
fn no_handshake_message_starts_between_a_select_and_its_operate() {
    let select = bytes(
        "05 64 18 C4 0A 00 01 00 3D 3A C0 C5 03 0C 01 17 01 00 03 01 F4 01 00 00 00 00 28 1F 00 00 00 FF FF",
    );
    let operate = bytes(
        "05 64 18 C4 0A 00 01 00 3D 3A C1 C6 04 0C 01 17 01 00 03 01 F4 01 00 00 00 00 5C 58 00 00 00 FF FF",
    );
    let response = response_with(Dnp3, &[0xC0; 21]);
    for spec in [Suite::Ctr, Suite::Pe, Suite::DangerUnkeyed, Suite::Compact, CUT_THROUGH]
        .into_iter()
        .flat_map(lines)
    {
        let mut link = Link::running(spec.with(|s| s.session.session_lifetime = seconds(20)));
        for turn in 0..500 {
            assert!(exchange(&mut link, 1, (&request(Dnp3, 1), &response), TIMEOUT).is_some());
            link.run_for(ms(turn % 37));
            link.send(Master, &select);
            assert!(
                link.run_until_heard(Field, select.len(), TIMEOUT)
                    && heard(&mut link, Field) == select
            );
            let selected_at = link.now();
            assert!(crosses(&mut link, Field, &response));
            link.run_for(ms(30));
            link.send(Master, &operate);
            assert!(
                link.run_until_heard(Field, operate.len(), TIMEOUT)
                    && heard(&mut link, Field) == operate
            );
            assert!(link.now().since(selected_at) < ms(400));
            let log = line_log(&mut link);
            let operate_at = log.iter().rfind(|m| m.1 == 0 && !is_handshake(m.2)).unwrap().0;
            let is_between = |m: &(Instant, usize, u8)| {
                is_handshake(m.2) && (selected_at..operate_at).contains(&m.0)
            };
            assert!(!log.iter().any(is_between), "{turn}: {log:?}");
            assert!(crosses(&mut link, Field, &response));
        }
        assert!(link.sessions_opened(Field) >= 10);
    }
}

#[test]
fn a_select_that_is_never_operated_holds_a_rekey_only_for_a_while() {
    let mut link = Link::running(
        LinkSpec::new(Dnp3, Suite::Ctr, 9600).with(|s| s.session.session_lifetime = seconds(100)),
    );
    link.run_for(seconds(75));
    assert!(crosses(&mut link, Master, &dnp3::frame(0xC4, 10, 1, &[0xC0, 0xC1, 3, 0])));
    link.run_for(seconds(14));
    assert_eq!(link.sessions_opened(Master), 0);
    link.run_for(seconds(3));
    assert_eq!(link.sessions_opened(Master), 1);
}

/// How slow the outstation's clock is left, in characters, by DNP3's delay measurement. Each end
/// notes a frame's first bit.
fn clock_error(link: &mut Link) -> f64 {
    let frames = [
        (Master, "05 64 08 C4 0A 00 01 00 FC 42 C0 C3 17 69 17"),
        (Field, "05 64 10 44 01 00 0A 00 C4 E1 C0 C3 81 00 00 34 02 07 01 05 00 78 A9"),
        (Master, "05 64 12 C4 0A 00 01 00 56 86 C1 C4 02 32 01 07 01 00 50 5C 18 A3 01 BC 9D"),
    ];
    let character = link.settings(Master).plaintext.character_time();
    let [out, back, write] = frames.map(|(from, text)| {
        let (sent_at, frame) = (link.now(), bytes(text));
        link.send(from, &frame);
        assert!(
            link.run_until_heard(from.other(), frame.len(), TIMEOUT),
            "{}",
            link.settings(from)
        );
        link.run_for(ms(5));
        link.take_heard(from.other())[0].0.since(sent_at + character).div_duration_f64(character)
    });
    assert!(crosses(link, Field, &response(Dnp3, 1)));
    write - (out + back) / 2.0
}

/// Field case 29.
#[test]
fn time_synchronisation_is_within_two_characters_in_every_suite_and_through_rekeys() {
    for (&suite, port_baud) in Suite::ALL.iter().flat_map(|s| [9600, 4800, 38_400].map(|b| (s, b)))
    {
        let pair = LinkSpec::new(Dnp3, suite, 9600).with(|s| {
            s.plaintext = SerialFormat::new_8n1(port_baud);
            s.session.session_lifetime = seconds(20);
        });
        let line = pair.clone().with_drops(&[Site::protected(10), Site::protected(11)]);
        let radio = pair.clone().keyed(ms(20), ms(0));
        for spec in both_duplexes(pair).into_iter().chain(both_duplexes(line)).chain([radio]) {
            let mut link = Link::running(spec);
            for turn in 0..40 {
                assert!((0..3).all(|_| poll_passes(&mut link)));
                link.run_for(ms(turn * 37 % 700));
                let error =
                    clock_error(&mut link) * f64::from(port_baud.min(9600)) / f64::from(port_baud);
                assert!(error.abs() <= 2.0, "{turn}: {error} on {}", link.settings(Master));
            }
            assert!(link.sessions_opened(Field) >= 1);
        }
    }
}

#[test]
fn a_message_that_was_cut_short_does_not_upset_the_next_time_synchronisation() {
    for suite in KEYED_SUITES {
        let mut link = running(Dnp3, suite, 9600);
        let message = intercept(&mut link, Master, &request(Dnp3, 1));
        link.inject(Master, &message[..5]);
        link.run_for(seconds(5));
        link.take_heard(Field);
        let error = clock_error(&mut link);
        // The start of the next message is seen a little late.
        assert!(error.abs() <= 3.0, "{suite}: {error}");
    }
}
