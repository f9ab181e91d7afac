//! The release guard, as a property: whatever the adversary plants, the device's port never carries
//! a frame with good CRCs that was not authenticated.

use fastrand::Rng;
use sspp_appliance::serial::Parity;
use sspp_sim::random::random;
use sspp_sim::world::breach::Verdict;
use sspp_sim::world::checks::PortMonitor;
use sspp_sim::world::forgery::{FILLER, solve_crc};
use sspp_sim::world::line::Line;
use sspp_sim::world::tally::{Count, Tally};

use crate::common::*;
use crate::forgery::*;

const ROUNDS: u64 = 1500;
const LINE: SerialFormat = SerialFormat { baud: 9600, parity: Parity::None, stop_bits: 1 };

fn genuine_frame(protocol: ProtocolId, from: Role, rng: &mut Rng) -> Vec<u8> {
    let registers = rng.u8(6..=if from == Master { 11 } else { 125 });
    let data = random(rng, 2 * usize::from(registers));
    match (protocol, from) {
        (Dnp3, _) => dnp3::frame(0xC4, 10, 1, &random_blocks(rng)),
        (_, Master) => modbus::frame(
            &[&[0x11, 16, 0, rng.u8(..), 0, registers, 2 * registers], &data[..]].concat(),
        ),
        (_, Field) => response_with(protocol, &data),
    }
}

fn random_blocks(rng: &mut Rng) -> Vec<u8> {
    let blocks = rng.usize(1..=15);
    random(rng, 16 * blocks)
}

/// Writes a valid frame into what the device would be sent if there were no guard: the body, the
/// filler and the next frame. Only the body can be chosen. Returns the altered frame.
fn plant(protocol: ProtocolId, genuine: &[u8], next: &[u8], rng: &mut Rng) -> Vec<u8> {
    let body_len = genuine.len() - 2;
    let mut stream = [&genuine[..body_len], &FILLER, next].concat();
    let (planted, free) = match protocol {
        Dnp3 => {
            // In one block, which the rebuilt CRCs leave whole. From the last, it can run on.
            let start = 10 + 18 * (body_len / 18 - 1).min(rng.usize(..20));
            let data_len = rng.usize(2..=if start + 16 == body_len { 16 } else { 4 });
            stream[start..start + 10]
                .copy_from_slice(&dnp3::frame(0xC4, 10, 1, &vec![0; data_len])[..10]);
            (start..start + 12 + data_len, 10)
        }
        _ => {
            let first = if genuine[1] == 16 { 7 } else { 3 };
            let count = rng.u8(2..20);
            let heads: [(&[u8], usize); 5] = [
                (&[0x11, 6], 8),
                (&[0x22, 5], 8),
                (&[0x11, 0x83], 5),
                (&[0x11, 3, count], 5 + usize::from(count)),
                (&genuine[..first], rng.usize(first + 4..genuine.len() + 8)),
            ];
            let choice = rng.usize(..heads.len());
            let (head, len) = heads[choice];
            let last = body_len - head.len() - 2;
            let start = if choice == 4 { 0 } else { last.min(rng.usize(first..2 * last)) };
            stream[start..start + head.len()].copy_from_slice(head);
            (start..stream.len().min(start + len), head.len())
        }
    };
    if planted.len() < free + 4 {
        let whole = modbus::frame(&stream[planted.start..planted.end - 2]);
        stream[planted].copy_from_slice(&whole);
    } else {
        solve_crc(protocol, &mut stream[planted], free);
    }
    stream[..genuine.len()].to_vec()
}

/// A Modbus frame is released early only if it is a request, or the reply that is awaited.
fn prepare(link: &mut Link, from: Role, serial: u16) {
    if from == Field {
        assert!(crosses(link, Master, &request(link.settings(Master).protocol, serial)));
    }
}

type Stop = fn(&mut Link, Role);

/// Fails if the device hears a forged frame.
fn attack(protocol: ProtocolId, from: Role, seed: u64, stop: Option<Stop>) -> Verdict<Tally> {
    let (mut rng, mut tally) = (Rng::with_seed(seed), Tally::default());
    let line = Line::new(LinkSpec { seed, ..LinkSpec::new(protocol, CUT_THROUGH, LINE.baud) });
    let mut link = Link::running(line.spec.clone());
    let mut monitor = PortMonitor::new(&line, from.other() as usize);
    link.run_for(seconds(1));
    let [before, genuine, next] = [(); 3].map(|()| genuine_frame(protocol, from, &mut rng));
    let mut arrives = |link: &mut Link, monitor: &mut PortMonitor, frame: &[u8], serial| {
        prepare(link, from, serial);
        link.send(from, frame);
        link.run_for(seconds(3));
        let heard = link.take_heard(from.other());
        heard.iter().for_each(|&timed| monitor.push(timed).unwrap());
        let has_come = octets(&heard).ends_with(frame);
        monitor.note_genuine(frame.len() * usize::from(has_come), &mut tally).map(|()| has_come)
    };
    arrives(&mut link, &mut monitor, &before, 0)?;

    prepare(&mut link, from, 1);
    let message = intercept(&mut link, from, &genuine);
    let forged =
        rewritten(protocol, &message, &genuine, &plant(protocol, &genuine, &next, &mut rng));
    // It may also pause, to make a gap, or stop short.
    let (head, tail) = forged.split_at(rng.usize(..3 * forged.len()).min(forged.len()));
    link.inject(from, head);
    link.run_for(LINE.characters(head.len() + rng.usize(..40)));
    if rng.bool() {
        link.inject(from, tail);
    }
    link.run_for(seconds(rng.u64(1..5)));
    if let Some(stop) = stop {
        stop(&mut link, from.other());
        link.run_for(seconds(2));
        link.power_on(from.other());
        link.run_for(seconds(2));
    }
    link.take_heard(from.other()).into_iter().for_each(|timed| monitor.push(timed).unwrap());
    if stop.is_some() {
        monitor.note_restart();
    }

    // A reply that would complete the forgery is lost, and its repeat is not.
    let is_mended = arrives(&mut link, &mut monitor, &next, 2)?
        || (from == Field && arrives(&mut link, &mut monitor, &next, 2)?);
    assert!(is_mended, "seed {seed}: the next frame is lost");
    let is_stopped = link.take_events(from.other()).contains(&Event::GuardStoppedForgery);
    tally.add(Count::StoppedByGuard, is_stopped.into());
    Ok(tally)
}

fn no_forgery_comes_out(protocol: ProtocolId, from: Role) {
    let mut tally = Tally::default();
    for seed in 0..ROUNDS {
        let outcome = attack(protocol, from, seed, None);
        tally.merge(&outcome.unwrap_or_else(|breach| panic!("seed {seed}: {breach}")));
    }
    // Or the adversary had no chance, and this would show nothing.
    assert!(tally.get(Count::SpoiltOctets) > 10 * ROUNDS, "{tally}");
    assert!(protocol == Dnp3 || tally.get(Count::StoppedByGuard) > ROUNDS / 10, "{tally}");
}

#[test]
fn no_dnp3_frame_can_be_planted() {
    no_forgery_comes_out(Dnp3, Master);
}

#[test]
fn no_modbus_request_can_be_planted() {
    no_forgery_comes_out(ModbusRtu, Master);
}

#[test]
fn no_modbus_reply_can_be_planted() {
    no_forgery_comes_out(ModbusRtu, Field);
}

#[test]
fn a_stop_or_an_error_does_not_let_the_next_frame_complete_a_planted_one() {
    let by_error: Stop = |link, at| {
        link.operate(at, |engine, now| engine.abort(now));
        link.run_for(seconds(2));
        link.power_off(at);
    };
    for (from, seed) in (0..100).flat_map(|seed| [(Master, seed), (Field, seed)]) {
        let stop = if seed % 2 == 0 { Link::shut_down } else { by_error };
        assert_eq!(attack(ModbusRtu, from, seed, Some(stop)).err(), None, "seed {seed}");
    }
}

/// A vendor's function has no length rule, so only silence before and after makes it a frame.
#[test]
fn a_gap_cannot_start_a_frame_inside_a_forged_or_a_genuine_reply() {
    let genuine = response_with(ModbusRtu, &[0x20; 100]);
    let mut forged = genuine.clone();
    forged[50..58].copy_from_slice(&modbus::frame(&[0x22, 0x41, 1, 2, 3, 4]));
    // This one is authentic, and its own last CRC also suits what follows octet 50.
    let mut twofold = genuine.clone();
    let suffix = modbus::frame(&genuine[50..103]);
    twofold[50..].copy_from_slice(&suffix);
    solve_crc(ModbusRtu, &mut twofold, 48);

    for (sent, seen, piece) in [(&genuine, &forged, &forged[50..58]), (&twofold, &twofold, &suffix)]
    {
        let mut gaps_there = 0;
        for cut in 50..58 {
            let mut link = running(ModbusRtu, CUT_THROUGH, LINE.baud);
            link.run_for(seconds(1));
            prepare(&mut link, Field, 1);
            let message = rewritten(ModbusRtu, &intercept(&mut link, Field, sent), sent, seen);
            link.inject(Field, &message[..cut]);
            link.run_for(LINE.characters(cut + 20));
            link.inject(Field, &message[cut..]);
            link.run_for(seconds(1));
            let out = link.take_heard(Master);
            if out[50].0.since(out[49].0) > LINE.characters(4) {
                gaps_there += 1;
                assert!(!octets(&out[50..]).starts_with(piece), "{cut}");
            }
        }
        assert_eq!(gaps_there, 1);
    }
}

/// Outstations 10 and 11 share a two-wire bus behind the field unit, so 11 hears 10's responses.
#[test]
fn a_neighbours_response_does_not_complete_a_planted_dnp3_frame() {
    let mut link = running(Dnp3, CUT_THROUGH, LINE.baud);
    let genuine = dnp3::frame(0xC4, 10, 1, &[0xC0; 16]);
    // Its data ends with the filler, and its CRC is the start of any DNP3 frame.
    let mut planted = dnp3::frame(0xC4, 11, 1, &[0xC0, 0xC1, 0x0D, 0, 0, 0, 0xFF, 0xFF]);
    planted[18..].copy_from_slice(&[0x05, 0x64]);
    solve_crc(Dnp3, &mut planted, 14);
    assert!(dnp3::is_frame(&planted));
    let forged = dnp3::frame(0xC4, 10, 1, &planted[..16]);

    let message = intercept(&mut link, Master, &genuine);
    let mut bus = outcome_of(&mut link, Master, &rewritten(Dnp3, &message, &genuine, &forged));
    assert!(bus.starts_with(&forged[..26]));
    bus.extend(response(Dnp3, 1));
    assert_eq!(count_of(&planted, &bus), 0, "{bus:02x?}");
}

/// A forger could stall a frame just short of its CRC, and let a neighbour's answer be that.
#[test]
fn nothing_goes_out_early_while_a_device_may_be_about_to_answer() {
    for protocol in BINARY_PROTOCOLS {
        let mut link = running(protocol, CUT_THROUGH, LINE.baud);
        let early_len = |link: &mut Link| {
            link.run_for(ms(300));
            let message = intercept(link, Master, &request_to(protocol, 18, 1));
            let out = outcome_of(link, Master, &message[..message.len() - 3]);
            link.inject(Master, &[0xFA, 0x9D]);
            out.len()
        };
        assert!(crosses(&mut link, Master, &request_to(protocol, 17, 1)));
        assert_eq!(early_len(&mut link), 0);
        link.send(Field, &response_from(protocol, 17, 1));
        assert!(early_len(&mut link) > 0);
    }
}
