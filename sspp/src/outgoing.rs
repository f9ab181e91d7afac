//! A data message that is about to be sent.

use std::time::Duration;

use crate::delta::Purpose;
use crate::wire::Address;

/// What a data message says besides its payload. An [`Address`] converts to a plain one.
#[derive(Debug, Clone, Copy)]
pub struct Outgoing {
    /// `None` for a broadcast, which only a group's sender can make.
    pub to: Option<Address>,
    /// The peer is told it if both ends [number their payloads](crate::Settings::numbers_payloads).
    pub number: u8,
    /// How long the payload has waited. The peer is told if both ends have
    /// [queue times](crate::Settings::queue_times).
    pub queue_time: Duration,
    /// The payload's first octets would mislead the peer about its length. In a compact suite it
    /// gets a whole header, and none of it is given out unverified.
    pub is_held_back: bool,
    /// As far as the payload's start shows it.
    pub purpose: Purpose,
}

impl Outgoing {
    /// For every peer that has a session.
    pub const BROADCAST: Self = Self {
        to: None,
        number: 0,
        queue_time: Duration::ZERO,
        is_held_back: false,
        purpose: Purpose::Other,
    };

    pub(crate) fn queue_ms(&self) -> u16 {
        self.queue_time.as_millis().try_into().unwrap_or(u16::MAX)
    }
}

impl From<Address> for Outgoing {
    fn from(peer: Address) -> Self {
        Self { to: Some(peer), ..Self::BROADCAST }
    }
}
