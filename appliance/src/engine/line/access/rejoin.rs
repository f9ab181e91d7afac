//! A site with no session misses broadcasts, and the master unit cannot know that. So the site calls:
//! after a random wait, since a whole region may get its power back at once, and only on an idle line.

use std::ops::RangeInclusive;
use std::time::Duration;

use sspp::{Address, Envelope, Instant};

const FIRST_WAIT: Duration = Duration::from_secs(15);
const LAST_WAIT: Duration = Duration::from_secs(3600);
/// Sites that wait for the same idle time start up to two calls' length apart.
const SLOTS: RangeInclusive<u32> = 1..=48;

pub(super) struct Rejoin {
    rng: fastrand::Rng,
    call_at: Option<Instant>,
    wait: Duration,
    pub slots: u32,
    /// When SCADA traffic, or a call from the master unit, was last heard.
    pub busy_at: Option<Instant>,
    last_destination: Option<Address>,
    /// The site whose call was the last message.
    caller: Option<Address>,
}

impl Rejoin {
    pub fn new(mut rng: fastrand::Rng) -> Self {
        Self {
            slots: rng.u32(SLOTS),
            rng,
            call_at: None,
            wait: FIRST_WAIT,
            busy_at: None,
            last_destination: None,
            caller: None,
        }
    }

    pub fn on_message(
        &mut self,
        Envelope { source, destination, is_data, .. }: Envelope,
        is_from_master: bool,
        now: Instant,
    ) {
        // Its answer to another site's call does not show that it has work of its own.
        if is_data || (is_from_master && destination != self.caller) {
            self.busy_at = Some(now);
        }
        self.caller =
            Some(source).filter(|_| !is_from_master && self.last_destination != Some(source));
        self.last_destination = destination;
    }

    pub fn on_called(&mut self) {
        (self.call_at, self.wait) = (None, (self.wait * 2).min(LAST_WAIT));
        self.slots = self.rng.u32(SLOTS);
    }

    /// The earliest time for the next call, if one is needed.
    pub fn call_at(&mut self, has_session: bool, now: Instant) -> Option<Instant> {
        if has_session {
            (self.call_at, self.wait) = (None, FIRST_WAIT);
            return None;
        }
        Some(
            *self
                .call_at
                .get_or_insert_with(|| now + self.wait.mul_f32(0.2 + 0.8 * self.rng.f32())),
        )
    }
}
