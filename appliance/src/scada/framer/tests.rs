use super::*;
use crate::scada::{Direction, ProtocolId, dnp3, modbus};

type Way = (ProtocolId, Direction);
const DNP3: Way = (ProtocolId::Dnp3, Direction::Request);
const REQUESTS: Way = (ProtocolId::ModbusRtu, Direction::Request);
const RESPONSES: Way = (ProtocolId::ModbusRtu, Direction::Response);
const PAUSE_MS: u64 = 20;
const SILENCE_MS: u64 = 140;
const QUERY: &str = "1103006400028744";
const REPLY: &str = "1103041234567890c6";
const READ: &str = "05640bc40a000100acd1c0c1013c0106f973";
const LINK_RESET: &str = "056405c00a000100b1ac";

/// Delivers each piece at its time, and returns each frame with the time that it was found.
fn frames((protocol, direction): Way, pieces: &[(u64, &str)]) -> Vec<(u64, String)> {
    let ms = Duration::from_millis;
    let silences = Silences {
        pause: ms(PAUSE_MS),
        silence: ms(SILENCE_MS),
        timeout: ms(1000),
        character: ms(1),
    };
    let mut framer = Framer::new(protocol.grammar(direction), silences);
    let (mut found, mut accounted) = (Vec::new(), 0);
    for now_ms in 0..=pieces.last().unwrap().0 + 1000 {
        let now = Instant::ORIGIN + ms(now_ms);
        for (_, piece) in pieces.iter().filter(|(at_ms, _)| *at_ms == now_ms) {
            framer.push(&hex::decode(piece).unwrap(), now);
            assert!(framer.undecided.len() < 3 * modbus::MAX_FRAME_LEN);
        }
        framer.handle_timeout(now);
        while let Some(framed) = framer.poll() {
            accounted += match framed {
                Framed::BadCrc { .. } => 0,
                Framed::Junk { count } => count,
                Framed::Frame(Frame { octets, .. }) => {
                    found.push((now_ms, hex::encode(&octets)));
                    octets.len()
                }
            };
        }
    }
    assert_eq!(accounted, pieces.iter().map(|(_, piece)| piece.len() / 2).sum::<usize>());
    assert_eq!(framer.next_deadline(), None);
    found
}

fn one(at_ms: u64, frame: &str) -> Vec<(u64, String)> {
    vec![(at_ms, frame.to_owned())]
}

fn with_crc(message: &str) -> String {
    hex::encode(modbus::frame(&hex::decode(message).unwrap()))
}

fn noise(rng: &mut fastrand::Rng, len: usize) -> String {
    hex::encode(std::iter::repeat_with(|| rng.u8(..)).take(len).collect::<Vec<_>>())
}

#[test]
fn a_frame_split_anywhere_is_found_with_its_last_octet() {
    for (way, frame) in [(DNP3, READ), (REQUESTS, QUERY), (RESPONSES, REPLY)] {
        for pause_ms in [16, 40, 500] {
            for split in (2..frame.len()).step_by(2) {
                let pieces = [(0, &frame[..split]), (pause_ms, &frame[split..])];
                assert_eq!(frames(way, &pieces), one(pause_ms, frame));
            }
        }
    }
}

#[test]
fn frames_with_no_gap_between_them_are_parted() {
    let vendor = "11640c0b";
    let broadcast = "0006000a000169d9";
    for (way, first, second) in [
        (DNP3, READ, LINK_RESET),
        (REQUESTS, broadcast, QUERY),
        (REQUESTS, vendor, broadcast),
        (REQUESTS, vendor, vendor),
    ] {
        let found = frames(way, &[(0, &format!("{first}{second}"))]);
        assert_eq!(found.iter().map(|(_, frame)| frame).collect::<Vec<_>>(), [first, second]);
    }
}

#[test]
fn a_crc_that_comes_right_early_does_not_end_the_frame() {
    assert_eq!(frames(RESPONSES, &[(0, "11030210f5b4"), (40, "00")]), one(40, "11030210f5b400"));
    let vendor = "1141aabb6bdfccdd9559";
    let pieces = [(0, &vendor[..12]), (16, &vendor[12..])];
    assert_eq!(frames(RESPONSES, &pieces), one(16 + PAUSE_MS, vendor));
}

#[test]
fn frames_that_fit_no_rule_end_at_a_pause() {
    let (loopback, wide_write) = ("11080000010203040506fd51", "11061b5942c800006cab");
    for frame in [loopback, wide_write, "11a00102030405069a07"] {
        for way in [REQUESTS, RESPONSES] {
            assert_eq!(frames(way, &[(0, frame)]), one(PAUSE_MS, frame));
        }
    }
}

#[test]
fn a_frame_shorter_than_its_rule_ends_at_silence() {
    let short = with_crc("11032001");
    assert_eq!(frames(RESPONSES, &[(0, &short)]), one(SILENCE_MS, &short));
}

#[test]
fn driver_glitches_are_stripped() {
    for glitch in ["00", "ff"] {
        let found = frames(RESPONSES, &[(0, &format!("{glitch}{REPLY}{glitch}"))]);
        assert_eq!(found, one(PAUSE_MS, REPLY));
    }
    assert_eq!(frames(REQUESTS, &[(0, "000006000a000169d9")]), one(PAUSE_MS, "0006000a000169d9"));
}

#[test]
fn the_frame_behind_noise_is_found() {
    let mut rng = fastrand::Rng::with_seed(2);
    for (way, frame) in [(DNP3, READ), (REQUESTS, QUERY), (RESPONSES, REPLY)] {
        for len in (1..60).chain([300, 2040, 3070, 10_000]) {
            let noise = noise(&mut rng, len);
            for (gap_ms, limit_ms) in [(0, SILENCE_MS), (50, PAUSE_MS), (200, 0)] {
                let found = frames(way, &[(0, &noise), (gap_ms, frame)]);
                assert_eq!(found.iter().map(|(_, frame)| frame).collect::<Vec<_>>(), [frame]);
                assert!(found[0].0 <= gap_ms + limit_ms, "{noise} {gap_ms}");
            }
        }
    }
}

#[test]
fn the_frame_behind_a_cut_one_is_found() {
    let long_read = hex::encode(dnp3::frame(0xC4, 10, 1, &[0x55; 100]));
    let long_reply = with_crc(&format!("110364{}", "55".repeat(100)));
    for (way, long, next) in
        [(DNP3, &long_read, READ), (DNP3, &long_read, LINK_RESET), (RESPONSES, &long_reply, REPLY)]
    {
        for cut in (2..long.len()).step_by(2) {
            let found = frames(way, &[(0, &long[..cut]), (50, next)]);
            assert!(matches!(&found[..], [(..=70, frame)] if frame == next), "{cut}: {found:?}");
        }
    }
}

#[test]
fn no_single_bit_error_yields_a_frame() {
    for (way, frame) in [(DNP3, READ), (REQUESTS, QUERY), (RESPONSES, REPLY)] {
        for bit in 0..frame.len() * 4 {
            let mut damaged = hex::decode(frame).unwrap();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(frames(way, &[(0, &hex::encode(damaged))]), []);
        }
    }
}

#[test]
fn a_frame_inside_another_frames_data_stays_data() {
    let outer = with_crc(&format!("1110000000060c0000{QUERY}0000"));
    let split = outer.find(QUERY).unwrap() + QUERY.len();
    assert_eq!(frames(REQUESTS, &[(0, &outer[..split]), (67, &outer[split..])]), one(67, &outer));
    let bad_crc = format!("{}1234", &outer[..outer.len() - 4]);
    assert_eq!(frames(REQUESTS, &[(0, &bad_crc)]), []);

    let data = [hex::decode(LINK_RESET).unwrap(), vec![0; 20]].concat();
    let mut outer = dnp3::frame(0xC4, 10, 1, &data);
    *outer.last_mut().unwrap() ^= 1;
    assert_eq!(frames(DNP3, &[(0, &hex::encode(outer))]), []);
}

#[test]
fn a_frame_over_the_limit_is_dropped_whole() {
    let of_len = |len: usize| with_crc(&format!("1141{}", "55".repeat(len - 4)));
    let longest = of_len(modbus::MAX_FRAME_LEN);
    assert_eq!(frames(REQUESTS, &[(0, &longest)]), one(PAUSE_MS, &longest));
    assert_eq!(frames(REQUESTS, &[(0, &of_len(modbus::MAX_FRAME_LEN + 1))]), []);
}
