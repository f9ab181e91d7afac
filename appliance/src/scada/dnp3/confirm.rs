//! The rest of a transaction that goes on after a response: the master's confirms, and the
//! outstation's next fragment. Our own messages wait for those, and ride on the next poll.

use std::time::Duration;

use sspp::Instant;

use super::frame::{asks_for_confirm, function, function_code, segment};

/// Masters confirm at once, and outstations go on at once.
const MAX_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Confirms {
    /// By the link layer and by the application.
    due: u8,
    is_more_due: bool,
    /// The master let the last one go unconfirmed, so none is waited for.
    is_ignored: bool,
    until: Instant,
}

impl Confirms {
    pub fn awaited_until(&self) -> Option<Instant> {
        (self.is_more_due || (self.due > 0 && !self.is_ignored)).then_some(self.until)
    }

    pub fn on_response(&mut self, response: &[u8], left_at: Instant) {
        let Some(segment) = segment(response) else { return };
        if segment.first {
            self.due = u8::from(asks_for_confirm(response));
            self.is_more_due = segment.announces_more;
        }
        self.due = self.due.saturating_add(segment.is_confirmed.into());
        self.until = left_at + MAX_WAIT;
    }

    pub fn on_sent(&mut self, frame: &[u8], left_at: Instant) {
        let is_request = function_code(frame).is_some_and(|code| code != function::CONFIRM);
        if self.due > 0 {
            self.is_ignored = is_request;
        }
        match is_request {
            true => (self.due, self.is_more_due) = (0, false),
            false => (self.due, self.until) = (self.due.saturating_sub(1), left_at + MAX_WAIT),
        }
    }
}
