//! An adversary on the line who knows the plaintext of a compact message, and rewrites it.

use crate::common::*;

const HEADER_LEN: usize = 4;
const ESC: u8 = 0xFA;

fn is_code(octet: u8) -> bool {
    matches!(octet, 0xA1 | 0x8C | 0x9D | 0xB8 | 0xC7 | 0xD0..=0xD8)
}

/// Header, ciphertext and tag.
pub fn unescaped(message: &[u8]) -> Vec<u8> {
    let mut octets = message[..2].to_vec();
    for pair in message[1..message.len() - 2].windows(2) {
        match *pair {
            [ESC, 0xB8] => {}
            [ESC, 0xC7] => *octets.last_mut().unwrap() = 0x64,
            _ => octets.push(pair[1]),
        }
    }
    octets
}

fn escaped(octets: &[u8]) -> Vec<u8> {
    let mut line = octets[..2].to_vec();
    for pair in octets[1..].windows(2) {
        match *pair {
            [ESC, next] if is_code(next) => line.extend([0xB8, next]),
            [0x05, 0x64] => line.extend([ESC, 0xC7]),
            _ => line.push(pair[1]),
        }
    }
    [line, vec![ESC, 0x8C]].concat()
}

pub fn packed(protocol: ProtocolId, frame: &[u8]) -> Vec<u8> {
    if protocol != Dnp3 {
        return frame[..frame.len() - 2].to_vec();
    }
    let blocks = [&frame[2..10]].into_iter().chain(frame[10..].chunks(18));
    blocks.flat_map(|block| &block[..block.len() - 2]).copied().collect()
}

/// The point-to-point message for `genuine`, changed so that it decrypts to `forged`.
pub fn rewritten(protocol: ProtocolId, message: &[u8], genuine: &[u8], forged: &[u8]) -> Vec<u8> {
    let mut octets = unescaped(message);
    let changes = packed(protocol, genuine).into_iter().zip(packed(protocol, forged));
    octets[HEADER_LEN..].iter_mut().zip(changes).for_each(|(octet, (was, is))| *octet ^= was ^ is);
    escaped(&octets)
}

/// Sets the two octets at `free` so that the frame's last CRC is right.
pub fn solve(protocol: ProtocolId, frame: &mut [u8], free: usize) {
    let crc = |frame: &[u8]| {
        let whole = match protocol {
            Dnp3 => dnp3::frame(0, 0, 0, &frame[10..frame.len() - 2]),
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
