//! How messages arrive: when the latest began, and whether the line is steady enough for a Modbus
//! frame to go out early without a gap.

use std::time::Duration;

use sspp::{Instant, Suite};

use super::rest::MAX_REST;
use super::settings::Settings;
use crate::serial::SerialFormat;

const MARKER_LEN: usize = 2;
/// Trust comes back on evidence and not with time, so one stall costs little, and a line that keeps
/// stalling costs no more frames.
const STEADY_MESSAGES_FOR_TRUST: u16 = 32;
/// One brief gap in so many messages may only be a stall of this board.
const MESSAGES_BETWEEN_BRIEF_GAPS: u16 = 1024;

pub(super) struct Arrival {
    line: SerialFormat,
    /// How far a message may seem to fall behind the line's speed. We may read it late ourselves.
    max_slip: Duration,
    /// The start of the message that is arriving, and its length so far.
    message: Option<(Instant, usize)>,
    has_slipped: bool,
    steady_messages_due: u16,
    messages_until_gap_is_forgotten: u16,
}

impl Arrival {
    pub fn new(settings: &Settings) -> Self {
        let line = settings.ciphertext;
        let max_slip = match settings.session.suite {
            // Its sender waits for each block, and its frames start with a reserve.
            Suite::Pe => line.characters(8) + MAX_REST,
            _ => line.characters(2) + MAX_REST,
        };
        Self {
            line,
            max_slip,
            message: None,
            has_slipped: false,
            steady_messages_due: 0,
            messages_until_gap_is_forgotten: 0,
        }
    }

    /// Call before each octet from the line is taken.
    pub fn note_octet(&mut self, now: Instant) {
        let Some((began_at, len)) = &mut self.message else { return self.has_slipped = false };
        *len = len.saturating_add(1);
        self.has_slipped |= now > *began_at + self.line.characters(*len) * 51 / 50 + self.max_slip;
    }

    /// Call after it. So many more came in the same read.
    pub fn note_progress(&mut self, is_in_message: bool, unread_len: usize, now: Instant) {
        let began_at = now - self.line.characters(MARKER_LEN + unread_len);
        self.message = self.message.or(Some((began_at, MARKER_LEN))).filter(|_| is_in_message);
    }

    /// The next may have begun with the same octet.
    pub fn note_cut_short(&mut self) {
        (self.message, self.has_slipped) = (None, false);
    }

    pub fn began_at(&self, now: Instant) -> Instant {
        self.message.map_or(now, |(began_at, _)| began_at)
    }

    /// For a genuine message, before any gap in its frame is noted.
    pub fn note_verified(&mut self) {
        self.messages_until_gap_is_forgotten =
            self.messages_until_gap_is_forgotten.saturating_sub(1);
        self.steady_messages_due = match self.steady_messages_due {
            0 => 0,
            due if !self.has_slipped => due - 1,
            _ => STEADY_MESSAGES_FOR_TRUST,
        };
    }

    /// For a gap in a genuine frame. Returns whether the line is now distrusted.
    pub fn note_gap(&mut self, was_brief: bool) -> bool {
        let distrusts = !was_brief || self.messages_until_gap_is_forgotten > 0;
        self.messages_until_gap_is_forgotten = MESSAGES_BETWEEN_BRIEF_GAPS;
        self.steady_messages_due = STEADY_MESSAGES_FOR_TRUST * u16::from(distrusts);
        distrusts
    }

    pub fn is_steady(&self) -> bool {
        self.steady_messages_due == 0
    }
}
