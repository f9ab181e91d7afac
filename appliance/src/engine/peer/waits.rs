//! How much of a frame's wait for the line is the units' own doing.

use std::time::Duration;

use sspp::Instant;

use crate::engine::line_settings::DialUp;
use crate::engine::settings::{MIN_OWN_DELAY_LIMIT, Settings};
use crate::scada::transactions::Wait;

pub struct WaitMeter {
    /// Every frame waits this long, for a quiet line and for its keying.
    usual: Duration,
    pub keying_time: Duration,
    max_own_delay: Duration,
    max_session_wait: Duration,
    /// How long the last frame waited, and when its message ended.
    last_sent: (Duration, Instant),
    /// When the last management message began.
    pub management_at: Option<Instant>,
}

impl WaitMeter {
    pub fn new(settings: &Settings) -> Self {
        let keying_time = settings.line_keying_time();
        Self {
            usual: keying_time + settings.line_turnaround(),
            keying_time,
            max_own_delay: settings.max_own_delay(),
            // A timeout may allow for a rekey, and will not for a restart. But every call begins
            // with a handshake, so there a timeout has to allow for that.
            max_session_wait: match settings.dial_up {
                DialUp::Off => MIN_OWN_DELAY_LIMIT,
                _ => Duration::MAX,
            },
            last_sent: (Duration::ZERO, Instant::ORIGIN),
            management_at: None,
        }
    }

    /// Of a frame that was ready at `since`, and that its protocol held until `not_before`.
    pub fn measure(
        &self,
        since: Instant,
        not_before: Instant,
        starts_at: Instant,
        lacked_session: bool,
    ) -> Wait {
        let (total, (last_wait, last_until)) = (starts_at.since(since), self.last_sent);
        let behind_last = last_until.max(not_before).since(since);
        let unusual = total.min(last_wait + total.saturating_sub(behind_last));
        Wait {
            since,
            total,
            keying: self.keying_time,
            unusual: unusual.saturating_sub(self.usual),
            limit: if lacked_session { self.max_session_wait } else { self.max_own_delay },
            is_behind_management: self.management_at > Some(last_until),
        }
    }

    pub fn on_sent(&mut self, wait: Wait, until: Instant) {
        self.last_sent = (wait.total.saturating_sub(self.usual), until);
    }
}
