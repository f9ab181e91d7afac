//! What every protocol's frames have in common.

use sspp::Instant;

use super::delimiters::Delimiters;

/// A frame, or part of one. Up to the longest that a specification allows, it needs no allocation.
pub type Octets = smallvec::SmallVec<[u8; 513]>;

/// No protocol's frames may be longer.
pub const MAX_FRAME_LEN: usize = 1024;

/// Enough of a request to tell it from others: address, function, and what and how much it asks.
pub type RequestHead = [u8; REQUEST_HEAD_LEN];
pub const REQUEST_HEAD_LEN: usize = 6;

/// What an RS-485 driver puts on the bus as it turns on or off.
pub const GLITCHES: [u8; 2] = [0x00, 0xFF];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Request,
    Response,
}

/// What a protocol may need to know, besides the octets, to read a frame.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    pub direction: Direction,
    pub delimiters: Delimiters,
}

impl From<Direction> for Dialect {
    fn from(direction: Direction) -> Self {
        Self { direction, delimiters: Delimiters::default() }
    }
}

/// What some octets are, taken as the start of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prefix {
    /// Right so far, and more must follow. `len` is the whole frame's, once that is known.
    Partial {
        len: Option<usize>,
    },
    /// The first `len` octets are a frame, by length and CRC.
    Complete {
        len: usize,
    },
    /// No rule gives its length, so only silence can end it.
    UnknownLength,
    Invalid,
}

#[derive(Clone)]
pub struct Frame {
    /// Of its first octet, counted since the port opened.
    pub position: u64,
    pub octets: Octets,
    pub began_at: Instant,
    /// When its last octet came. Noise after a frame can make it be found much later.
    pub ended_at: Instant,
}

/// A frame that is still arriving and is right so far.
pub struct Candidate<'a> {
    pub position: u64,
    pub octets: &'a [u8],
    pub began_at: Instant,
    pub last_read_at: Instant,
    /// `Partial` or `UnknownLength`.
    pub prefix: Prefix,
}

impl Candidate<'_> {
    /// Its whole length if that is known, and otherwise its length so far.
    pub fn expected_len(&self) -> usize {
        match self.prefix {
            Prefix::Partial { len: Some(len) } => len,
            _ => self.octets.len(),
        }
    }
}

/// Where a frame stands in a fragment, which is a request or response of one frame or more.
#[derive(Debug, Clone, Copy)]
pub struct Segment {
    pub addresses: [u8; 4],
    pub first: bool,
    pub last: bool,
    /// The link layer acknowledges it.
    pub is_confirmed: bool,
    /// It begins a fragment, and says that another fragment will follow.
    pub announces_more: bool,
    pub sequence: u8,
    pub next_sequence: u8,
}

impl Segment {
    pub fn follows(self, before: Self) -> bool {
        self.sequence == before.next_sequence && !self.first && self.addresses == before.addresses
    }
}

/// A non-standard CRC, which some devices use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CrcFault {
    Swapped,
    Missing,
}

/// Filled out with zeros.
pub fn request_head(request: &[u8]) -> RequestHead {
    std::array::from_fn(|index| request.get(index).copied().unwrap_or_default())
}

/// The octets from `start` on, or none.
pub(super) fn tail(octets: &[u8], start: usize) -> &[u8] {
    octets.get(start..).unwrap_or_default()
}

pub(super) fn only_glitches(octets: &[u8]) -> bool {
    octets.iter().all(|octet| GLITCHES.contains(octet))
}
