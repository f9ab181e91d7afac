//! When the latest message began, and whether it has kept up with the line's speed.

use std::time::Duration;

use sspp::{Instant, Release, START_MARKER_LEN};

use crate::engine::port::MAX_READ_DELAY;
use crate::engine::settings::Settings;
use crate::serial::SerialFormat;

pub struct Arrival {
    line: SerialFormat,
    /// How far a message may seem to fall behind the line's speed. We may read it late ourselves.
    max_slip: Duration,
    /// One that is further behind than this can no longer be accepted.
    max_delay: Duration,
    /// The start of the message that is arriving, and its length so far.
    message: Option<(Instant, usize)>,
    has_slipped: bool,
    /// Of the port.
    pub lag: Duration,
}

impl Arrival {
    pub fn new(settings: &Settings) -> Self {
        let line = settings.ciphertext;
        let max_slip = match settings.session.suite.release() {
            // Its sender waits for each block, and its frames start with a reserve.
            Release::ByBlock => line.characters(8) + MAX_READ_DELAY,
            _ => line.characters(2) + MAX_READ_DELAY,
        };
        let max_delay = settings.session.max_delay;
        Self { line, max_slip, max_delay, message: None, has_slipped: false, lag: Duration::ZERO }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        self.max_delay = settings.session.max_delay;
    }

    /// Call before each octet from the line is taken.
    pub fn on_octet(&mut self, now: Instant) {
        let Some((began_at, len)) = &mut self.message else { return self.has_slipped = false };
        *len = len.saturating_add(1);
        self.has_slipped |=
            now > *began_at + self.line.characters(*len) * 51 / 50 + self.max_slip + self.lag;
    }

    /// Call after it. So many more came in the same read.
    pub fn on_progress(&mut self, is_in_message: bool, unread_len: usize, now: Instant) {
        let began_at = now - self.line.characters(START_MARKER_LEN + unread_len);
        self.message =
            self.message.or(Some((began_at, START_MARKER_LEN))).filter(|_| is_in_message);
    }

    /// Call between messages, where noise may have left half a start marker.
    pub fn restart(&mut self) {
        (self.message, self.has_slipped) = (None, false);
    }

    /// If we have followed more than the marker, that was of a message whose end never came.
    pub fn on_start_marker(&mut self) {
        if self.message.is_some_and(|(_, len)| len > START_MARKER_LEN + 1) {
            self.restart();
        }
    }

    pub fn began_at(&self, now: Instant) -> Instant {
        self.message.map_or(now, |(began_at, _)| began_at)
    }

    /// If so, its start marker was probably noise, which must not hide the noise that follows.
    pub fn is_overdue(&self, unread_len: usize, now: Instant) -> bool {
        let due_at = |(began_at, len)| began_at + self.line.characters(len + unread_len);
        self.message.is_some_and(|message| now > due_at(message) + self.max_delay)
    }

    /// Whether the latest message has fallen behind the line's speed.
    pub fn has_slipped(&self) -> bool {
        self.has_slipped
    }
}
