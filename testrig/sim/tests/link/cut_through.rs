//! `compact-cut-through` with genuine frames: when they go early, and when they are held back.

use crate::common::*;
use crate::forgery::*;
use crate::line::*;

const LINE_BAUD: u32 = 9600;

fn ready(spec: LinkSpec) -> Link {
    let mut link = Link::running(spec);
    link.run_for(seconds(1));
    link
}

fn pair(protocol: Protocol) -> LinkSpec {
    LinkSpec::new(protocol, CUT_THROUGH, LINE_BAUD)
}

#[derive(Debug, PartialEq, Clone, Copy)]
enum Fate {
    Early,
    HeldBack,
    Gapped,
    Lost,
}

/// Of a long reply to the poll with this serial.
fn fate(link: &mut Link, serial: u16, reply: &[u8]) -> Fate {
    assert!(crosses(link, Master, &request(link.settings(Master).protocol, serial)));
    let (format, sent_at) = (link.settings(Master).plaintext, link.now());
    link.send(Field, reply);
    link.run_for(seconds(2));
    let out = link.take_heard(Master);
    match () {
        () if octets(&out) != reply => Fate::Lost,
        () if out.windows(2).any(|two| two[1].0.since(two[0].0) > format.characters(2)) => {
            Fate::Gapped
        }
        () if out[0].0 < sent_at + format.characters(reply.len()) => Fate::Early,
        () => Fate::HeldBack,
    }
}

fn reply_holding(protocol: Protocol, inner: &[u8]) -> Vec<u8> {
    response_with(protocol, &[&[0xC0; 48][..], inner, &[0xC0; 100]].concat())
}

#[test]
fn the_last_crc_waits_for_the_tag_and_a_wrong_tag_spoils_it() {
    for protocol in BINARY_PROTOCOLS {
        let (mut link, frame) = (ready(pair(protocol)), request(protocol, 1));
        let message = intercept(&mut link, Master, &frame);
        let mut altered = message.clone();
        altered[message.len() - 3] ^= 1;
        let out = outcome_of(&mut link, Master, &altered);
        assert_eq!(out, [&frame[..frame.len() - 2], &[0xFF; 2]].concat());
        assert!(reported(&mut link, 1, Event::CutThroughSpoilt));
        // A spoilt frame has no effect, so the genuine one may still come, once.
        assert_eq!(outcome_of(&mut link, Master, &message), frame);
        assert_eq!(outcome_of(&mut link, Master, &message), []);
    }
}

#[test]
fn a_dnp3_frame_that_trips_the_guard_pauses_and_goes_on() {
    let mut link = ready(pair(Dnp3));
    let reply = reply_holding(Dnp3, &dnp3::frame(0xC0, 10, 1, &[]));
    assert_eq!([0, 0].map(|serial| fate(&mut link, serial, &reply)), [Fate::Gapped; 2]);
    assert_eq!(link.take_events(Master), []);
}

#[test]
fn a_modbus_reply_that_trips_the_guard_is_lost_once_and_then_held_back() {
    let mut link = ready(pair(ModbusRtu));
    let (tripping, usual) =
        (reply_holding(ModbusRtu, &response(ModbusRtu, 1)), long_response(ModbusRtu));
    assert_eq!(fate(&mut link, 1, &tripping), Fate::Lost);
    assert_eq!(link.take_events(Master), [Event::GuardTripped]);
    assert_ne!(fate(&mut link, 2, &usual), Fate::Lost);
    for _ in 0..30 {
        assert_eq!(fate(&mut link, 1, &tripping), Fate::HeldBack);
        assert_ne!(fate(&mut link, 2, &usual), Fate::Lost);
    }
    assert_eq!(fate(&mut link, 2, &usual), Fate::Early);
    let once_changed: Vec<_> = (0..9).map(|_| fate(&mut link, 1, &usual)).collect();
    assert_eq!(once_changed, [&[Fate::HeldBack; 8][..], &[Fate::Early]].concat());
}

#[test]
fn a_modbus_request_that_trips_the_guard_still_arrives() {
    let inner = modbus::frame(&[0x11, 6, 0, 1, 0, 1]);
    let write =
        modbus::frame(&[&[0x11, 16, 0, 0, 0, 10, 20], &[1; 10][..], &inner, &[1; 2]].concat());
    let mut link = ready(pair(ModbusRtu).with(|s| s.hold_off = ms(0)));
    for spoilt_len in [write.len(), 0, 0] {
        link.send(Master, &write);
        link.run_for(seconds(1));
        let out = heard(&mut link, Field);
        assert_eq!((&out[spoilt_len..], count_of(&inner, &out)), (&write[..], 1));
    }
}

#[test]
fn random_long_replies_are_rarely_lost_and_never_twice_running() {
    let (mut link, mut rng) = (ready(pair(ModbusRtu)), fastrand::Rng::with_seed(3));
    let mut fates = Vec::new();
    for _ in 0..3000 {
        let reply = response_with(ModbusRtu, &(0..250).map(|_| rng.u8(..)).collect::<Vec<_>>());
        fates.push(fate(&mut link, 1, &reply));
        assert!(fates.last() != Some(&Fate::Lost) || fate(&mut link, 1, &reply) == Fate::HeldBack);
    }
    let count = |wanted| fates.iter().filter(|&&fate| fate == wanted).count();
    let counts = [Fate::Lost, Fate::Gapped, Fate::Early].map(count);
    assert!(matches!(counts, [1..=45, 0, 2600..=3000]), "{counts:?}");
}

#[test]
fn a_forgery_holds_frames_back_only_until_it_can_no_longer_be_completed() {
    let (mut link, reply) = (ready(pair(ModbusRtu)), long_response(ModbusRtu));
    assert!(crosses(&mut link, Master, &request(ModbusRtu, 1)));
    let message = intercept(&mut link, Field, &reply);
    let forged = modbus::frame(&[&[0x11, 3, 250][..], &[0x11; 250]].concat());
    assert_eq!(
        outcome_of(&mut link, Field, &rewritten(ModbusRtu, &message, &reply, &forged)).len(),
        255
    );
    let fates = [(); 3].map(|()| fate(&mut link, 1, &reply));
    assert_eq!(fates, [Fate::HeldBack, Fate::HeldBack, Fate::Early]);
}

#[test]
fn modbus_is_held_back_where_it_could_not_be_kept_free_of_gaps() {
    let batching = |period, max_len| {
        let mut spec = pair(ModbusRtu);
        spec.bus.batching = Some(Batching { period: ms(period), max_len });
        spec
    };
    let specs = [
        pair(ModbusRtu).with(|s| s.delivery = Delivery::Batched),
        pair(ModbusRtu).with(|s| s.plaintext = SerialFormat::new_8n1(19200)),
        // These two are configured as steady, and are not.
        batching(16, 64),
        batching(150, 32),
    ];
    for (index, spec) in specs.into_iter().enumerate() {
        let mut link = ready(spec);
        link.run_for(seconds(5));
        for _ in 0..50 {
            link.run_for(ms(7));
            assert_eq!(fate(&mut link, 1, &long_response(ModbusRtu)), Fate::HeldBack, "{index}");
        }
    }
}

#[test]
fn a_line_that_stalls_is_distrusted_briefly_and_then_for_an_hour() {
    let (mut link, reply) = (ready(pair(ModbusRtu)), long_response(ModbusRtu));
    let stalled = |link: &mut Link, stall| {
        assert!(crosses(link, Master, &request(ModbusRtu, 1)));
        let message = intercept(link, Field, &reply);
        link.inject(Field, &message[..100]);
        link.run_for(link.settings(Field).ciphertext.characters(100) + stall);
        outcome_of(link, Field, &message[100..])
    };
    // A device that reads by length loses nothing to a brief gap.
    assert_eq!(stalled(&mut link, ms(20)), reply);
    let fates = [(); 5].map(|()| fate(&mut link, 1, &reply));
    assert_eq!((&fates[..4], fates[4]), (&[Fate::HeldBack; 4][..], Fate::Early));
    assert_eq!(link.take_events(Master), []);

    assert!(stalled(&mut link, ms(200)).len() < 100);
    assert_eq!(link.take_events(Master), [Event::UnsteadyLine]);
    assert!((0..20).all(|_| fate(&mut link, 1, &reply) == Fate::HeldBack));
    link.run_for(seconds(3600));
    assert_eq!(fate(&mut link, 1, &reply), Fate::Early);
}

#[test]
fn a_reply_that_breaks_its_length_rule_is_lost_at_most_once() {
    for count in [90, 110] {
        let mut link = ready(pair(ModbusRtu));
        let reply = modbus::frame(&[&[0x11, 3, count][..], &[7; 100]].concat());
        fate(&mut link, 1, &reply);
        assert!((0..20).all(|_| fate(&mut link, 1, &reply) == Fate::HeldBack), "{count}");
    }
}

#[test]
fn a_reply_is_spoilt_if_the_master_asks_again_while_it_is_coming_out() {
    let (mut link, reply) = (ready(pair(ModbusRtu)), long_response(ModbusRtu));
    assert!(crosses(&mut link, Master, &request(ModbusRtu, 1)));
    link.send(Field, &reply);
    link.run_for(ms(100));
    link.send(Master, &request(ModbusRtu, 2));
    link.run_for(seconds(2));
    let out = heard(&mut link, Master);
    assert!(out.starts_with(&reply[..50]) && !modbus::is_frame(&out) && out.len() <= reply.len());
}

#[test]
fn a_unit_that_is_stopped_spoils_the_frame_that_it_had_begun() {
    let (mut link, reply) = (ready(pair(Dnp3)), long_response(Dnp3));
    link.send(Field, &reply);
    link.run_for(ms(100));
    link.shut_down(Master);
    link.run_for(seconds(1));
    let out = heard(&mut link, Master);
    assert!(out.len() == reply.len() && !dnp3::is_frame(&out));
}
