//! Seeing that a device has given up on a request, which then need not be sent. After an outage
//! such requests could otherwise keep a slow line full, and every answer late.

use std::time::Duration;

use sspp::Instant;

use super::frame::Frame;

/// A device that sends its next request sooner than this has not waited for an answer at all.
pub(super) const MIN_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Timeouts {
    last_ended_at: Instant,
    moved_on_at: Instant,
}

impl Timeouts {
    /// For each request that should be answered.
    pub fn on_request(&mut self, request: &Frame) {
        if request.began_at >= self.last_ended_at + MIN_TIMEOUT {
            self.moved_on_at = request.began_at;
        }
        self.last_ended_at = request.ended_at;
    }

    /// Of one that is still waiting for the line.
    pub fn has_given_up(&self, request: &Frame) -> bool {
        request.ended_at < self.moved_on_at
    }
}
