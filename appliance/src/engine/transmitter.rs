//! A port's output, and when it will have left. A driver cannot be trusted to tell us that.

use std::time::Duration;

use sspp::Instant;

use crate::serial::SerialFormat;

/// A UART may run slow by one part in this many.
const UART_ERROR_DIVISOR: u32 = 50;

pub(super) struct Transmitter {
    pub format: SerialFormat,
    /// Not yet handed to the port.
    pub pending: Vec<u8>,
    /// When what the port already has will have left, at its nominal speed and at its slowest.
    drained_at: Instant,
    surely_drained_at: Instant,
    written_time: Duration,
}

impl Transmitter {
    pub fn new(format: SerialFormat) -> Self {
        Self {
            format,
            pending: Vec::new(),
            drained_at: Instant::ORIGIN,
            surely_drained_at: Instant::ORIGIN,
            written_time: Duration::ZERO,
        }
    }

    fn pending_time(&self) -> Duration {
        self.format.characters(self.pending.len())
    }

    /// When the last stop bit leaves, or left.
    pub fn idle_at(&self, now: Instant) -> Instant {
        after(self.drained_at, self.pending_time(), now)
    }

    /// The same for a slow UART. Starting sooner would shorten a gap, or build up a backlog in the
    /// driver where nothing expires.
    pub fn free_at(&self, now: Instant) -> Instant {
        let pending_time = self.pending_time();
        after(self.surely_drained_at, pending_time + pending_time / UART_ERROR_DIVISOR, now)
    }

    /// The time that all output so far takes to send.
    pub fn total_time(&self) -> Duration {
        self.written_time.saturating_add(self.pending_time())
    }

    pub fn note_written(&mut self, now: Instant) {
        (self.drained_at, self.surely_drained_at) = (self.idle_at(now), self.free_at(now));
        self.written_time = self.total_time();
        self.pending.clear();
    }
}

fn after(drained_at: Instant, pending_time: Duration, now: Instant) -> Instant {
    if pending_time.is_zero() { drained_at } else { drained_at.max(now) + pending_time }
}
