//! What someone who knows a message's plaintext can make of it, by flipping bits of CTR ciphertext.

use fastrand::Rng;
use sspp_appliance::scada::{Protocol, dnp3, modbus};

use super::frames::{DNP3_HEAD_LEN, Form, Frame, random};
use super::line::pick;
use super::wiretap::Message;

const DNP3_BLOCK_LEN: usize = 16;
const DNP3_HEADER_LEN: usize = 10;
/// What a receiver tries first in place of a CRC that it must not release.
const FILLER: [u8; 2] = [0xFF; 2];

/// The message for `genuine`, changed so that it decrypts to `forged`.
pub(super) fn rewritten(message: &Message, form: Form, genuine: &Frame, forged: &Frame) -> Message {
    let mut message = message.clone();
    let changes = genuine.payload(form).into_iter().zip(forged.payload(form));
    let body = &mut message.octets[message.body.clone()];
    body.iter_mut().zip(changes).for_each(|(octet, (was, is))| *octet ^= was ^ is);
    message
}

/// The same command with another value.
pub(super) fn altered(genuine: &Frame, rng: &mut Rng) -> Frame {
    let mut core = genuine.core.clone();
    *core.last_mut().expect("no frame is empty") ^= rng.u8(1..);
    Frame::new(genuine.protocol, core)
}

/// With a whole frame inside it, or one that the filler would complete. `None` if it has no room.
pub(super) fn planted(genuine: &Frame, rng: &mut Rng) -> Option<Frame> {
    let mut core = genuine.core.clone();
    let (room, inner) = match genuine.protocol {
        Protocol::Dnp3 => {
            // The receiver puts a CRC after each block, so the frame must lie within one.
            let blocks = (core.len() - DNP3_HEAD_LEN) / DNP3_BLOCK_LEN;
            let at = DNP3_HEAD_LEN + DNP3_BLOCK_LEN * rng.choice(0..blocks)?;
            let len = rng.usize(..=DNP3_BLOCK_LEN - DNP3_HEADER_LEN - 2);
            (at..at + DNP3_BLOCK_LEN, dnp3::frame(0xC4, rng.u16(..), 1, &random(rng, len)))
        }
        Protocol::ModbusRtu => {
            let function = pick(rng, &[5, 6, 0x83, 0x41]);
            let len = if function == 0x83 { 1 } else { 4 };
            let body = [&[core[0], function], &random(rng, len)[..]].concat();
            // Behind the octets that give the outer frame's length.
            let room = (if core[1] == 16 { 7 } else { 3 })..core.len();
            if len == 4 && room.len() >= body.len() && rng.bool() {
                core.truncate(room.end - body.len());
                core.extend(with_crc(body, FILLER));
                return Some(Frame::new(genuine.protocol, core));
            }
            (room, modbus::frame(&body))
        }
        Protocol::ModbusAscii => return None,
    };
    let at = room.start + rng.usize(..=room.len().checked_sub(inner.len())?);
    core[at..at + inner.len()].copy_from_slice(&inner);
    Some(Frame::new(genuine.protocol, core))
}

/// Sets the last two octets so that this is their Modbus CRC.
fn with_crc(mut body: Vec<u8>, wanted: [u8; 2]) -> Vec<u8> {
    const POLYNOMIAL: u16 = 0xA001;
    body.truncate(body.len() - 2);
    // Two octets are xored into the register, which then shifts 16 times. Undo the shifts.
    let unshift =
        |crc: u16, _| if crc & 0x8000 == 0 { crc << 1 } else { ((crc ^ POLYNOMIAL) << 1) | 1 };
    let needed = (0..16).fold(u16::from_le_bytes(wanted), unshift).to_le_bytes();
    let mut solved = modbus::frame(&body);
    solved[body.len()..].iter_mut().zip(needed).for_each(|(octet, needed)| *octet ^= needed);
    solved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_planted_frame_is_valid_by_itself_or_with_the_filler() {
        let mut rng = Rng::with_seed(1);
        for protocol in [Protocol::Dnp3, Protocol::ModbusRtu] {
            let is_frame =
                if protocol == Protocol::Dnp3 { dnp3::is_frame } else { modbus::is_frame };
            for _ in 0..100 {
                let genuine = Frame::request(protocol, Some(17), true, &mut rng);
                let forged = planted(&genuine, &mut rng).unwrap().octets;
                let spoilt = [&forged[..forged.len() - 2], &FILLER].concat();
                assert!((5..=16).any(|len| spoilt[1..].windows(len).any(is_frame)));
            }
        }
    }
}
