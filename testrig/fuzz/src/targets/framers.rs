//! Any octets, with any gaps, to each protocol's framer.
//!
//! Each frame must be unchanged input with good CRCs, and survive packing. The size of reads must
//! not matter, and noise must hide no frame that follows a timeout. A stream must come out whole.
//! In IEC 101 a pause is enough, and nothing within a good frame may be taken for another.

use std::time::Duration;

use sspp::Instant;
use sspp_appliance::fuzzing::{Framer, Piece};
use sspp_appliance::scada::modbus::MAX_FRAME_LEN;
use sspp_appliance::scada::{Direction, Grammar, ProtocolId};
use sspp_sim::frames::{every_protocol, iec101_head, is_iec101, with_checksums};

use crate::frames::{self, DEVICE};
use crate::input::{Input, chunk};

const SILENCES: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(130), Duration::from_secs(1)];
/// One short of each silence, and one beyond them all. The second outlasts the wait for a FIFO's
/// next batch, which does depend on the size of a read.
const GAPS_MS: [u64; 4] = [1, 70, 500, 2000];
const MAX_UNDECIDED_OCTETS: usize = 3 * MAX_FRAME_LEN;
const MAX_STREAM_OCTETS: usize = 2 * MAX_UNDECIDED_OCTETS;

/// The gap that comes before it, and its octets.
type Burst = (Duration, Vec<u8>);

/// The frames, and the position of each.
fn run(grammar: Grammar, bursts: &[Burst], read_len: usize) -> Vec<(usize, Vec<u8>)> {
    let (mut framer, mut now) = (Framer::new(grammar, SILENCES), Instant::ORIGIN);
    let (mut stream, mut decided_len, mut found) = (Vec::new(), 0, Vec::new());
    let mut collect = |framer: &mut Framer, stream: &[u8]| {
        while let Some(piece) = framer.poll() {
            match piece {
                Piece::Junk { count } => decided_len += count,
                Piece::Frame { position, octets } => {
                    assert_eq!(position, decided_len as u64);
                    assert!(stream[decided_len..].starts_with(&octets), "a frame was changed");
                    decided_len += octets.len();
                    found.push((position as usize, octets));
                }
            }
        }
        if let Some((position, octets)) = framer.candidate() {
            assert_eq!(octets, &stream[position as usize..]);
        }
        stream.len() - decided_len
    };
    for (gap, octets) in bursts {
        now = now + *gap;
        framer.wait_until(now);
        for read in octets.chunks(read_len) {
            // Too little to add up to a longer kind of gap.
            now = now + Duration::from_micros(1);
            framer.push(read, now);
            stream.extend(read);
            assert!(collect(&mut framer, &stream) <= MAX_UNDECIDED_OCTETS);
        }
    }
    framer.wait_until(now + SILENCES[2]);
    assert_eq!(collect(&mut framer, &stream), 0, "octets outlast the timeout");
    found
}

pub fn check(input: &[u8]) -> bool {
    let mut input = Input(input);
    let (protocol, is_response) = (input.pick(&Vec::from_iter(every_protocol())), input.flag());
    let (direction, last_core) = if is_response {
        (Direction::Response, frames::response_core(protocol, DEVICE, 1))
    } else {
        (Direction::Request, frames::request_core(protocol, 1))
    };
    let grammar = protocol.grammar(direction).packed(true);
    let (read_len, mut bursts, mut stream_len) = (usize::from(input.octet()) + 1, Vec::new(), 0);
    while !input.is_empty() && stream_len < MAX_STREAM_OCTETS {
        let gap = Duration::from_millis(input.pick(&GAPS_MS));
        let mut octets = match input.octet() {
            0xFF => input.chunk().repeat(16),
            form if form % 2 == 0 => input.chunk().to_vec(),
            _ => with_checksums(protocol, input.chunk()),
        };
        octets.truncate(MAX_STREAM_OCTETS - stream_len);
        stream_len += octets.len();
        // So that a gap can fall inside a good frame.
        let rest = octets.split_off(octets.len().saturating_sub(input.octet().into()));
        bursts.extend([(gap, octets), (Duration::from_millis(input.pick(&GAPS_MS)), rest)]);
    }
    // An empty burst would join two gaps into one of no known kind.
    bursts.retain(|(_, octets)| !octets.is_empty());
    let last = with_checksums(protocol, &last_core);
    bursts.push((2 * SILENCES[2], last.clone()));

    let found = run(grammar, &bursts, usize::MAX);
    assert_eq!(run(grammar, &bursts, read_len), found, "the size of reads matters");
    assert_eq!(found.last(), Some(&(stream_len, last)), "noise hides a frame after a timeout");
    for (_, frame) in &found {
        assert!(frames::is_good(protocol, frame), "{frame:02x?}");
        let packed = grammar.pack(frame).expect("a frame can be packed");
        assert_eq!(grammar.unpack(&packed).as_deref(), Some(frame.as_slice()));
    }
    if protocol == ProtocolId::Transparent {
        let sent = bursts.iter().flat_map(|(_, octets)| octets);
        assert!(found.iter().flat_map(|(_, frame)| frame).eq(sent), "a stream has lost octets");
    } else if is_iec101(protocol) {
        bursts.pop();
        check_after_pause(protocol, grammar, bursts, read_len);
    }
    found.len() > 1
}

/// The input is noise, and then the payload of a frame that follows it after a pause.
fn check_after_pause(
    protocol: ProtocolId,
    grammar: Grammar,
    mut bursts: Vec<Burst>,
    read_len: usize,
) {
    let noise: Vec<u8> = bursts.iter().flat_map(|(_, octets)| octets).copied().collect();
    let outer = with_checksums(protocol, &[iec101_head(protocol, 8, 1), noise.clone()].concat());
    let alone = run(grammar, &[(SILENCES[2], outer.clone())], read_len);
    assert_eq!(alone, [(0, outer.clone())], "a frame was found within another");
    bursts.push((Duration::from_millis(GAPS_MS[1]), outer.clone()));
    let found = run(grammar, &bursts, read_len);
    // The noise may be the start of a frame that ours completes, as from a device that pauses.
    let completes =
        |(at, frame): &(usize, Vec<u8>)| *at < noise.len() && at + frame.len() > noise.len();
    assert!(
        found.last() == Some(&(noise.len(), outer)) || found.iter().any(completes),
        "noise hides a frame after a pause"
    );
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |((index, protocol), is_response): ((usize, ProtocolId), u8)| {
        let cores = [frames::request_core(protocol, 2), frames::response_core(protocol, DEVICE, 2)];
        let core = &cores[usize::from(is_response)];
        let raw = [&[3, 0], &chunk(&with_checksums(protocol, core))[..], &[0, 0]].concat();
        let split = [&[1, 1], &chunk(core)[..], &[3, 1]].concat();
        [&[index as u8, is_response, 0], &raw[..], &split].concat()
    };
    every_protocol().enumerate().flat_map(|each| [(each, 0), (each, 1)]).map(seed).collect()
}
