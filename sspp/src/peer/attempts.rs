//! The handshakes that are under way with one peer.

use std::collections::VecDeque;
use std::time::Duration;

use super::backoff::Backoff;
use super::inbox::Inbox;
use super::limits::MAX_OPEN_HANDSHAKES;
use crate::clock::{Age, Timing};
use crate::ephemeral::Ephemeral;
use crate::management::KeyChoice;
use crate::settings::Settings;
use crate::time::Instant;
use crate::wire::{Body, ControlType, Nonce, Tag};

/// A control message as it arrived.
pub(crate) struct Arrival {
    pub kind: ControlType,
    pub nonce: Nonce,
    pub tag: Tag,
    /// If it came in fragments. The line time is then that of the last.
    pub age: Option<Age>,
    pub line_time: Duration,
    pub now: Instant,
}

impl Arrival {
    /// For a timestamp in its body: the sender's clock as the octets that ended it began.
    pub fn timing(&self, timestamp_ms: u32) -> Timing {
        let timestamp_ms = timestamp_ms.saturating_add(self.age.map_or(0, Age::ms));
        Timing { timestamp_ms, line_time: self.line_time }
    }
}

/// An OPN of ours that awaits its ACK.
pub(super) struct Attempt {
    pub nonce: Nonce,
    pub body: Body,
    /// In the compact suites.
    pub ephemeral: Option<Ephemeral>,
    pub key: KeyChoice,
    pub is_fragmented: bool,
    pub tag: Tag,
    pub left_at: Instant,
    pub answer_due_by: Instant,
}

pub(super) struct Handshakes {
    pub inbox: Inbox,
    pub attempts: VecDeque<Attempt>,
    pub beg_due: bool,
    pub connect_once: bool,
    pub backoff: Backoff,
}

impl Handshakes {
    pub fn new(settings: &Settings) -> Self {
        Self {
            inbox: Inbox::new(settings),
            attempts: VecDeque::new(),
            beg_due: false,
            connect_once: false,
            backoff: Backoff::new(settings),
        }
    }

    /// Opening a session ends every other handshake. So both ends open their sessions in the same
    /// order.
    pub fn conclude(&mut self) {
        self.inbox.reset();
        self.attempts.clear();
        self.beg_due = false;
        self.connect_once = false;
        self.backoff.on_session_opened();
    }

    /// A new attempt must not push out one whose answer may still be on its way.
    pub fn earliest_opn(&self, backlog: bool) -> Instant {
        let oldest = self.attempts.front().filter(|_| self.attempts.len() >= MAX_OPEN_HANDSHAKES);
        let room_at = oldest.map_or(Instant::ORIGIN, |attempt| attempt.answer_due_by);
        self.backoff.earliest_opn(backlog).max(room_at)
    }
}
