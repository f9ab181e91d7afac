//! What someone who knows a message's plaintext can make of it, by flipping bits of CTR ciphertext.

use std::ops::Range;

use fastrand::Rng;
use sspp_appliance::scada::{ProtocolId, dnp3, modbus};

use super::frames::{DNP3_HEAD_LEN, Frame};
use crate::frames::is_iec101;
use crate::random::{pick, random};
use crate::wiretap::Message;

const DNP3_BLOCK_LEN: usize = 16;
const DNP3_HEADER_LEN: usize = 10;
/// What a receiver tries first in place of a CRC that it must not release.
pub const FILLER: [u8; 2] = [0xFF; 2];

/// The message whose payload is `genuine`, changed so that it decrypts to `forged`.
pub fn rewritten(message: &Message, genuine: &[u8], forged: &[u8]) -> Message {
    let mut message = message.clone();
    let changes = genuine.iter().zip(forged);
    let body = &mut message.octets[message.body.clone()];
    body.iter_mut().zip(changes).for_each(|(octet, (was, is))| *octet ^= was ^ is);
    message
}

/// The same command with another value.
pub fn altered(genuine: &Frame, rng: &mut Rng) -> Frame {
    let mut core = genuine.core.clone();
    *core.last_mut().expect("no frame is empty") ^= rng.u8(1..);
    Frame::new(genuine.protocol, core)
}

/// With a whole frame inside it, or one that the filler would complete. `None` if it has no room.
pub fn planted(genuine: &Frame, rng: &mut Rng) -> Option<Frame> {
    let Frame { protocol, core, .. } = genuine;
    if *protocol == ProtocolId::Dnp3 {
        let len = rng.usize(..=DNP3_BLOCK_LEN - DNP3_HEADER_LEN - 2);
        return hiding(genuine, &dnp3::frame(0xC4, rng.u16(..), 1, &random(rng, len)), rng);
    }
    let function = pick(rng, &[5, 6, 0x83, 0x41]);
    let len = if function == 0x83 { 1 } else { 4 };
    let body = [&[core[0], function], &random(rng, len)[..]].concat();
    if len == 4 && room(genuine, rng)?.len() >= body.len() && rng.bool() {
        let kept = &core[..core.len() - body.len()];
        let mut inner = [&body[..], &FILLER].concat();
        solve_crc(*protocol, &mut inner, body.len() - 2);
        return Some(Frame::new(*protocol, [kept, &inner[..body.len()]].concat()));
    }
    hiding(genuine, &modbus::frame(&body), rng)
}

/// With a response from `victim` in its data, or in IEC 101 in its place. `None` if it has no room.
pub fn impersonating(response: &Frame, victim: u16, rng: &mut Rng) -> Option<Frame> {
    let inner = match response.protocol {
        protocol if is_iec101(protocol) => return Some(response.response(victim, true, rng)),
        ProtocolId::Dnp3 => dnp3::frame(0x44, 1, victim, &random(rng, 3)),
        _ => modbus::frame(&[victim as u8, 3, 2, rng.u8(..), rng.u8(..)]),
    };
    hiding(response, &inner, rng)
}

fn hiding(outer: &Frame, inner: &[u8], rng: &mut Rng) -> Option<Frame> {
    let (room, mut core) = (room(outer, rng)?, outer.core.clone());
    let at = room.start + rng.usize(..=room.len().checked_sub(inner.len())?);
    core[at..at + inner.len()].copy_from_slice(inner);
    Some(Frame::new(outer.protocol, core))
}

/// A part of its core that reaches the device unbroken, and may hold anything.
fn room(Frame { protocol, core, .. }: &Frame, rng: &mut Rng) -> Option<Range<usize>> {
    match protocol {
        // The receiver puts a CRC after each block.
        ProtocolId::Dnp3 => {
            let blocks = (core.len() - DNP3_HEAD_LEN) / DNP3_BLOCK_LEN;
            let at = DNP3_HEAD_LEN + DNP3_BLOCK_LEN * rng.choice(0..blocks)?;
            Some(at..at + DNP3_BLOCK_LEN)
        }
        // Behind the octets that give the frame's length.
        ProtocolId::ModbusRtu => Some((if core[1] == 16 { 7 } else { 3 })..core.len()),
        // No part of these goes out early.
        ProtocolId::ModbusAscii
        | ProtocolId::Iec101
        | ProtocolId::Iec101NoAddress
        | ProtocolId::Iec101TwoOctets
        | ProtocolId::Transparent => None,
    }
}

/// Sets the two octets at `free` so that the frame's last CRC is right.
pub fn solve_crc(protocol: ProtocolId, frame: &mut [u8], free: usize) {
    let crc = |frame: &[u8]| {
        let whole = match protocol {
            ProtocolId::Dnp3 => dnp3::frame(0, 0, 0, &frame[10..frame.len() - 2]),
            _ => modbus::frame(&frame[..frame.len() - 2]),
        };
        u16::from_le_bytes(*whole.last_chunk().unwrap())
    };
    let wanted = u16::from_le_bytes(*frame.last_chunk().unwrap());
    let mut crc_with = |value: u16| {
        frame[free..free + 2].copy_from_slice(&value.to_le_bytes());
        crc(frame)
    };
    // A CRC is linear, so each bit's effect is found once.
    let base = crc_with(0);
    let effects: Vec<u16> = (0..16).map(|bit| crc_with(1 << bit) ^ base).collect();
    let sum = |value: u16| (0..16).fold(base, |sum, bit| sum ^ (effects[bit] * (value >> bit & 1)));
    assert_eq!(crc_with((0..=u16::MAX).find(|&value| sum(value) == wanted).unwrap()), wanted);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_planted_frame_is_valid_by_itself_or_with_the_filler() {
        let mut rng = Rng::with_seed(1);
        for protocol in [ProtocolId::Dnp3, ProtocolId::ModbusRtu] {
            let is_frame =
                if protocol == ProtocolId::Dnp3 { dnp3::is_frame } else { modbus::is_frame };
            for _ in 0..100 {
                let genuine = Frame::request(protocol, Some(17), true, &mut rng);
                let forged = planted(&genuine, &mut rng).unwrap().octets;
                let spoilt = [&forged[..forged.len() - 2], &FILLER].concat();
                assert!((5..=16).any(|len| spoilt[1..].windows(len).any(is_frame)));
            }
        }
    }
}
