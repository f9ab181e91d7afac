//! The session clock: our estimate of when the peer began counting, on our own clock.
//!
//! The estimate starts at the earliest moment that the handshake allows. So delaying a handshake
//! makes later messages look older, never younger.

use std::time::Duration;

use crate::time::Instant;
use crate::wire::AGE_UNIT_MS;

/// Two crystals, each 100 ppm out, drift apart by one part in this many.
const DRIFT_DIVISOR: u32 = 5000;

/// From the sealing of a control message to the start of its last fragment, in the wire's units.
#[derive(Clone, Copy)]
pub(crate) struct Age(pub u16);

impl Age {
    pub fn ms(self) -> u32 {
        u32::from(self.0) * AGE_UNIT_MS
    }
}

/// Milliseconds from `epoch` to `now`.
pub(crate) fn timestamp_ms(epoch: Instant, now: Instant) -> u32 {
    u32::try_from(now.since(epoch).as_millis()).unwrap_or(u32::MAX)
}

/// A message's timestamp, and the time that its octets so far take on the line.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Timing {
    pub timestamp_ms: u32,
    pub line_time: Duration,
}

impl Timing {
    fn timestamp(self) -> Duration {
        Duration::from_millis(self.timestamp_ms.into())
    }
}

#[derive(Debug, Clone)]
pub(crate) struct PeerClock {
    epoch: Instant,
    observed_at: Instant,
}

impl PeerClock {
    pub fn new(earliest_epoch: Instant) -> Self {
        Self { epoch: earliest_epoch, observed_at: earliest_epoch }
    }

    /// The most that the peer's clock can read, but for drift.
    pub fn reading_ms(&self, now: Instant) -> u32 {
        timestamp_ms(self.epoch, now)
    }

    fn possible_drift(&self, now: Instant) -> Duration {
        now.since(self.observed_at) / DRIFT_DIVISOR
    }

    /// The last moment at which the message is fresh.
    pub fn deadline(&self, timing: Timing, tolerance: Duration, now: Instant) -> Instant {
        self.epoch + timing.timestamp() + timing.line_time + tolerance + self.possible_drift(now)
    }

    /// How far the timestamp is beyond anything that the peer's clock can have reached.
    pub fn lead(&self, timing: Timing, now: Instant) -> Duration {
        (self.epoch + timing.timestamp()).since(now + self.possible_drift(now))
    }

    /// Follows the peer's crystal, from a whole message that was verified and fresh. The estimate
    /// moves later no faster than a crystal drifts, whatever the message's delay.
    /// The timestamp may be up to `lag` behind the peer's clock, and the estimate must not be late.
    pub fn observe(&mut self, timing: Timing, lag: Duration, now: Instant) {
        let drift = self.possible_drift(now);
        let implied = now - timing.line_time - timing.timestamp() - lag;
        let followed = implied.max(self.epoch - drift).min(self.epoch + drift);
        // Even on a line faster than configured, no message arrives before it was timestamped.
        self.epoch = followed.min(now - timing.timestamp());
        self.observed_at = self.observed_at.max(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOLERANCE: Duration = Duration::from_secs(3);

    fn at(milliseconds: u64) -> Instant {
        Instant::ORIGIN + Duration::from_millis(milliseconds)
    }

    fn timestamped(timestamp_ms: u64) -> Timing {
        Timing { timestamp_ms: timestamp_ms.try_into().unwrap(), line_time: Duration::ZERO }
    }

    #[test]
    fn a_day_of_drift_either_way_leaves_the_tolerance_as_it_was() {
        for peer_ms_per_10_s in [9_998, 10_002] {
            let mut clock = PeerClock::new(at(0));
            for step in 1..=8640 {
                let (timing, now) = (timestamped(step * peer_ms_per_10_s), at(step * 10_000));
                let room_ms = clock.deadline(timing, TOLERANCE, now).since(now).as_millis();
                assert!((2_995..=3_005).contains(&room_ms), "{room_ms} ms at step {step}");
                clock.observe(timing, Duration::ZERO, now);
            }
        }
    }

    #[test]
    fn delayed_messages_move_the_estimate_no_faster_than_drift() {
        let mut clock = PeerClock::new(at(0));
        for second in 1..=100 {
            clock.observe(timestamped(second * 1000), Duration::ZERO, at(second * 1000 + 2900));
        }
        assert!(clock.epoch <= at(21));
    }
}
