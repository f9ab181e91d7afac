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

fn pair(protocol: ProtocolId) -> LinkSpec {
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

fn reply_holding(protocol: ProtocolId, inner: &[u8]) -> Vec<u8> {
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
        assert_eq!(outcome_of(&mut link, Master, &message), NOTHING);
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
    assert_eq!(link.take_events(Master), [Event::Dropped(DropReason::GuardTripped, Some(0x11))]);
    assert_ne!(fate(&mut link, 2, &usual), Fate::Lost);
    for _ in 0..30 {
        assert_eq!(fate(&mut link, 1, &tripping), Fate::HeldBack);
        assert_ne!(fate(&mut link, 2, &usual), Fate::Lost);
    }
    assert_eq!(fate(&mut link, 2, &usual), Fate::Early);
    assert_eq!([(); 2].map(|()| fate(&mut link, 1, &usual)), [Fate::HeldBack, Fate::Early]);
    // Data that keeps going back to the same values is soon held back for good.
    let fates =
        (0..200).map(|turn| fate(&mut link, 1, if turn % 3 == 0 { &tripping } else { &usual }));
    assert_eq!(fates.filter(|&fate| fate == Fate::Lost).count(), 1);
}

#[test]
fn a_modbus_request_that_trips_the_guard_still_arrives() {
    let inner = modbus::frame(&[0x11, 6, 0, 1, 0, 1]);
    let write =
        modbus::frame(&[&[0x11, 16, 0, 0, 0, 10, 20], &[1; 10][..], &inner, &[1; 2]].concat());
    let mut link = ready(pair(ModbusRtu));
    for spoilt_len in [write.len(), 0, 0] {
        link.send(Master, &write);
        link.run_for(seconds(3));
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
    let fates = [(); 3].map(|()| fate(&mut link, 2, &reply));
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
        // It is configured as steady, and cannot keep up.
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
fn a_line_that_stalls_is_distrusted_only_until_it_is_steady_again() {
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
    assert_eq!(fate(&mut link, 2, &reply), Fate::Early);
    let fates = [(); 9].map(|()| fate(&mut link, 1, &reply));
    assert_eq!((&fates[..8], fates[8]), (&[Fate::HeldBack; 8][..], Fate::Early));
    assert_eq!(link.take_events(Master), []);

    assert!(stalled(&mut link, ms(200)).len() < 100);
    assert_eq!(
        link.take_events(Master),
        [Event::UnsteadyLine, Event::Dropped(DropReason::Starved, Some(0x11))]
    );
    // It goes on stalling, and that costs no more frames.
    for _ in 0..3 {
        assert!((2..22).all(|serial| fate(&mut link, serial, &reply) == Fate::HeldBack));
        let start = stalled(&mut link, ms(200));
        link.run_for(seconds(1));
        assert_eq!([start, heard(&mut link, Master)].concat(), reply);
    }
    assert!((2..34).all(|serial| fate(&mut link, serial, &reply) == Fate::HeldBack));
    assert_eq!(fate(&mut link, 2, &reply), Fate::Early);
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

/// One poll by a master that ends a reply at a silence, as the specification says, and then moves
/// on. The device sends the pieces of its reply this far apart.
fn silence_master_gets(link: &mut Link, poll: &[u8], pieces: &[&[u8]], pause: Duration) -> bool {
    let format = link.settings(Master).plaintext;
    let (start, tick) = (link.now(), ms(1));
    let (mut at_device, mut at_master) = (Vec::new(), Vec::<Timed>::new());
    let (mut unsent, mut send_at) = (pieces.iter(), None);
    link.take_heard(Master);
    link.send(Master, poll);
    while link.now() < start + seconds(3) {
        link.run_for(tick);
        at_device.extend(heard(link, Field));
        if at_device.ends_with(poll) {
            at_device.clear();
            send_at = Some(link.now() + ms(10));
        }
        if let Some(piece) = send_at.filter(|&at| at <= link.now()).and_then(|_| unsent.next()) {
            link.send(Field, piece);
            send_at = Some(link.now() + format.characters(piece.len()) + pause);
        }
        at_master.extend(link.take_heard(Master));
        if at_master.last().is_some_and(|&(at, _)| link.now() > at + format.characters(5)) {
            break;
        }
    }
    // The device finishes what it was saying.
    unsent.for_each(|piece| link.send(Field, piece));
    octets(&at_master) == pieces.concat()
}

/// Whether this reply came, in each cycle of a round robin that also holds six long replies.
fn round_robin(suite: Suite, pieces: &[&[u8]], pause: Duration) -> String {
    let mut link = ready(LinkSpec::new(ModbusRtu, suite, LINE_BAUD));
    let usual = long_response(ModbusRtu);
    let cycle = |_| {
        let got = silence_master_gets(&mut link, &request(ModbusRtu, 1), pieces, pause);
        for serial in 2..8 {
            silence_master_gets(&mut link, &request(ModbusRtu, serial), &[&usual], ms(0));
        }
        if got { '+' } else { '-' }
    };
    (0..30).map(cycle).collect()
}

/// Field case 1's pause. The master moves on, so the message is abandoned and never verified.
#[test]
fn a_reply_that_pauses_is_not_lost_in_every_cycle() {
    let reply = response_with(ModbusRtu, &[0x21; 60]);
    for suite in COMPACT_SUITES {
        let cycles = round_robin(suite, &[&reply[..30], &reply[30..]], ms(40));
        assert!(cycles.matches('-').count() <= 2, "{suite} {cycles}");
    }
}

#[test]
fn a_reply_that_breaks_its_length_rule_is_not_lost_in_every_cycle() {
    let mut lost = Vec::new();
    for suite in COMPACT_SUITES {
        for (count, len) in [(18, 20), (22, 20), (90, 100), (110, 100), (44, 300)] {
            let reply = modbus::frame(&[&[0x11, 3, count][..], &vec![7; len]].concat());
            let cycles = round_robin(suite, &[&reply], ms(0));
            lost.extend(cycles[3..].contains('-').then(|| format!("{suite} {count} {cycles}")));
        }
    }
    assert!(lost.is_empty(), "{lost:#?}");
}

/// The filler keeps the master waiting until the tag has come.
#[test]
fn a_reply_that_trips_the_guard_is_not_lost_in_every_cycle() {
    let reply =
        response_with(ModbusRtu, &[&[7; 20][..], &response(ModbusRtu, 1), &[7; 80]].concat());
    let cycles = round_robin(CUT_THROUGH, &[&reply], ms(0));
    assert!(cycles.starts_with('-') && !cycles[1..].contains('-'), "{cycles}");
}

/// The CRC of `FF FF` is `00 00`, so a register of -1 ahead of a register of 0 is a frame.
#[test]
fn a_register_of_minus_one_ahead_of_a_zero_costs_no_poll() {
    let mut link = ready(LinkSpec::new(ModbusRtu, CUT_THROUGH, LINE_BAUD));
    let mut rng = fastrand::Rng::with_seed(1);
    let lost = (0..1000).filter(|_| {
        // Five idle analogue inputs, each with a spare register, and noise of 50 counts.
        let data = [(); 5].map(|()| [rng.i16(-50..=50).to_be_bytes(), [0; 2]]);
        let reply = response_with(ModbusRtu, data.as_flattened().as_flattened());
        assert!(crosses(&mut link, Master, &request(ModbusRtu, 1)));
        link.send(Field, &reply);
        link.run_for(ms(300));
        heard(&mut link, Master) != reply
    });
    let lost = lost.count();
    assert!(lost <= 10, "{lost} of 1000");
}

#[test]
fn many_escapes_make_no_long_gap_and_hold_nothing_back() {
    let (mut link, plain) = (ready(pair(ModbusRtu)), response_with(ModbusRtu, &[0; 200]));
    assert!(crosses(&mut link, Master, &request(ModbusRtu, 1)));
    // A link with the same seed gives the key stream, and so data whose ciphertext needs escapes.
    let stream = parsed(&intercept(&mut link, Field, &plain)).body().to_vec();
    let mut data = [0; 200];
    for at in [100, 110, 120, 130] {
        data[at..at + 2].copy_from_slice(&[stream[3 + at] ^ 0x05, stream[4 + at] ^ 0x64]);
    }
    let mut link = ready(pair(ModbusRtu));
    assert_eq!(fate(&mut link, 1, &response_with(ModbusRtu, &data)), Fate::Early);
    assert_eq!(fate(&mut link, 1, &plain), Fate::Early);
}

#[test]
fn a_frame_that_the_guard_stops_at_its_first_octet_is_given_up_in_time() {
    // It ends in another frame that lacks only a last 05, with which every frame begins.
    let open_ended = (0..1u32 << 24).find_map(|serial| {
        let [first, second, control, _] = serial.to_le_bytes();
        let outer = response_with(Dnp3, &[0xC0, first, second, 0x05, 0x64, 5, control, 1, 0, 1]);
        dnp3::is_frame(&[&outer[13..], &[0x05]].concat()).then_some(outer)
    });
    let mut link = ready(pair(Dnp3));
    assert!(crosses(&mut link, Field, &open_ended.unwrap()));
    let message = intercept(&mut link, Field, &long_response(Dnp3));
    assert_eq!(outcome_of(&mut link, Field, &message[..100]), NOTHING);
    link.run_for(seconds(10));
    assert!(!heard(&mut link, Master).is_empty(), "it has not been spoilt");
    assert!(poll_passes(&mut link));
}
