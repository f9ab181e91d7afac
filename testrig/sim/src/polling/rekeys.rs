//! Counts rekeys, and says how much of the wait for the next one need not be polled.

use std::time::Duration;

use sspp::Instant;

/// The master unit starts a rekey at 80 % of a session's lifetime, by the protocol.
const REKEY_PERCENT: u32 = 80;
/// Polling resumes this many polls of each site early. A session's age counts from the start of
/// its handshake, which may have been spread over some thirty.
const LEAD_POLLS: usize = 48;
/// A handshake's last message may still be under way when its session opens.
const TRAILING_POLLS: usize = 8;

pub(super) struct Rekeys {
    lifetime: Duration,
    /// By site.
    opened_at: Vec<Instant>,
    pub polls_since_last: usize,
    /// Those that ended while the master was polling.
    pub count: usize,
}

impl Rekeys {
    pub fn new(lifetime: Duration, sites: usize) -> Self {
        Self { lifetime, opened_at: vec![Instant::ORIGIN; sites], polls_since_last: 0, count: 0 }
    }

    pub fn on_session_opened(&mut self, site: usize, now: Instant, is_polling: bool) {
        (self.opened_at[site], self.polls_since_last) = (now, 0);
        self.count += usize::from(is_polling);
    }

    /// The wait also ends once a working line would have had twice as many.
    pub fn has_waited_for(&self, wanted: usize, now: Instant) -> bool {
        let is_over = self.count >= wanted && self.polls_since_last >= TRAILING_POLLS;
        is_over || now >= Instant::ORIGIN + self.lifetime * (2 * wanted as u32)
    }

    /// How long the line may be left idle, if a poll comes every `poll_interval`. The time is
    /// random within a cycle, so that rekeys meet polls at every stage.
    pub fn spare_time(
        &self,
        (poll_interval, cycle_len): (Duration, usize),
        now: Instant,
        rng: &mut fastrand::Rng,
    ) -> Option<Duration> {
        let lead = poll_interval * (LEAD_POLLS * self.opened_at.len() + cycle_len) as u32;
        let due_at = *self.opened_at.iter().min()? + self.lifetime * REKEY_PERCENT / 100;
        let spare = due_at.since(now).checked_sub(lead)?;
        (self.polls_since_last >= TRAILING_POLLS)
            .then(|| spare + poll_interval.mul_f64(cycle_len as f64 * rng.f64()))
    }
}
