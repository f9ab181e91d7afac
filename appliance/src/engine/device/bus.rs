//! Whether a device may be about to speak. If devices share a bus, a forger could time a frame so
//! that another's predictable answer becomes its CRC, and the guard would never see that.

use std::time::Duration;

use sspp::Instant;

use crate::scada::Framer;

/// Longer than devices take to begin an answer.
const ANSWER_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Bus {
    /// For each request with no answer yet, the oldest first, when we stop expecting one.
    expected_until: Vec<Instant>,
    /// How many frames the device had sent at the last request.
    frames_seen: u64,
}

impl Bus {
    /// A frame is taken to answer the latest request, so an older one may still be answered.
    fn unanswered(&self, device: &Framer) -> &[Instant] {
        let has_answered = usize::from(device.frames_found() != self.frames_seen);
        self.expected_until
            .get(..self.expected_until.len().saturating_sub(has_answered))
            .unwrap_or_default()
    }

    pub fn on_request(&mut self, device: &Framer, left_at: Instant) {
        self.expected_until.truncate(self.unanswered(device).len());
        self.expected_until.retain(|&until| until > left_at);
        self.expected_until.push(left_at + ANSWER_TIME);
        self.frames_seen = device.frames_found();
    }

    pub fn is_quiet(&self, device: &Framer, now: Instant) -> bool {
        !device.is_busy() && self.unanswered(device).last().is_none_or(|&until| until <= now)
    }
}
