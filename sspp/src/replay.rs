//! Replay protection for one direction of a session.

/// With this many timestamps used and unverified, further messages are held back instead.
const MAX_USED_TIMESTAMPS: usize = 32;

#[derive(Debug, Clone, Default)]
pub(crate) struct ReplayGuard {
    /// The timestamp of the latest payload delivered.
    floor_ms: u32,
    /// Timestamps above the floor under which something was released unverified.
    used_ms: Vec<u32>,
}

impl ReplayGuard {
    pub fn floor_ms(&self) -> u32 {
        self.floor_ms
    }

    pub fn is_new(&self, timestamp_ms: u32) -> bool {
        timestamp_ms > self.floor_ms && !self.used_ms.contains(&timestamp_ms)
    }

    /// Uses up this one timestamp. A forged header can do no more, so it cannot lock the peer out.
    pub fn mark_used(&mut self, timestamp_ms: u32) -> bool {
        let is_free = self.is_new(timestamp_ms) && self.used_ms.len() < MAX_USED_TIMESTAMPS;
        if is_free {
            self.used_ms.push(timestamp_ms);
        }
        is_free
    }

    /// Uses up this timestamp and all before it.
    pub fn advance(&mut self, timestamp_ms: u32) {
        self.floor_ms = self.floor_ms.max(timestamp_ms);
        self.used_ms.retain(|&used_ms| used_ms > timestamp_ms);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marking_takes_one_timestamp_and_advancing_takes_all_before() {
        let mut guard = ReplayGuard::default();
        assert!(guard.mark_used(50));
        assert_eq!([49, 50, 51].map(|ms| guard.is_new(ms)), [true, false, true]);
        guard.advance(49);
        assert_eq!([48, 49, 50, 51].map(|ms| guard.is_new(ms)), [false, false, false, true]);
    }

    #[test]
    fn a_full_list_forgets_nothing_and_blocks_no_verified_message() {
        let mut guard = ReplayGuard::default();
        assert_eq!((1..=100).filter(|&ms| guard.mark_used(ms)).count(), MAX_USED_TIMESTAMPS);
        assert!(!guard.is_new(1) && guard.is_new(100));
        guard.advance(100);
        assert!(guard.mark_used(101));
    }
}
