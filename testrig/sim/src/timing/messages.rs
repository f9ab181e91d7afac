//! Finding a data message in a daemon's output, and making the flood's forgeries.

use std::ops::Range;

use crate::wiretap::{END_MARKER, marked};

/// Once the whole of it is there.
pub(super) fn find_data(output: &[u8]) -> Option<Range<usize>> {
    let is_start = |at: &usize| {
        matches!(output[*at..], [0xFA, 0xA1, 0x23 | 0x27, ..] | [0xFA, 0xD0..=0xD8, ..])
    };
    let start = (0..output.len()).find(is_start)?;
    let end = (start..output.len()).find(|&at| output[at..].starts_with(&END_MARKER))?;
    Some(start..end + END_MARKER.len())
}

/// The shortest message that makes a unit ask its key process.
pub(super) fn forged_opn((from, to): (u16, u16), rng: &mut fastrand::Rng) -> Vec<u8> {
    // None of these needs an escape, so that every forgery is as long.
    let mut random = |len| (0..len).map(|_| rng.u8(0x10..0xF0)).collect::<Vec<u8>>();
    let header = [&[0x21][..], &to.to_be_bytes(), &from.to_be_bytes(), &[0], &random(14)].concat();
    marked(&header, &random(10))
}

/// It is wrong only in its tag's last octet, so that a unit does all the work of a genuine one.
pub(super) fn forged_copy(message: &[u8]) -> Vec<u8> {
    let mut copy = message.to_vec();
    let last = &mut copy[message.len() - END_MARKER.len() - 1];
    *last = if *last == 0x11 { 0x22 } else { 0x11 };
    copy
}
