//! What a Modbus master's own timing shows about it.

use std::time::Duration;

use super::poll::Poll;
use crate::scada::timeouts::MIN_TIMEOUT;

/// A master polls flat out if it has made no longer pause than this, in so many polls.
const MAX_FLAT_OUT_PAUSE: Duration = Duration::from_millis(60);
const MIN_FLAT_OUT_POLLS: u32 = 8;
/// After a longer one, which may end each cycle, it takes this many.
const LONGEST_CYCLE_POLLS: u32 = 500;

#[derive(Default)]
pub(super) struct MasterTiming {
    prompt_polls: u32,
    has_paused: bool,
    shortest_pause: Option<Duration>,
    /// From the start of the last read that got no answer to the start of the next request.
    moved_on_after: Option<Duration>,
}

impl MasterTiming {
    /// Nothing came, and it sent its next request so long after the start of this one.
    pub fn on_unanswered(&mut self, poll: Poll, interval: Duration) {
        // A master need not wait for the answer to a write.
        if !poll.is_write() && !poll.is_broadcast() && interval >= MIN_TIMEOUT {
            self.moved_on_after = Some(interval);
        }
    }

    /// It was still waiting so long after the start of a request.
    pub fn on_waiting(&mut self, time: Duration) {
        self.moved_on_after.take_if(|&mut interval| interval < time);
    }

    /// From an answer to the next request.
    pub fn on_pause(&mut self, pause: Duration) {
        self.shortest_pause = Some(self.shortest_pause.map_or(pause, |least| least.min(pause)));
        match pause > MAX_FLAT_OUT_PAUSE {
            true => (self.has_paused, self.prompt_polls) = (true, 0),
            false => self.prompt_polls = self.prompt_polls.saturating_add(1),
        }
    }

    pub fn polls_flat_out(&self) -> bool {
        self.prompt_polls >= if self.has_paused { LONGEST_CYCLE_POLLS } else { MIN_FLAT_OUT_POLLS }
    }

    /// Its timeout is no longer than this. A master that keeps to a period shortens its pause
    /// after a timeout, which makes this too short, and costs it only polls that we have delayed.
    pub fn longest_timeout(&self) -> Option<Duration> {
        let (interval, pause) = (self.moved_on_after?, self.shortest_pause.unwrap_or_default());
        Some(interval.checked_sub(pause).filter(|&left| left > interval / 8).unwrap_or(interval))
    }
}
