//! A line on which some drops have no unit yet. Station 3 is the clear one.

use crate::common::*;
use crate::line::*;

fn mixed(protocol: ProtocolId, suite: Suite) -> LinkSpec {
    LinkSpec::new(protocol, suite, 9600).mixed(3, 3)
}

#[test]
fn clear_and_protected_drops_are_polled_side_by_side_through_rekeys() {
    for (protocol, suite) in every_protocol_and_suite(Topology::Mixed) {
        for spec in both_duplexes(mixed(protocol, suite)) {
            let mut link = polled(spec.with(|s| s.session.session_lifetime = seconds(12)));
            for station in [1, 3, 2, 3, 3].into_iter().cycle().take(600) {
                assert!(poll(&mut link, station).is_some(), "{protocol:?} {suite} {station}");
                assert!((0..=2).all(|other: usize| link.take_heard(other).is_empty()));
            }
            assert!(link.sessions_opened(Field) >= 2 && link.collisions() == 0);
            let events = [link.take_events(0), link.take_events(2)].concat();
            assert!(events.iter().all(is_opening), "{}: {events:?}", link.settings(Master));
        }
    }
}

#[test]
fn a_clear_drop_is_heard_as_promptly_after_a_long_quiet() {
    for protocol in protocols_on(Topology::Mixed) {
        let mut link = polled(mixed(protocol, Suite::Compact));
        link.run_for(seconds(20));
        assert!(poll(&mut link, 1).is_some() && poll(&mut link, 3).is_some(), "{protocol:?}");
    }
}

#[apply(in_usual_suites)]
fn a_protected_address_never_accepts_or_sends_plaintext(suite: Suite) {
    for protocol in protocols_on(Topology::Mixed) {
        let mut link = polled(mixed(protocol, suite));
        link.inject(Master, &request_to(protocol, 17, 1));
        link.run_for(seconds(1));
        assert_eq!(heard(&mut link, Field), NOTHING);
        // Not while it is polled, nor while a clear drop is, nor when its unit is gone.
        link.power_off(1);
        for polled_address in [17, 19] {
            link.send(Master, &request_to(protocol, polled_address, 2));
            link.run_for(ms(200));
            link.send(3, &response_from(protocol, 17, 2));
            link.run_for(TIMEOUT);
            assert_eq!(heard(&mut link, Master), NOTHING, "{protocol:?}");
        }
        assert!(drops_at(&mut link, 0).contains(&DropReason::PlaintextRefused));
        link.run_for(seconds(4000));
        assert_eq!(poll(&mut link, 1), None);
        let (line, start) = (octets(&link.take_carried(Master)), request_to(protocol, 17, 2));
        assert_eq!(count_of(&start[..6], &line), 0);
    }
}

#[test]
fn a_clear_frame_that_holds_a_start_marker_costs_nothing() {
    for protocol in BINARY_PROTOCOLS {
        for spec in both_duplexes(mixed(protocol, Suite::Pe)) {
            let mut link = polled(spec);
            assert!(poll_address(&mut link, 3, 19, 0xFAA1).is_some());
            assert!([1, 3].iter().all(|&station| poll(&mut link, station).is_some()));
        }
    }
}

#[apply(in_usual_suites)]
fn clear_drops_get_a_clear_copy_of_a_broadcast_and_the_others_act_once(suite: Suite) {
    for mode in MODES {
        let mut link = polled(mixed(ModbusRtu, suite).with_broadcast(mode));
        let frame = bytes("00 06 00 0A 00 01 69 D9");
        link.send(Master, &frame);
        link.run_for(seconds(1));
        assert!(
            (1..=3).all(|station: usize| count_of(&frame, &octets(&link.take_heard(station))) == 1)
        );
    }
}

#[test]
fn a_dnp3_start_never_appears_in_what_units_send() {
    for &suite in Suite::ALL {
        let mut link = polled(mixed(Dnp3, suite).half_duplex());
        let response = dnp3::frame(0x44, 1, 17, &[0xC0, 0x05, 0x64].repeat(80));
        for serial in 0..300 {
            let frames = (&request_to(Dnp3, 17, serial)[..], &response[..]);
            assert!(exchange(&mut link, 1, frames, TIMEOUT).is_some());
        }
        let overheard = octets(&link.take_heard(3));
        assert!(overheard.len() > 80_000 && count_of(&[0x05, 0x64], &overheard) == 0, "{suite}");
    }
}

/// What an unconverted Modbus device that frames by silence makes of the line.
fn bursts(heard: &[Timed], format: SerialFormat) -> Vec<Vec<u8>> {
    // A device may or may not take a shorter silence for the end of a frame.
    let is_joined = |a: &Timed, b: &Timed| {
        let silence = b.0.since(a.0) - format.characters(1);
        let is_unclear = (format.characters(1)..format.characters(7) / 2).contains(&silence);
        assert!(!is_unclear || b.1 == 0xFA, "{silence:?}");
        silence < format.characters(1)
    };
    heard.chunk_by(is_joined).map(octets).collect()
}

#[test]
fn each_modbus_burst_is_unbroken_and_begins_with_a_reserved_address() {
    for &suite in Suite::ALL {
        let spec = mixed(ModbusRtu, suite).half_duplex();
        let mut link = polled(spec.with(|s| s.session.session_lifetime = seconds(20)));
        let response = long_response(ModbusRtu);
        for serial in 0..100 {
            link.send(Master, &request_to(ModbusRtu, 17, serial));
            assert!(link.run_until_heard(Field, 8, TIMEOUT));
            link.take_heard(Field);
            // The device pauses, which must not show on the line.
            link.send(Field, &response[..100]);
            link.run_for(ms(140));
            link.send(Field, &response[100..]);
            // Where a frame is going out early, the first such pause does.
            if serial == 0 && [Suite::Pe, CUT_THROUGH].contains(&suite) {
                link.run_for(seconds(2));
                [0, 3].into_iter().for_each(|station: usize| drop(link.take_heard(station)));
                continue;
            }
            assert!(
                link.run_until_heard(Master, 255, TIMEOUT) && heard(&mut link, Master) == response
            );
        }
        let bursts = bursts(&link.take_heard(3), link.settings(Master).ciphertext);
        assert!(
            bursts.len() >= 198
                && bursts
                    .iter()
                    .all(|b| FRAGMENT_STARTS.contains(&[b[0], b[1]]) || starts_message(b))
        );
    }
}

/// The figures in docs/lines.md. `--nocapture` prints them.
#[test]
#[ignore = "a measurement, for `make test-long`"]
fn the_chance_that_a_modbus_device_which_searches_every_offset_finds_a_frame() {
    const EXCHANGES: u32 = 500_000;
    let mut link = polled(mixed(ModbusRtu, Suite::Ctr).half_duplex());
    let (mut overheard_len, mut with_good_crc, mut commands) = (0, 0, 0);
    for _ in 0..EXCHANGES {
        assert!(poll(&mut link, 1).is_some());
        link.stations().for_each(|station| drop(link.take_carried(station)));
        let overheard = octets(&link.take_heard(3));
        overheard_len += overheard.len();
        for frame in overheard.windows(8).filter(|window| modbus::is_frame(window)) {
            with_good_crc += 1;
            commands += u32::from(frame[0] <= 247 && [5, 6].contains(&frame[1]));
        }
    }
    println!("{overheard_len} octets: {with_good_crc} with a good CRC, {commands} of them writes");
    let expected =
        f64::from(EXCHANGES) * (overheard_len as f64 / f64::from(EXCHANGES) - 7.0) / 65_536.0;
    assert!((f64::from(with_good_crc) / expected - 1.0).abs() < 0.2 && commands < 15);
}

#[test]
fn a_clear_ascii_drop_finds_each_broadcast_once_in_every_suite() {
    for mode in MODES {
        for &suite in Suite::ALL {
            let mut link = polled(mixed(ModbusAscii, suite).with_broadcast(mode));
            let frame = request_to(ModbusAscii, 0, 1);
            link.send(Master, &frame);
            link.run_for(seconds(1));
            assert_eq!(count_of(&frame, &octets(&link.take_heard(3))), 1, "{suite}");
        }
    }
}

#[apply(in_usual_suites)]
fn a_clear_reply_cannot_carry_a_protected_sites_behind_it(suite: Suite) {
    let mut link = polled(mixed(ModbusRtu, suite));
    let reply =
        modbus::frame(&[&[19, 3, 2, 0, 0, 0, 0][..], &response_from(ModbusRtu, 17, 1)].concat());
    assert_eq!(exchange(&mut link, 3, (&request_to(ModbusRtu, 19, 1), &reply), TIMEOUT), None);
    assert!(drops_at(&mut link, 0).contains(&DropReason::PlaintextRefused));
}
