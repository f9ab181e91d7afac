//! Waking for every octet would be most of the daemon's work. So a port rests, unread, until the
//! octet that can change the output.

use std::time::Duration;

use sspp::{Instant, Suite};

use crate::serial::SerialFormat;

/// Input that comes faster than its port's speed waits at most this long to be read.
pub(super) const MAX_REST: Duration = Duration::from_millis(16);
/// With characters shorter than this, saving a wake-up is worth being up to one late.
const BRIEF_CHARACTER: Duration = Duration::from_micros(600);

#[derive(Clone, Copy, Default)]
pub(super) struct Rest {
    had_input: bool,
    pub until: Option<Instant>,
}

impl Rest {
    pub fn note_input(&mut self) {
        self.had_input = true;
    }

    /// Only input starts a rest, so an idle port sets no timer.
    pub fn update(&mut self, slack: Duration, now: Instant) {
        if std::mem::take(&mut self.had_input) {
            self.until = Some(now + slack.min(MAX_REST));
        }
        self.until = self.until.filter(|&at| at > now);
    }
}

/// How long to rest when waiting for a given octet.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    format: SerialFormat,
    rests_through_last: bool,
}

impl Pace {
    /// To be prompt takes two wake-ups: one to end the rest, and one for the octet itself. Suite 2
    /// would pay that for every block, so on a fast port it makes do with the first.
    pub fn new(format: SerialFormat, suite: Suite) -> Self {
        let rests_through_last = suite == Suite::Pe && format.character_time() < BRIEF_CHARACTER;
        Self { format, rests_through_last }
    }

    pub fn rest_before(self, nth_octet: usize) -> Duration {
        let through_last = self.rests_through_last && nth_octet > 1;
        self.format.characters(if through_last { nth_octet } else { nth_octet.saturating_sub(1) })
    }
}
