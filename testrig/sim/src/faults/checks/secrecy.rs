//! Promise 3: no fault leads to plaintext on the line.

use std::collections::VecDeque;

use sspp_appliance::scada::Protocol;

use crate::faults::breach::{Checker, Verdict};
use crate::faults::frames::{DNP3_HEAD_LEN, Frame};

/// Ciphertext matches so many octets by chance once in 2^48.
const MARK_LEN: usize = 6;
const MARK_MASK: u64 = (1 << (8 * MARK_LEN)) - 1;
const MARKS_KEPT: usize = 16;

/// Looks in what one unit sends for a piece of each of its device's last frames.
#[derive(Default)]
pub(in crate::faults) struct Secrecy {
    marks: VecDeque<u64>,
    window: u64,
}

impl Secrecy {
    pub fn note_secret(&mut self, frame: &Frame) {
        // Pieces that packing leaves whole.
        let pieces = match frame.protocol {
            Protocol::Dnp3 => [Some(&frame.core[DNP3_HEAD_LEN + 1..]), None],
            Protocol::ModbusRtu => [Some(&frame.core[..]), None],
            Protocol::ModbusAscii => [Some(&frame.core[..]), Some(&frame.octets[7..])],
        };
        for piece in pieces.into_iter().flatten() {
            self.marks.truncate(MARKS_KEPT - 1);
            let mark =
                piece[..MARK_LEN].iter().fold(0, |mark, &octet| (mark << 8) | u64::from(octet));
            self.marks.push_front(mark);
        }
    }

    pub fn note_carried(&mut self, octet: u8) -> Verdict {
        self.window = ((self.window << 8) | u64::from(octet)) & MARK_MASK;
        let is_secret = !self.marks.contains(&self.window);
        Checker::Secret.require(is_secret, || format!("the line carried {:012x}", self.window))
    }
}
