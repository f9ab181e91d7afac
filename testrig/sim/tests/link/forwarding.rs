//! Frames come out unchanged, once and in order.

use crate::common::*;

#[test]
fn frames_of_every_length_cross_in_every_suite() {
    let mut rng = fastrand::Rng::with_seed(3);
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        let mut link = running(protocol, suite, 19200);
        for len in 0..=250 {
            // Markers, padding and DNP3's start, more often than chance would bring them.
            let awkward = [0xFA, 0xA1, 0x92, 0x8C, 0x05, 0x64, 0x80, 0x00, 0x00, rng.u8(..)];
            let data: Vec<u8> = (0..len).map(|_| awkward[rng.usize(..awkward.len())]).collect();
            let frame = response_with(protocol, &data);
            assert!(crosses(&mut link, Field, &frame), "{protocol:?} {suite} {len}");
        }
        assert_eq!(link.take_events(Master), []);
        assert_eq!(count_of(&[0x05, 0x64], &octets(&link.take_carried(Field))), 0);
    }
}

#[test]
fn each_port_may_have_its_own_speed() {
    let speeds = [300, 9600, 115_200];
    for (protocol, suite) in each_protocol_with(&KEYED_SUITES) {
        for index in 0..27 {
            let [master, line, field] = [index / 9, index / 3 % 3, index % 3].map(|at| speeds[at]);
            let mut spec = LinkSpec::new(protocol, suite, line);
            spec.settings[0].plaintext = SerialFormat::new_8n1(master);
            spec.settings[1].plaintext = SerialFormat::new_8n1(field);
            let mut link = Link::running(spec);
            let case = format!("{protocol:?} {suite} {master} {line} {field}");
            assert!(crosses(&mut link, Master, &request(protocol, 1)), "{case}");
            assert!(crosses(&mut link, Field, &long_response(protocol)), "{case}");
        }
    }
}

#[test]
fn only_the_cleartext_suites_show_the_frame() {
    for &suite in Suite::ALL {
        let mut link = running(ModbusRtu, suite, 9600);
        let frame = request(ModbusRtu, 1);
        // A compact message leaves out the CRC.
        let readable = count_of(&frame[..6], &intercept(&mut link, Master, &frame)) == 1;
        assert_eq!(readable, matches!(suite, Suite::Cleartext | Suite::DangerUnkeyed));
    }
}

#[test]
fn equal_frames_are_two_frames_and_look_different_on_the_line() {
    for (protocol, suite) in each_protocol_with(&[Suite::Ctr, Suite::Pe]) {
        let mut link = running(protocol, suite, 9600);
        assert!((0..2).all(|_| crosses(&mut link, Master, &request(protocol, 1))));
        let sent = link.take_messages(Master);
        assert_ne!(sent[0][12..20], sent[1][12..20]);
    }
}

#[test]
fn dnp3_frames_sent_back_to_back_both_ways_stay_in_order() {
    let protocol = Dnp3;
    for &suite in Suite::ALL {
        let mut link = running(protocol, suite, 9600);
        let requests: Vec<u8> = (0..30).flat_map(|serial| request(protocol, serial)).collect();
        let responses: Vec<u8> = (0..30).flat_map(|serial| response(protocol, serial)).collect();
        link.send(Master, &requests);
        link.send(Field, &responses);
        link.run_for(seconds(5));
        assert_eq!((heard(&mut link, Field), heard(&mut link, Master)), (requests, responses));
    }
}

#[test]
fn the_message_starts_while_the_frame_is_arriving() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        let mut link = running(protocol, suite, 1200);
        link.send(Field, &long_response(protocol));
        link.run_for(SerialFormat::new_8n1(1200).characters(100));
        assert!(link.take_carried(Field).len() >= 85);
    }
}

#[test]
fn a_frame_with_a_bad_crc_is_abandoned_and_the_next_passes() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        for mut frame in [response(protocol, 1), long_response(protocol)] {
            let mut link = running(protocol, suite, 9600);
            *frame.last_mut().unwrap() ^= 1;
            link.send(Field, &frame);
            link.run_for(seconds(2));
            assert_eq!(link.take_messages(Field).len(), 1);
            assert!(link.take_events(Master).contains(&Event::Protocol(sspp::Event::Abandoned)));
            assert_eq!(link.take_events(Field), [Event::Junk]);
            let out = heard(&mut link, Master);
            assert!(out.is_empty() || [Suite::Pe, CUT_THROUGH].contains(&suite));
            assert!(!dnp3::is_frame(&out) && !modbus::is_frame(&out));
            assert!(poll_passes(&mut link));
        }
    }
}

#[test]
fn modbus_frames_without_a_length_rule_cross_whole() {
    let vendor = |len| modbus::frame(&[&[0x11, 0x41][..], &vec![0x55; len]].concat());
    let wide_write = modbus::frame(&[0x11, 6, 0x1B, 0x59, 0x42, 0xC8, 0, 0]);
    for &suite in Suite::ALL {
        let mut link = running(ModbusRtu, suite, 9600);
        for frame in [vendor(0), vendor(40), vendor(1020), wide_write.clone()] {
            assert!(crosses(&mut link, Master, &frame) && crosses(&mut link, Field, &frame));
        }
    }
}

#[test]
fn noise_at_the_plaintext_port_costs_no_frame() {
    let mut rng = fastrand::Rng::with_seed(4);
    for (protocol, suite) in each_protocol_with(&HOLDBACK_SUITES) {
        let mut link = running(protocol, suite, 9600);
        for len in 1..100 {
            let noise: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
            link.send(Master, &noise);
            assert!(poll_passes(&mut link), "{protocol:?} {suite} {noise:02x?}");
        }
    }
}

fn fragment(frame_count: u8) -> Vec<u8> {
    let data: Vec<u8> = (0..frame_count).flat_map(|index| [index; 249]).collect();
    frames::dnp3_segments(10, 0, &data).concat()
}

#[test]
fn a_long_fragment_outlasts_the_delay_limit_in_either_queue() {
    for suite in KEYED_SUITES {
        for (sender, line, receiver) in [(115_200, 1200, 1200), (19200, 19200, 1200)] {
            let mut spec = LinkSpec::new(Dnp3, suite, line);
            spec.settings[1].plaintext = SerialFormat::new_8n1(sender);
            spec.settings[0].plaintext = SerialFormat::new_8n1(receiver);
            assert!(crosses(&mut Link::running(spec), Field, &fragment(9)), "{suite} {line}");
        }
    }
}

#[test]
fn a_command_behind_a_long_fragment_expires() {
    for (line, side) in [(1200, Side::Ciphertext), (115_200, Side::Plaintext)] {
        let mut spec = LinkSpec::new(Dnp3, Suite::Ctr, line);
        spec.settings[0].plaintext = SerialFormat::new_8n1(115_200);
        spec.settings[1].plaintext = SerialFormat::new_8n1(1200);
        let mut link = Link::running(spec);
        link.send(Master, &[fragment(3), request(Dnp3, 1)].concat());
        link.run_for(seconds(20));
        assert_eq!(heard(&mut link, Field), fragment(3));
        let events = [link.take_events(Master), link.take_events(Field)].concat();
        assert_eq!(events, [Event::Dropped(DropReason::Expired(side), Some(10))]);
    }
}

#[test]
fn a_full_queue_drops_whole_frames_and_says_so() {
    let spec = LinkSpec::new(Dnp3, Suite::Ctr, 1200);
    let mut link = Link::running(spec.with(|s| s.plaintext = SerialFormat::new_8n1(115_200)));
    link.send(Master, &(0..300).flat_map(|serial| request(Dnp3, serial)).collect::<Vec<u8>>());
    link.run_for(seconds(10));
    let out = heard(&mut link, Field);
    assert!(!out.is_empty() && out.chunks(18).all(dnp3::is_frame));
    assert!(drops_at(&mut link, Master).contains(&DropReason::QueueFull(Side::Ciphertext)));
}

#[test]
fn a_frame_that_noise_hid_for_long_has_expired() {
    let mut link = running(ModbusRtu, Suite::Ctr, 9600);
    let cut_off_write = [0x11, 0x10, 0, 0, 0, 0x7B, 0xF6];
    link.send(Master, &[&cut_off_write[..], &request(ModbusRtu, 1)].concat());
    for _ in 0..50 {
        link.run_for(ms(100));
        link.send(Master, &[0xFF]);
    }
    link.run_for(seconds(3));
    assert_eq!(heard(&mut link, Field), NOTHING);
    assert!(drops_at(&mut link, Master).contains(&DropReason::Expired(Side::Ciphertext)));
}

#[test]
fn a_long_frame_with_the_widest_legal_gaps_still_arrives() {
    for (protocol, suite) in each_protocol_with(&KEYED_SUITES) {
        let mut link = running(protocol, suite, 1200);
        let frame = long_response(protocol);
        for &octet in &frame {
            link.send(Field, &[octet]);
            link.run_for(SerialFormat::new_8n1(1200).characters(5) / 2);
        }
        settle(&mut link);
        let out = heard(&mut link, Master);
        assert!(out.ends_with(&frame) && count_of(&frame, &out) == 1, "{protocol:?} {suite}");
    }
}

#[test]
fn noise_on_a_fast_port_does_not_hold_a_slow_line() {
    let spec = LinkSpec::new(ModbusRtu, Suite::Ctr, 1200);
    let mut link = Link::running(spec.with(|s| s.plaintext = SerialFormat::new_8n1(115_200)));
    link.send(Master, &[0x41; 1000]);
    link.run_for(ms(300));
    link.send(Master, &request(ModbusRtu, 1));
    link.run_for(seconds(1));
    assert_eq!(heard(&mut link, Field), request(ModbusRtu, 1));
}

#[test]
fn modbus_frames_sent_back_to_back_one_way_stay_in_order() {
    for (&suite, from) in Suite::ALL.iter().flat_map(|suite| [(suite, Master), (suite, Field)]) {
        let spec = LinkSpec::new(ModbusRtu, suite, 9600);
        let (mut link, frame) =
            (Link::running(spec), if from == Master { request } else { response });
        let frames: Vec<u8> = (0..30).flat_map(|serial| frame(ModbusRtu, serial)).collect();
        link.send(from, &frames);
        link.run_for(seconds(5));
        assert_eq!(heard(&mut link, from.other()), frames);
    }
}
