//! A field unit whose line is changing speed. No message can tell every site at once, and a power
//! cut could lose the one that says to keep it. So the config has both speeds, and the unit tries
//! the other whenever it hears nothing. The master unit's config alone decides.

use std::ops::Range;
use std::time::Duration;

use sspp::Instant;

use crate::engine::activity::Activity;
use crate::engine::settings::{SecondSpeed, Settings};

/// Longer than a client waits between two tries. It varies, so that it cannot keep step with polls.
const QUIET_MS: Range<u64> = 4000..8000;
/// Between tries at writing the config.
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

pub struct SpeedSearch {
    /// The first is in use.
    bauds: [u32; 2],
    limit: Duration,
    handshake_time: Duration,
    /// When it last heard a message or changed speed, and how long it waits from then.
    quiet: Option<(Instant, Duration)>,
    /// By then the master unit's own trial is over, so its speed is for good.
    settles_at: Option<Instant>,
}

impl SpeedSearch {
    pub fn new(settings: &Settings) -> Option<Self> {
        let SecondSpeed { baud, limit } = settings.second_speed?;
        let slower = settings.clone().at_line_speed(baud.min(settings.ciphertext.baud));
        Some(Self {
            bauds: [settings.ciphertext.baud, baud],
            limit,
            handshake_time: slower.session.handshake_time(),
            quiet: None,
            settles_at: None,
        })
    }

    pub fn is_for(&self, settings: &Settings) -> bool {
        self.has(settings.ciphertext.baud)
            && settings.second_speed.is_some_and(|it| self.has(it.baud))
    }

    pub fn baud(&self) -> u32 {
        self.bauds[0]
    }

    pub fn has(&self, baud: u32) -> bool {
        self.bauds.contains(&baud)
    }

    pub fn turn_to(&mut self, baud: u32) {
        let is_second = self.baud() != baud && self.has(baud);
        self.bauds.rotate_left(is_second.into());
    }

    pub fn last_until(&mut self, until: Instant) {
        self.settles_at = self.settles_at.max(Some(until));
    }

    /// Returns the speed to keep, once that is known.
    pub fn handle(&mut self, activity: Activity, now: Instant) -> Option<u32> {
        match activity {
            Activity::Message(_) | Activity::Fragment { .. } => {
                self.quiet.iter_mut().for_each(|(since, _)| *since = now)
            }
            Activity::Verified(_) | Activity::Authenticated(_) if self.settles_at? <= now => {
                self.settles_at = Some(now + RETRY_INTERVAL);
                return Some(self.baud());
            }
            _ => {}
        }
        None
    }

    /// Returns whether it has turned to the other speed.
    pub fn advance(&mut self, rng: &mut fastrand::Rng, now: Instant) -> bool {
        if self.quiet.is_none() {
            self.last_until(now + self.limit);
        }
        let turns = self.next_deadline().map(|at| at <= now);
        if turns != Some(false) {
            self.quiet =
                Some((now, Duration::from_millis(rng.u64(QUIET_MS)) + self.handshake_time));
            self.bauds.rotate_left(usize::from(turns.is_some()));
        }
        turns == Some(true)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.quiet.map(|(since, wait)| since + wait)
    }
}
