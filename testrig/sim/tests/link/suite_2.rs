//! Suite 2 releases a frame before its MAC is known.

use crate::common::*;

fn with_bad_tag(message: &[u8]) -> Vec<u8> {
    let trailer_at = message.windows(2).position(|pair| pair == [0xFA, 0x92]).unwrap();
    [&message[..trailer_at + 2], &[0x11; 10], &[0xFA, 0x8C]].concat()
}

#[test]
fn a_long_frame_starts_to_come_out_before_it_has_all_gone_in() {
    for protocol in BINARY_PROTOCOLS {
        let mut link = running(protocol, Suite::Pe, 1200);
        link.send(Field, &long_response(protocol));
        link.run_for(SerialFormat::new_8n1(1200).characters(100));
        assert!(link.take_heard(Master).len() >= 48, "{protocol:?}");
    }
}

#[test]
fn a_spoilt_trailer_raises_the_alarm_and_the_frame_never_comes_again() {
    for protocol in BINARY_PROTOCOLS {
        for frame in [response(protocol, 1), long_response(protocol)] {
            let mut link = running(protocol, Suite::Pe, 9600);
            let message = intercept(&mut link, Field, &frame);
            assert_eq!(outcome_of(&mut link, Field, &with_bad_tag(&message)), frame);
            let alarms = [refused(Refusal::BadDataTag), Event::ReleasedUnverified];
            assert_eq!(link.take_events(Master), alarms);
            assert_eq!(outcome_of(&mut link, Field, &with_bad_tag(&message)), NOTHING);
            assert_eq!(outcome_of(&mut link, Field, &message), NOTHING);
            assert!(poll_passes(&mut link));
        }
    }
}

#[test]
fn a_damaged_copy_and_then_the_genuine_message_never_give_the_frame_twice() {
    for protocol in BINARY_PROTOCOLS {
        let mut link = running(protocol, Suite::Pe, 9600);
        let frame = response_with(protocol, &[0xC0; 60]);
        for step in 0.. {
            let message = intercept(&mut link, Field, &frame);
            let mut damaged = message.clone();
            match damaged.get_mut(step / 2) {
                None => break,
                Some(octet) if step % 2 == 0 => *octet ^= 0x10,
                Some(_) => damaged.truncate(step / 2),
            }
            link.inject(Field, &damaged);
            link.run_for(ms(300));
            let out = outcome_of(&mut link, Field, &[&message[..], &damaged].concat());
            assert!(count_of(&frame, &out) <= 1, "{protocol:?} {step}");
            assert!(poll_passes(&mut link), "{protocol:?} {step}");
        }
    }
}

#[test]
fn a_frame_delivered_unverified_still_bars_older_ones() {
    for protocol in BINARY_PROTOCOLS {
        let mut link = running(protocol, Suite::Pe, 9600);
        let older = intercept(&mut link, Master, &request(protocol, 1));
        let newer = intercept(&mut link, Master, &request(protocol, 2));
        assert_eq!(outcome_of(&mut link, Master, &with_bad_tag(&newer)), request(protocol, 2));
        assert_eq!(outcome_of(&mut link, Master, &older), NOTHING);
    }
}

#[test]
fn a_dnp3_frame_that_is_cut_off_is_filled_out_so_that_the_next_is_not_swallowed() {
    for wait in [ms(0), seconds(4)] {
        let mut link = running(Dnp3, Suite::Pe, 9600);
        let frame = long_response(Dnp3);
        let message = intercept(&mut link, Field, &frame);
        link.inject(Field, &message[..100]);
        link.run_for(ms(150) + wait);
        assert_eq!(link.run_until_heard(Master, frame.len(), ms(0)), !wait.is_zero());
        link.send(Field, &response(Dnp3, 1));
        settle(&mut link);
        let out = heard(&mut link, Master);
        let (spoilt, next) = out.split_at(frame.len());
        assert!(spoilt[..80] == frame[..80] && !dnp3::is_frame(spoilt));
        assert_eq!(next, response(Dnp3, 1));
    }
}

#[test]
fn modbus_is_held_back_where_the_line_could_not_keep_up() {
    let spec = || LinkSpec::new(ModbusRtu, Suite::Pe, 9600);
    for spec in [
        spec().with(|settings| settings.delivery = Delivery::Batched),
        spec().with(|settings| settings.plaintext = SerialFormat::new_8n1(19200)),
    ] {
        let mut link = Link::running(spec);
        let message = intercept(&mut link, Field, &long_response(ModbusRtu));
        assert_eq!(outcome_of(&mut link, Field, &with_bad_tag(&message)), NOTHING);
        assert_eq!(outcome_of(&mut link, Field, &message), long_response(ModbusRtu));
    }
}

#[test]
fn a_starved_modbus_frame_is_cut_short_and_its_repeats_arrive() {
    let mut link = running(ModbusRtu, Suite::Pe, 9600);
    let frame = long_response(ModbusRtu);
    let send_with_stall = |link: &mut Link| {
        link.send(Field, &frame);
        link.run_for(ms(150));
        link.line(Field).stalled_until = link.now() + ms(150);
        settle(link);
        heard(link, Master)
    };
    let first = send_with_stall(&mut link);
    assert!(!first.is_empty() && first.len() < frame.len() && frame.starts_with(&first));
    assert_eq!(link.take_events(Master), [Event::Dropped(DropReason::Starved, Some(0x11))]);
    assert_eq!(send_with_stall(&mut link), frame);
    let is_early = |link: &mut Link| {
        link.send(Field, &frame);
        let is_early = link.run_until_heard(Master, 1, ms(200));
        settle(link);
        (link.take_heard(Master), is_early).1
    };
    assert!(matches!((0..40).position(|_| is_early(&mut link)), Some(31..=32)));
}

#[test]
fn padding_is_not_released_as_part_of_a_frame_that_breaks_its_length_rule() {
    let mut link = running(ModbusRtu, Suite::Pe, 1200);
    assert!(crosses(&mut link, Field, &modbus::frame(&[0x11, 3, 20, 1, 2])));
}

#[test]
fn a_frame_that_outruns_its_length_rule_arrives_after_any_spoilt_start() {
    for counted in 0..=255 {
        let mut link = running(ModbusRtu, Suite::Pe, 9600);
        let frame = modbus::frame(&[&[0x11, 3, counted][..], &[0x21; 300]].concat());
        link.send(Field, &frame);
        link.run_for(seconds(3));
        assert!(heard(&mut link, Master).ends_with(&frame), "{counted}");
    }
}

#[test]
fn a_frame_that_has_come_out_does_not_come_again_if_a_port_is_lost_before_its_tag() {
    for protocol in BINARY_PROTOCOLS {
        let (mut link, frame) = (running(protocol, Suite::Pe, 9600), request(protocol, 1));
        let message = intercept(&mut link, Master, &frame);
        let (start, end) = message.split_at(message.len() - 4);
        assert_eq!(outcome_of(&mut link, Master, start), frame);
        link.operate(Field, |engine, _| engine.discard_traffic());
        assert_eq!(outcome_of(&mut link, Master, end), NOTHING);
    }
}
