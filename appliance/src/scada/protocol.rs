//! All that the appliance needs to know of a SCADA protocol.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::frame::{CrcFault, Dialect, Direction, Prefix, Segment};
use super::packing::Packing;
use super::release::ReleaseRules;
use super::search::{Found, Input};
use super::transactions::{Timing, Transactions};

/// Of a protocol that cannot be on a multi-drop line.
pub(super) const NO_ADDRESSES: (&[RangeInclusive<u16>], &str) = (&[], "none");

pub struct Properties {
    /// In configs and on command lines.
    pub name: &'static str,
    /// In sentences.
    pub title: &'static str,
    /// The number by which a handshake names it.
    pub wire_number: u8,
    pub max_frame_len: usize,
    /// No fewer octets than these show where a request goes, and how long a frame is.
    pub destination_end: usize,
    pub length_end: usize,
    /// What a site's devices may have as addresses, and the same in words.
    pub device_addresses: (&'static [RangeInclusive<u16>], &'static str),
    pub broadcast_addresses: RangeInclusive<u16>,
    /// For field units, so that no device takes a message's header for a frame.
    pub unit_addresses: RangeInclusive<u16>,
    /// The bits in which a master unit's address, and a field unit's, differ on the standby's side.
    pub standby_bits: (u16, u16),
    /// Silence ends a frame. So frames need a gap between them, and must have none within.
    pub ends_at_silence: bool,
    /// A pause alone can end a frame, so the wait between a FIFO's batches must not pass for one.
    pub trusts_pauses: bool,
    /// How long a device may pause within a frame that its length ends.
    pub max_pause: Duration,
    /// Its characters have 7 bits, and a device begins a frame afresh at each start character.
    pub is_text: bool,
    /// Its own check is too weak without each character's parity.
    pub relies_on_parity: bool,
    /// Any octets are a frame. Each crosses with the pause that came before it, and they may queue.
    pub is_stream: bool,
    /// A response may take many frames.
    pub is_segmented: bool,
    /// Its messages have numbers, to match a reply with its request or to show a loss.
    pub is_numbered: bool,
    /// Only the master asks, and the units watch its timeout, as a late reply passes for the next.
    pub has_master_timeout: bool,
    /// A device with no unit finds no frame in our messages, and so can be on a mixed line.
    pub may_hear_ciphertext: bool,
}

pub trait Protocol: Sync {
    fn properties(&self) -> &'static Properties;

    fn examine(&self, octets: &[u8], dialect: Dialect) -> Prefix;

    fn is_frame(&self, octets: &[u8], dialect: Dialect) -> bool {
        self.examine(octets, dialect) == Prefix::Complete { len: octets.len() }
    }

    /// `None` until more octets or more quiet can tell.
    fn search(&self, input: &Input) -> Option<Found>;

    /// The likeliest start of a frame that is still arriving.
    fn candidate_start(&self, _: &Input) -> Option<usize> {
        Some(0)
    }

    /// Where the latest octets would have been a frame but for their CRC.
    fn crc_fault(&self, _: &Input) -> Option<(usize, CrcFault)> {
        None
    }

    /// A whole frame, in words.
    fn describe(&self, frame: &[u8]) -> Option<String>;

    /// The outstation that a request is for. `None` until enough of it has come.
    fn destination(&self, request: &[u8]) -> Option<u16>;

    /// The outstation that a response is from.
    fn source(&self, response: &[u8]) -> Option<u16> {
        self.destination(response)
    }

    /// The outstation that a frame is to or from.
    fn outstation(&self, frame: &[u8], direction: Direction) -> Option<u16> {
        match direction {
            Direction::Request => self.destination(frame),
            Direction::Response => self.source(frame),
        }
    }

    fn is_broadcast(&self, request: &[u8]) -> bool {
        self.destination(request)
            .is_some_and(|to| self.properties().broadcast_addresses.contains(&to))
    }

    /// Whether a device may answer to this address under its own.
    fn is_catch_all(&self, _address: u16) -> bool {
        false
    }

    /// Whether the outstation should answer this request at once.
    fn is_answered(&self, request: &[u8]) -> bool {
        !self.is_broadcast(request)
    }

    /// The function code of a write that some devices act on in silence.
    fn silent_write(&self, _request: &[u8]) -> Option<u8> {
        None
    }

    /// `None` for a frame that is part of no fragment.
    fn segment(&self, _frame: &[u8]) -> Option<Segment> {
        None
    }

    /// Whether no more of the same answer follows this frame.
    fn ends_answer(&self, frame: &[u8]) -> bool {
        !self.properties().is_segmented || self.segment(frame).is_some_and(|segment| segment.last)
    }

    /// For the compact suites.
    fn packing(&self) -> &'static dyn Packing;

    /// The offset and mask of each field of a packed request that changes when a poll is repeated.
    /// `None` if the request's delay must not vary.
    fn counters(&self, _request: &[u8]) -> Option<&'static [(usize, u8)]> {
        Some(&[])
    }

    /// Whether the frame says that it answers no request.
    fn is_unsolicited(&self, _response: &[u8]) -> bool {
        false
    }

    /// `None` if no part of a frame may be released before it is verified.
    fn release_rules(&self) -> Option<&'static dyn ReleaseRules> {
        None
    }

    /// For the unit at the master. If it numbers requests, it goes on from `last_number`.
    fn master_transactions(&self, timing: Timing, last_number: u8) -> Box<dyn Transactions>;

    fn field_transactions(&self, timing: Timing) -> Box<dyn Transactions>;
}
