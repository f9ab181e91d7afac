//! Which part of a frame may go to a device unverified, and how a device could misread it.

use std::ops::RangeInclusive;

use super::frame::{Direction, RequestHead};

/// The length of a frame's last CRC, which cut-through keeps back.
pub const LAST_CRC_LEN: usize = 2;
/// In a frame up to this long, a device is taken to accept any stretch whose CRC is right. One in
/// 170 has such a stretch by chance.
pub const SHORT_FRAME_LEN: usize = 32;

/// No device takes a frame that begins with one of these: Modbus reserves them. It also reserves
/// `FF`, but some devices answer to that.
pub const NO_ADDRESSES: RangeInclusive<u8> = 0xF8..=0xFE;

/// Another octet that leaves a frame as long as it was, even if this is a Modbus function from 1 to 6.
pub fn lookalike(octet: u8) -> u8 {
    octet ^ 7
}

/// How a frame that began at some offset could end, besides by its length rule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    ByRuleOnly,
    /// Anywhere, if it starts as the frame around it does.
    LikeReply([u8; 2]),
    Anywhere,
    /// Anywhere, even if the frame around it proves genuine.
    AfterGap,
}

#[derive(Clone)]
pub struct RunningCrc(pub(super) crc::Digest<'static, u16>);

impl RunningCrc {
    pub fn push(&mut self, octet: u8) {
        self.0.update(&[octet]);
    }

    /// Whether this octet would end a frame.
    pub fn is_right_after(&self, octet: u8) -> bool {
        let mut after = self.clone();
        after.push(octet);
        after.0.finalize() == 0
    }
}

pub trait ReleaseRules: Sync {
    /// How much of a frame holds its addresses.
    fn addresses_end(&self) -> usize;

    /// Whether a frame that begins so may be cut through, if it is or answers this request.
    fn may_cut_through(&self, _start: &[u8], _len: usize, _: Direction, _: RequestHead) -> bool {
        true
    }

    /// What must follow an unfinished frame, so that a device discards it and no more.
    fn spoiling_tail(&self, _sent: &[u8]) -> Vec<u8> {
        Vec::new()
    }

    /// Whether a device could begin a frame at this octet.
    fn may_start_frame(&self, _octet: u8) -> bool {
        true
    }

    /// One that comes right over a whole frame, if there is such a CRC.
    fn running_crc(&self) -> Option<RunningCrc> {
        None
    }

    /// Whether a device could act on these octets, given that any running CRC is right.
    fn could_be_accepted(&self, octets: &[u8], ending: Ending) -> bool;

    /// Whether later octets could make these such a frame.
    fn could_be_completed(&self, octets: &[u8], ending: Ending) -> bool;
}
