//! Latency, gaps and wake-ups, all on the virtual clock.

use crate::common::*;

#[test]
fn the_mean_added_latency_meets_its_targets() {
    let small = |protocol| (protocol, response(protocol, 1));
    for ((protocol, response), suites, limit) in [
        (small(Dnp3), &HOLDBACK_SUITES[..], 95.0),
        (small(ModbusRtu), &HOLDBACK_SUITES, 75.0),
        (small(Dnp3), &[Suite::Pe], 75.0),
        (small(ModbusRtu), &[Suite::Pe], 75.0),
        ((Dnp3, long_response(Dnp3)), &[Suite::Pe], 110.0),
        (small(Dnp3), &[Suite::Compact], 56.0),
        (small(ModbusRtu), &[Suite::Compact], 42.0),
    ] {
        for (&suite, baud) in suites.iter().flat_map(|s| [1200, 9600, 115_200].map(|b| (s, b))) {
            let mean = mean_added(LinkSpec::new(protocol, suite, baud), &response, 50).unwrap();
            assert!(mean <= limit, "{protocol:?} {suite} {baud}: {mean}");
        }
    }
}

/// The silences between the octets that a device heard, in character times.
fn gaps(heard: &[Timed], format: SerialFormat) -> Vec<f64> {
    let characters = |pair: &[Timed]| {
        pair[1].0.since(pair[0].0).as_secs_f64() / format.character_time().as_secs_f64()
    };
    heard.windows(2).map(|pair| characters(pair) - 1.0).collect()
}

#[test]
fn modbus_has_no_gap_inside_a_frame_and_a_full_one_between_frames() {
    let mut rng = fastrand::Rng::with_seed(7);
    let speeds = [(1200, 1200), (9600, 9600), (19200, 9600), (9600, 19200), (115_200, 115_200)];
    for (&suite, (line, plaintext)) in Suite::ALL.iter().flat_map(|s| speeds.map(|b| (s, b))) {
        let format = SerialFormat::new_8n1(plaintext);
        let spec = LinkSpec::new(ModbusRtu, suite, line).with(|s| s.plaintext = format);
        let mut link = Link::running(spec);
        for _ in 0..30 {
            let data: Vec<u8> = (0..rng.usize(..=250)).map(|_| rng.u8(..)).collect();
            let (first, second) = (response_with(ModbusRtu, &data), response(ModbusRtu, 1));
            link.send(Field, &[&first[..], &second].concat());
            settle(&mut link);
            let out = link.take_heard(Master);
            assert_eq!(octets(&out), [&first[..], &second].concat(), "{suite} {line} {plaintext}");
            for (index, gap) in gaps(&out, format).into_iter().enumerate() {
                let right = if index == first.len() - 1 { gap >= 3.5 } else { gap <= 1.5 };
                assert!(right, "{suite} {line} {plaintext}: {gap} after octet {index}");
            }
        }
    }
}

#[test]
fn a_modbus_frame_waits_for_the_device_to_stop_sending() {
    let mut link = running(ModbusRtu, Suite::Ctr, 9600);
    let format = SerialFormat::new_8n1(9600);
    let device_done_at = link.now() + format.characters(255);
    link.send(Field, &long_response(ModbusRtu));
    link.send(Master, &request(ModbusRtu, 1));
    settle(&mut link);
    let first_start_bit = link.take_heard(Field)[0].0 - format.characters(1);
    assert!(first_start_bit.since(device_done_at) >= format.characters(7) / 2);
}

#[test]
fn an_idle_unit_does_not_wake_until_it_is_time_to_rekey() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        let mut link = running(protocol, suite, 9600);
        assert!(poll_passes(&mut link));
        link.run_for(seconds(2));
        Role::ALL.iter().for_each(|&role| _ = link.take_turns(role));
        link.run_for(seconds(45 * 60));
        assert_eq!([link.take_turns(Master), link.take_turns(Field)], [0, 0]);
    }
}

#[test]
fn a_unit_alone_on_the_line_calls_once_and_sleeps() {
    let mut link = Link::unpowered(LinkSpec::new(Dnp3, Suite::Ctr, 9600));
    link.power_on(Master);
    link.run_for(seconds(86_400));
    assert_eq!(message_types(&mut link, Master), [OPN]);
    assert!(link.take_turns(Master) <= 2);
}

#[test]
fn a_busy_unit_wakes_far_less_often_than_once_an_octet() {
    for (protocol, suite) in each_protocol_with(Suite::ALL) {
        let mut link = running(protocol, suite, 19200);
        // The first few show how each port batches its input.
        assert!((0..5).all(|_| crosses(&mut link, Field, &long_response(protocol))));
        Role::ALL.iter().for_each(|&role| _ = link.take_turns(role));
        assert!(crosses(&mut link, Field, &long_response(protocol)));
        // A compact sender has only its short header in hand, so it must read more often.
        let limit = if suite.is_compact() { 130 } else { 85 };
        assert!(link.take_turns(Field) < limit, "{suite}");
        // With differences, a receiver's sleep would show what a forged message decrypts to.
        assert_eq!(link.take_turns(Master) < limit, suite != Suite::CompactDelta, "{suite}");
    }
}
