//! Messages or requests in a row that have had no answer.

use std::time::Duration;

use sspp::Instant;

#[derive(Clone, Copy, Default)]
pub struct Tries {
    pub first_at: Option<Instant>,
    pub second_at: Option<Instant>,
}

impl Tries {
    pub fn add(&mut self, now: Instant) {
        self.second_at = self.second_at.or(self.first_at.and(Some(now)));
        self.first_at.get_or_insert(now);
    }

    /// When they began, once two have had time for an answer.
    pub fn failing_since(self, patience: Duration, now: Instant) -> Option<Instant> {
        self.second_at.filter(|&at| at + patience <= now).and(self.first_at)
    }
}
