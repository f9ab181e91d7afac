//! A port's output, and when it will have left. A driver cannot be trusted to tell us that.

use sspp::Instant;

use crate::serial::SerialFormat;

pub(super) struct Transmitter {
    pub format: SerialFormat,
    /// Not yet handed to the port.
    pub pending: Vec<u8>,
    /// When what the port already has will have left.
    drained_at: Instant,
}

impl Transmitter {
    pub fn new(format: SerialFormat) -> Self {
        Self { format, pending: Vec::new(), drained_at: Instant::ORIGIN }
    }

    /// When the last stop bit leaves, or left.
    pub fn idle_at(&self, now: Instant) -> Instant {
        if self.pending.is_empty() {
            return self.drained_at;
        }
        self.drained_at.max(now) + self.format.characters(self.pending.len())
    }

    pub fn note_written(&mut self, now: Instant) {
        self.drained_at = self.idle_at(now);
        self.pending.clear();
    }
}
