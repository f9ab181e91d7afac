//! Promise 4: no fault leads to plaintext on the line.

use std::collections::VecDeque;

use sspp_appliance::scada::ProtocolId;

use crate::world::breach::{Checker, Verdict};
use crate::world::frames::{DNP3_HEAD_LEN, Frame};

/// Other traffic matches so many octets by chance once in 2^48.
const MARK_LEN: usize = 6;
const MARKS_KEPT: usize = 16;

/// Looks in what one unit sends for a piece of each of its device's last frames.
#[derive(Default)]
pub struct Secrecy {
    /// Each piece as a number, and the mask of its length.
    marks: VecDeque<(u128, u128)>,
    window: u128,
}

impl Secrecy {
    pub fn note_secret(&mut self, frame: &Frame) {
        // Pieces that packing leaves whole.
        let at = if frame.protocol == ProtocolId::Dnp3 { DNP3_HEAD_LEN + 1 } else { 0 };
        // A shorter frame would be found by chance.
        frame.core.get(at..at + MARK_LEN).inspect(|piece| self.mark(piece));
        if frame.protocol == ProtocolId::ModbusAscii {
            self.mark(&frame.octets[1..][..2 * MARK_LEN]);
        }
    }

    fn mark(&mut self, piece: &[u8]) {
        let number = piece.iter().fold(0, |number, &octet| (number << 8) | u128::from(octet));
        self.marks.truncate(MARKS_KEPT - 1);
        self.marks.push_front((number, (1 << (8 * piece.len())) - 1));
    }

    pub fn note_carried(&mut self, octet: u8) -> Verdict {
        self.window = (self.window << 8) | u128::from(octet);
        match self.marks.iter().find(|&&(piece, mask)| self.window & mask == piece) {
            Some((piece, _)) => {
                Err(Checker::Secret.breach(format_args!("the line carried {piece:012x}")))
            }
            None => Ok(()),
        }
    }
}
