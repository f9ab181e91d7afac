//! A limit on how often something happens.

use std::time::Duration;

use crate::time::Instant;

/// A token bucket: a burst at once, then one for each interval.
#[derive(Debug, Clone)]
pub struct RateLimit {
    interval: Duration,
    burst: u32,
    full_at: Instant,
}

impl RateLimit {
    /// A full bucket.
    pub fn new(burst: u32, interval: Duration) -> Self {
        Self { interval, burst, full_at: Instant::ORIGIN }
    }

    /// Takes a token if there is one.
    pub fn allow(&mut self, now: Instant) -> bool {
        let full_at = self.full_at.max(now) + self.interval;
        let allowed = full_at.since(now) <= self.interval.saturating_mul(self.burst);
        if allowed {
            self.full_at = full_at;
        }
        allowed
    }

    /// When there will be a token, if none is taken before.
    pub fn ready_at(&self) -> Instant {
        self.full_at + self.interval - self.interval.saturating_mul(self.burst)
    }

    pub(crate) fn refill(&mut self) {
        self.full_at = Instant::ORIGIN;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allows_a_burst_then_one_each_interval() {
        let mut limit = RateLimit::new(3, Duration::from_secs(10));
        let allowed: Vec<u64> =
            (0..35).filter(|&s| limit.allow(Instant::ORIGIN + Duration::from_secs(s))).collect();
        assert_eq!(allowed, [0, 1, 2, 10, 20, 30]);
    }
}
