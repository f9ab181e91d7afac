//! When the next OPN may go out.

use std::time::Duration;

use crate::settings::Settings;
use crate::time::Instant;

const ANSWER_ALLOWANCE: Duration = Duration::from_millis(500);
/// While payloads wait, a long pause would outlast the fault that caused it.
const MAX_DOUBLINGS_WITH_BACKLOG: u32 = 2;
const MAX_DOUBLINGS: u32 = 6;

pub(super) struct Backoff {
    first_wait: Duration,
    /// When the last OPN went out, and its wait before doubling.
    last: Option<(Instant, Duration)>,
    /// Of this series of OPNs.
    unanswered: u32,
    /// The last OPN has had no answer, in whichever series.
    pub is_failing: bool,
    yield_until: Option<Instant>,
}

impl Backoff {
    pub fn new(settings: &Settings) -> Self {
        let first_wait = settings
            .line_time(settings.opn_line_octets() + settings.ack_line_octets())
            + ANSWER_ALLOWANCE;
        Self { first_wait, last: None, unanswered: 0, is_failing: false, yield_until: None }
    }

    /// Long enough for a whole handshake.
    pub fn handshake_allowance(&self) -> Duration {
        self.first_wait * 2
    }

    pub fn unanswered(&self) -> u32 {
        self.unanswered
    }

    pub fn earliest_opn(&self, backlog: bool) -> Instant {
        let limit = if backlog { MAX_DOUBLINGS_WITH_BACKLOG } else { MAX_DOUBLINGS };
        let factor = 1 << self.unanswered.saturating_sub(1).min(limit);
        let retry_at = self.last.map(|(sent_at, wait)| sent_at + wait * factor);
        retry_at.max(self.yield_until).unwrap_or(Instant::ORIGIN)
    }

    /// `jitter` adds up to a quarter, so that two ends do not stay in step.
    pub fn on_opn(&mut self, now: Instant, jitter: u8) {
        self.last = Some((now, self.first_wait + self.first_wait * jitter.into() / 1024));
        (self.unanswered, self.is_failing) = (self.unanswered.saturating_add(1), true);
        self.yield_until = None;
    }

    /// Gives the peer's handshake time to finish. Only once between our own OPNs, so that replayed
    /// ones cannot put off a rekey for ever. A rekey names a session of ours, and is taken only once.
    pub fn yield_to_peer(&mut self, is_rekey: bool, now: Instant) {
        self.yield_until.take_if(|_| is_rekey);
        self.yield_until.get_or_insert(now + self.handshake_allowance());
    }

    pub fn start_afresh(&mut self) {
        self.unanswered = 0;
    }

    pub fn on_peer_alive(&mut self) {
        (self.unanswered, self.is_failing) = (0, false);
    }

    pub fn on_session_opened(&mut self) {
        self.on_peer_alive();
        self.yield_until = None;
    }
}
