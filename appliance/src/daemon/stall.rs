//! Notices that the daemon has not been running. A command that reached the plaintext port
//! meanwhile would otherwise get a timestamp as if it were new.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::SIGCONT;
use sspp::Instant;

use super::system;

/// No write of a frame takes so many times the limit.
const HUNG_FACTOR: u32 = 10;

/// A reading of both clocks. Only the engine's counts through a suspend.
#[derive(Clone, Copy)]
struct Reading {
    with_suspend: Instant,
    without_suspend: Duration,
}

impl Reading {
    fn take() -> Self {
        Self { with_suspend: system::now(), without_suspend: system::time_awake() }
    }
}

pub(super) struct StallWatch {
    limit: Duration,
    continued: Arc<AtomicBool>,
    last_turn: Reading,
}

impl StallWatch {
    pub fn new(limit: Duration) -> io::Result<Self> {
        let continued = Arc::default();
        signal_hook::flag::register(SIGCONT, Arc::clone(&continued))?;
        Ok(Self { limit, continued, last_turn: Reading::take() })
    }

    pub fn set_limit(&mut self, limit: Duration) {
        self.limit = limit;
    }

    /// Whether the turn that began then has taken longer than the limit.
    pub fn has_overrun(&self, began_at: Instant) -> bool {
        system::now().since(began_at) > self.limit
    }

    pub fn has_hung(&self, began_at: Instant) -> bool {
        system::now().since(began_at) > self.limit * HUNG_FACTOR
    }

    /// Call on waking. Returns whether unread input may be older than the limit.
    pub fn was_stalled(&mut self, meant_to_wake_at: Option<Instant>) -> bool {
        let now = Reading::take();
        let then = std::mem::replace(&mut self.last_turn, now);
        let away = now.with_suspend.since(then.with_suspend);
        let stopped = self.continued.swap(false, Ordering::Relaxed) && away > self.limit;
        let suspended =
            away.saturating_sub(now.without_suspend.saturating_sub(then.without_suspend));
        let overslept = meant_to_wake_at.map(|at| now.with_suspend.since(at)).unwrap_or_default();
        stopped || suspended.max(overslept) > self.limit
    }
}
