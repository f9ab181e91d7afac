//! What a request asks, and what its reply must look like. Frames here are in RTU form.

use smallvec::{SmallVec, smallvec};

use super::ascii;
use super::rtu::{CRC_LEN, EXCEPTION_FLAG};
use crate::scada::frame::{Octets, REQUEST_HEAD_LEN, RequestHead, request_head};

const BROADCAST_ADDRESS: u8 = 0;
/// A device may answer to this and those above it under its own address.
pub(super) const FIRST_RESERVED_ADDRESS: u8 = 248;
/// The exception by which a slow device says that its answer will follow.
const ACKNOWLEDGE: u8 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Rtu,
    Ascii,
}

impl Encoding {
    /// For a frame, or its first octets.
    pub fn rtu_form(self, frame: &[u8]) -> Octets {
        if self == Self::Ascii { ascii::rtu_form(frame) } else { Octets::from_slice(frame) }
    }
}

/// The start of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Poll(pub RequestHead);

impl Poll {
    pub fn of(request: &[u8]) -> Self {
        Self(request_head(request))
    }

    pub fn address(self) -> u8 {
        self.0[0]
    }

    pub fn function(self) -> u8 {
        self.0[1]
    }

    pub fn is_broadcast(self) -> bool {
        self.address() == BROADCAST_ADDRESS
    }

    pub fn is_catch_all(self) -> bool {
        self.is_broadcast() || self.address() >= FIRST_RESERVED_ADDRESS
    }

    pub fn is_write(self) -> bool {
        matches!(self.function(), 5 | 6 | 15 | 16 | 21 | 22)
    }

    pub fn has_function_of(self, reply: &[u8]) -> bool {
        reply.get(1).is_some_and(|code| code & !EXCEPTION_FLAG == self.function())
    }

    pub fn is_answered_by(self, reply: &[u8]) -> bool {
        reply.first() == Some(&self.address()) && self.has_function_of(reply)
    }

    /// What the specification makes a reply begin with.
    pub fn reply_start(self) -> SmallVec<[u8; REQUEST_HEAD_LEN]> {
        let [address, function, _, _, high, low] = self.0;
        let quantity = u16::from_be_bytes([high, low]);
        match function {
            1 | 2 => smallvec![address, function, quantity.div_ceil(8) as u8],
            3 | 4 | 23 => smallvec![address, function, quantity.wrapping_mul(2) as u8],
            5 | 6 | 15 | 16 | 22 => self.0.into(),
            _ => smallvec![address, function],
        }
    }

    /// Whether a reply, as far as it has come and whatever its address, is one that this calls for.
    pub fn is_fitted_by(self, reply: &[u8]) -> bool {
        reply.get(1) == Some(&(self.function() | EXCEPTION_FLAG))
            || self.reply_start().iter().zip(reply).skip(1).all(|(wanted, octet)| wanted == octet)
    }

    /// Whether the replies to the two look alike.
    pub fn is_like(self, other: Self) -> bool {
        self.reply_start() == other.reply_start()
    }
}

/// Tells a frame from others, well enough to see that it has been sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Digest(Poll, usize, Option<[u8; CRC_LEN]>);

impl Digest {
    pub fn of(frame: &[u8]) -> Self {
        Self(Poll::of(frame), frame.len(), frame.last_chunk().copied())
    }
}

pub(super) fn is_acknowledgement(reply: &[u8]) -> bool {
    matches!(*reply, [_, code, ACKNOWLEDGE, ..] if code >= EXCEPTION_FLAG)
}
