//! Waking for every octet would be most of the daemon's work. So a port goes unread until the octet
//! that can change the output.

use std::time::Duration;

use sspp::{Instant, Suite};

use crate::serial::SerialFormat;

/// Input that comes faster than its port's speed waits at most this long to be read.
pub const MAX_READ_DELAY: Duration = Duration::from_millis(16);
/// With characters shorter than this, saving a wake-up is worth being up to one late.
const BRIEF_CHARACTER: Duration = Duration::from_micros(600);

pub struct Coalescing {
    format: SerialFormat,
    sleeps_through_last: bool,
    had_input: bool,
    /// Until then, input need not wake the daemon.
    pub until: Option<Instant>,
}

impl Coalescing {
    /// To be prompt takes two wake-ups: one to end the sleep, and one for the octet itself. A block
    /// cipher would pay that for every block, so a fast port uses only the first.
    pub fn new(format: SerialFormat, suite: Suite) -> Self {
        let sleeps_through_last =
            suite.block_len() > 1 && format.character_time() < BRIEF_CHARACTER;
        Self { format, sleeps_through_last, had_input: false, until: None }
    }

    pub fn on_input(&mut self) {
        self.had_input = true;
    }

    /// How long to sleep when waiting for a given octet.
    pub fn time_before(&self, nth_octet: usize) -> Duration {
        let through_last = self.sleeps_through_last && nth_octet > 1;
        self.format.characters(if through_last { nth_octet } else { nth_octet.saturating_sub(1) })
    }

    /// Only input starts a sleep, so an idle port sets no timer.
    pub fn update(&mut self, slack: Duration, now: Instant) {
        if std::mem::take(&mut self.had_input) {
            self.until = Some(now + slack.min(MAX_READ_DELAY));
        }
        self.until = self.until.filter(|&at| at > now);
    }
}
