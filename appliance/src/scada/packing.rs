//! Which parts of a frame are sent. The compact suites omit what the far end can rebuild exactly.

use std::ops::Range;

use super::frame::{Candidate, Direction, Octets};

/// Each method's default sends the frame as it is.
pub trait Packing: Sync {
    /// How much of an arriving frame can be sent, or left out, without knowing the rest.
    fn settled_len(&self, candidate: &Candidate) -> usize {
        candidate.octets.len()
    }

    /// What is sent for this settled part of a frame.
    fn pack_part(&self, frame: &[u8], part: Range<usize>) -> Octets {
        Octets::from_slice(frame.get(part).unwrap_or_default())
    }

    /// What is left to send of a whole frame. `None` if too much of it has gone.
    fn pack_rest(&self, frame: &[u8], sent_len: usize) -> Option<Octets> {
        (sent_len <= frame.len()).then(|| self.pack_part(frame, sent_len..frame.len()))
    }

    /// How many octets are sent for a frame of this length, if it is sent as it arrives.
    fn packed_len(&self, frame_len: usize) -> usize {
        frame_len
    }

    /// At least this many of a frame's last octets, besides its last CRC, are not sent.
    fn crcs_within(&self, _last_len: usize) -> usize {
        0
    }

    /// The length of the frame whose packed form begins so, if that says.
    fn frame_len(&self, _payload: &[u8], _: Direction) -> Option<usize> {
        None
    }

    /// Whether the far end would be wrong about where this frame ends.
    fn misleads(&self, _frame: &[u8], _: Direction) -> bool {
        false
    }

    /// Rebuilds the frame from one more octet of its payload, short of its last CRC.
    fn unpack_octet(&self, frame: &mut Vec<u8>, octet: u8) {
        frame.push(octet);
    }

    fn unpack(&self, payload: &[u8]) -> Option<Octets> {
        Some(Octets::from_slice(payload))
    }
}

pub(super) struct Unpacked;

impl Packing for Unpacked {}
