//! IEC 60870-5-101.

use sspp_appliance::scada::ProtocolId::{Iec101NoAddress, Iec101TwoOctets};
use sspp_appliance::scada::iec101::{ACK as E5, fixed, variable};
use sspp_sim::Uart;

use crate::common::*;
use crate::line::*;

const UARTS: [Uart; 4] = [Uart::Ideal, Uart::Ns16550a, Uart::Pl011, Uart::Ftdi];

/// A request for class 2 data.
fn class_2(address: u8) -> Vec<u8> {
    fixed(&[0x5B, address])
}

fn data_from(address: u8, asdu: &[u8]) -> Vec<u8> {
    variable(&[&[0x08, address], asdu].concat())
}

/// To every station.
fn clock_sync() -> Vec<u8> {
    variable(&bytes("44 FF 67 01 06 FF 00 00 00 00 00 01 01 19"))
}

#[test]
fn every_kind_of_frame_crosses_with_every_length_of_address() {
    assert_eq!(fixed(&[0x49, 1]), bytes("10 49 01 4A 16"));
    for (protocol, address) in
        [(Iec101NoAddress, &[][..]), (Iec101, &[7]), (Iec101TwoOctets, &[0xE5, 0x68])]
    {
        for (&suite, is_half) in Suite::ALL.iter().flat_map(|suite| [(suite, false), (suite, true)])
        {
            let spec = LinkSpec::new(protocol, suite, 9600);
            let mut link = Link::running(if is_half { spec.half_duplex() } else { spec });
            let body = |control: u8, len: usize| [&[control], address, &vec![0x16; len]].concat();
            let longest = variable(&body(0x73, 254 - address.len()));
            for frame in
                [vec![E5], vec![0xA2], fixed(&body(E5, 0)), variable(&body(0x53, 0)), longest]
            {
                for &from in Role::ALL {
                    assert!(crosses(&mut link, from, &frame), "{protocol:?} {suite} {frame:02x?}");
                }
            }
        }
    }
}

#[test]
fn a_small_poll_and_its_answer_add_at_most_40_characters_in_compact() {
    for answer in [vec![E5], fixed(&[0x09, 1])] {
        let added = sspp_sim::latency::added_to_each(
            LinkSpec::new(Iec101, Suite::Compact, 1200),
            &[(&class_2(1), &answer)],
        );
        assert!(added[0].unwrap() <= 40.0, "{added:?}");
    }
}

#[test]
fn output_has_no_gap_keeps_33_bits_between_frames_and_waits_for_the_tag() {
    for (&suite, uart) in Suite::ALL.iter().flat_map(|suite| UARTS.map(|uart| (suite, uart))) {
        let (line, port) = (SerialFormat::new_8n1(19_200), SerialFormat::new_8n1(2400));
        let mut link =
            Link::running(LinkSpec::with_ports(Iec101, suite, port, line).with_uart(uart));
        let frames = [data_from(1, &[0x55; 200]), vec![E5], class_2(1)];
        link.send(Field, &frames.concat());
        link.run_for(seconds(4));
        let heard = link.take_heard(Master);
        let bursts: Vec<_> =
            heard.chunk_by(|a, b| b.0.since(a.0) == port.character_time()).collect();
        assert_eq!(
            Vec::from_iter(bursts.iter().map(|burst| octets(burst))),
            frames,
            "{suite} {uart:?}"
        );
        assert!(
            bursts
                .windows(2)
                .all(|two| two[1][0].0.since(two[0].last().unwrap().0) >= port.characters(5))
        );
    }
    for suite in [Suite::Pe, CUT_THROUGH] {
        let mut link = running(Iec101, suite, 9600);
        let mut message = intercept(&mut link, Field, &data_from(1, &[0x55; 200]));
        message.truncate(message.len() - 4);
        assert_eq!(outcome_of(&mut link, Field, &message), NOTHING);
    }
}

/// What the master hears of these bursts from the device, and how long after the last it began.
fn heard_of(link: &mut Link, bursts: &[&[u8]], pause: Duration) -> (Vec<u8>, Duration) {
    let port = link.settings(Field).plaintext;
    for burst in bursts {
        link.run_for(pause);
        link.send(Field, burst);
        link.run_for(port.characters(burst.len()));
    }
    let sent_at = link.now();
    link.run_for(seconds(3));
    let heard = link.take_heard(Master);
    (octets(&heard), heard.first().map_or(Duration::ZERO, |(at, _)| at.since(sent_at)))
}

#[test]
fn noise_and_cut_off_frames_do_not_hold_up_the_good_frame_behind_them() {
    let long = data_from(1, &[0x55; 200]);
    let noises = [
        &long[..1],
        &long[..3],
        &long[..9],
        &long[..16],
        &long[..200],
        &[0x10, 0x49],
        &[0x31, E5, 0x33],
        &[0; 3],
        &[0x42; 700],
    ];
    for uart in UARTS {
        let mut link = Link::running(LinkSpec::new(Iec101, Suite::Compact, 9600).with_uart(uart));
        for (noise, good) in noises.iter().flat_map(|noise| {
            [vec![E5], class_2(1), data_from(1, &[1; 8])].map(|good| (noise, good))
        }) {
            // One character cannot be told from the noise that it touches.
            for pause in [ms(60)].into_iter().chain((good.len() > 1).then_some(ms(0))) {
                let (heard, after) = heard_of(&mut link, &[noise, &good], pause);
                assert_eq!(heard, good, "{uart:?} {noise:02x?} {pause:?}");
                assert!(after < ms(110), "{uart:?} {noise:02x?} {pause:?}: {after:?}");
            }
        }
    }
}

/// An RS-485 driver may add an octet as it turns on or off.
#[test]
fn a_frame_that_follows_a_cut_off_one_and_a_pause_may_have_glitches_around_it() {
    let long = data_from(1, &[0x55; 200]);
    let mut link = running(Iec101, Suite::Compact, 9600);
    for cut_off in [&long[..9], &[0x10, 0x49]] {
        for (before, good, after) in [
            (&[0xFF][..], vec![E5], &[][..]),
            (&[], vec![E5], &[0x00]),
            (&[0x00], class_2(1), &[0xFF]),
            (&[], data_from(1, &[1; 8]), &[0x3C]),
        ] {
            let burst = [before, &good, after].concat();
            let (heard, took) = heard_of(&mut link, &[cut_off, &burst], ms(60));
            assert_eq!(heard, good, "{cut_off:02x?} {burst:02x?}");
            assert!(took < ms(110), "{cut_off:02x?} {burst:02x?}: {took:?}");
        }
    }
}

#[test]
fn a_frame_in_a_payload_is_never_taken_for_one() {
    for (uart, baud) in UARTS.into_iter().flat_map(|uart| [(uart, 1200), (uart, 9600)]) {
        let mut link = Link::running(LinkSpec::new(Iec101, Suite::Compact, baud).with_uart(uart));
        // At each place in a FIFO's batch, and as long as one.
        for (offset, inner) in (0..16).flat_map(|offset| {
            [vec![E5], data_from(2, &[]), data_from(2, &[3; 8])].map(|inner| (offset, inner))
        }) {
            let outer = data_from(1, &[&vec![0x55; offset], &inner[..], &[0x55; 20]].concat());
            assert_eq!(heard_of(&mut link, &[&outer], ms(0)).0, outer);
            for spoilt_at in [0, 2, outer.len() - 2] {
                let mut spoilt = outer.clone();
                spoilt[spoilt_at] ^= 0x20;
                assert_eq!(
                    heard_of(&mut link, &[&spoilt], ms(0)).0,
                    NOTHING,
                    "{uart:?} {baud} {spoilt:02x?}"
                );
            }
        }
    }
}

#[test]
fn a_device_may_pause_within_a_frame() {
    let (mut link, frame) = (running(Iec101, Suite::Compact, 9600), data_from(1, &[E5; 40]));
    assert_eq!(heard_of(&mut link, &[&frame[..20], &frame[20..]], ms(300)).0, frame);
}

#[apply(in_usual_suites)]
fn a_site_speaks_only_for_its_own_address_and_acknowledges_only_when_asked(suite: Suite) {
    for spec in both_duplexes(drops(Iec101, suite, 9600, 2).with_broadcast(Broadcast::PerSite)) {
        let mut link = Link::running(spec);
        let says = |link: &mut Link, station: usize, frame: &[u8]| {
            link.send(station, frame);
            link.run_for(seconds(2));
            heard(link, Master)
        };
        assert!(exchange(&mut link, 1, (&class_2(17), &[E5]), TIMEOUT).is_some());
        assert_eq!(says(&mut link, 1, &[E5]), NOTHING);

        link.send(Master, &class_2(17));
        assert!(link.hears(1usize, &class_2(17), TIMEOUT) && heard(&mut link, 2usize).is_empty());
        assert_eq!(says(&mut link, 2, &[E5]), NOTHING);
        assert_eq!(says(&mut link, 2, &data_from(17, &[1])), NOTHING);
        assert_eq!(says(&mut link, 1, &[E5]), [E5]);
        let [first, second] = [1, 2].map(|station: usize| link.settings(station).session.address);
        let reasons = [
            DropReason::NotAsked(first),
            DropReason::NotAsked(second),
            DropReason::ForeignAddress(second),
        ];
        assert_eq!(drops_at(&mut link, Master), reasons);

        link.send(Master, &clock_sync());
        link.run_for(seconds(1));
        assert!([1usize, 2].iter().all(|&station| heard(&mut link, station) == clock_sync()));
        assert_eq!(says(&mut link, 1, &[E5]), NOTHING);
    }
}

/// Every site sees a message begin, while the master is still sending its frame.
#[test]
fn a_site_that_has_kept_silent_cannot_acknowledge_the_next_sites_command() {
    let command = variable(&[&[0x53, 18][..], &[0x2D; 100]].concat());
    for (uart, wait) in UARTS.into_iter().flat_map(|uart| [15, 22, 50].map(|wait| (uart, wait))) {
        let mut link = Link::running(drops(Iec101, Suite::Compact, 1200, 2).with_uart(uart));
        link.send(Master, &class_2(17));
        link.run_for(seconds(2));
        link.send(Master, &command);
        link.run_for(link.settings(Master).plaintext.characters(wait));
        link.send(1usize, &[E5]);
        link.run_for(seconds(3));
        assert_eq!(heard(&mut link, Master), NOTHING, "{uart:?} {wait}");
        assert_eq!(heard(&mut link, 2usize), command);
    }
}

/// lib60870 sends one without waiting. On two wires it could meet the answer, as on a cable.
#[apply(in_usual_suites)]
fn a_broadcast_behind_a_poll_does_not_cost_the_poll_its_answer(suite: Suite) {
    for broadcast in [Broadcast::PerSite, Broadcast::Group] {
        let mut link = Link::running(drops(Iec101, suite, 9600, 2).with_broadcast(broadcast));
        for pause in [0, 10, 20, 40].map(ms) {
            link.send(Master, &class_2(17));
            link.run_for(pause);
            link.send(Master, &clock_sync());
            assert!(link.run_until_frame(1usize, &class_2(17), link.now() + TIMEOUT));
            link.send(1usize, &[E5]);
            link.run_for(seconds(2));
            assert_eq!(heard(&mut link, Master), [E5], "{broadcast:?} {pause:?}");
            assert!([1usize, 2].iter().all(|&at| heard(&mut link, at) == clock_sync()));
        }
        let polled = link.health(Master).addresses[0];
        assert_eq!((polled.replies, polled.diagnosis), (4, None));
    }
}

#[apply(in_usual_suites)]
fn polls_that_are_answered_by_one_character_count_as_answered_through_rekeys(suite: Suite) {
    for spec in both_duplexes(drops(Iec101, suite, 9600, 2)) {
        let mut link = Link::running(spec.with(|s| s.session.session_lifetime = seconds(60)));
        for station in [1, 2].into_iter().cycle().take(1200) {
            assert!(
                exchange(&mut link, station, (&class_2(16 + station as u8), &[E5]), TIMEOUT)
                    .is_some()
            );
        }
        assert!(link.sessions_opened(Master) >= 2);
        assert!((0..=2usize).all(|station| link.health(station).first_diagnosis().is_none()));
    }
}

#[apply(in_usual_suites)]
fn on_a_balanced_line_both_ends_send_at_once(suite: Suite) {
    let mut link = running(Iec101, suite, 9600);
    let [down, up] = [0xF3, 0x73].map(|control| variable(&[&[control, 1][..], &[9; 100]].concat()));
    link.send(Master, &down);
    link.send(Field, &up);
    link.run_for(ms(400));
    assert_eq!([heard(&mut link, Field), heard(&mut link, Master)], [down, up]);
    assert!(crosses(&mut link, Master, &[E5]) && crosses(&mut link, Field, &[E5]));
}

#[test]
fn units_with_different_lengths_of_address_say_that_their_settings_differ() {
    let mut spec = LinkSpec::new(Iec101, Suite::Compact, 9600);
    spec.settings[1] = LinkSpec::new(Iec101TwoOctets, Suite::Compact, 9600).settings[1].clone();
    let diagnosis = Link::running(spec).health(Master).sites[0].diagnosis;
    assert_eq!(diagnosis, Some(sspp_appliance::engine::Diagnosis::SettingsDiffer));
}

#[test]
fn a_unit_that_is_set_for_another_protocol_recognises_it() {
    let mut link = running(Dnp3, Suite::Compact, 9600);
    for (noise, protocol) in
        [(class_2(1), Some(Iec101)), (bytes("10 02 07 11 41 00 53 B9 10 03 6B 4C"), None)]
    {
        for _ in 0..130 {
            link.send(Master, &noise);
            link.run_for(seconds(1));
        }
        assert_eq!(link.health(Master).device_protocol, protocol);
    }
}

#[apply(in_usual_suites)]
fn a_delayed_answer_is_not_taken_for_the_next_requests_at_either_end(suite: Suite) {
    for asker in [Master, Field] {
        let mut link = running(Iec101, suite, 9600);
        assert!(crosses(&mut link, asker, &request(Iec101, 1)));
        let late = intercept(&mut link, asker.other(), &[0xE5]);
        intercept(&mut link, asker, &request(Iec101, 2));
        assert_eq!(outcome_of(&mut link, asker.other(), &late), NOTHING);
        assert_eq!(drops_at(&mut link, asker), [DropReason::LateReply]);
        assert!(crosses(&mut link, asker, &request(Iec101, 2)));
        assert!(crosses(&mut link, asker.other(), &[0xE5]));
    }
}

#[test]
fn a_request_that_timed_out_during_a_handshake_does_not_go_with_the_next() {
    let mut link = Link::powered(LinkSpec::new(Iec101, Suite::Compact, 1200));
    for serial in [1, 2] {
        link.send(Master, &request(Iec101, serial));
        link.run_for(ms(900));
    }
    link.run_for(seconds(5));
    assert_eq!(heard(&mut link, Field), request(Iec101, 2));
}
