//! Replay protection for one direction of a session.

/// With this many stamps spent and unverified, further messages are held back instead.
const MAX_SPENT_STAMPS: usize = 32;

#[derive(Debug, Clone, Default)]
pub(crate) struct ReplayGuard {
    /// The stamp of the latest payload delivered.
    floor_ms: u32,
    /// Stamps above the floor under which something was released unverified.
    spent_ms: Vec<u32>,
}

impl ReplayGuard {
    pub fn floor_ms(&self) -> u32 {
        self.floor_ms
    }

    pub fn is_new(&self, stamp_ms: u32) -> bool {
        stamp_ms > self.floor_ms && !self.spent_ms.contains(&stamp_ms)
    }

    /// Uses up this one stamp. A forged header can do no more, so it cannot lock the peer out.
    pub fn spend(&mut self, stamp_ms: u32) -> bool {
        let spendable = self.is_new(stamp_ms) && self.spent_ms.len() < MAX_SPENT_STAMPS;
        if spendable {
            self.spent_ms.push(stamp_ms);
        }
        spendable
    }

    /// Uses up this stamp and all before it.
    pub fn advance(&mut self, stamp_ms: u32) {
        self.floor_ms = self.floor_ms.max(stamp_ms);
        self.spent_ms.retain(|&spent_ms| spent_ms > stamp_ms);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spending_takes_one_stamp_and_advancing_takes_all_before() {
        let mut guard = ReplayGuard::default();
        assert!(guard.spend(50));
        assert_eq!([49, 50, 51].map(|ms| guard.is_new(ms)), [true, false, true]);
        guard.advance(49);
        assert_eq!([48, 49, 50, 51].map(|ms| guard.is_new(ms)), [false, false, false, true]);
    }

    #[test]
    fn a_full_list_forgets_nothing_and_blocks_no_verified_message() {
        let mut guard = ReplayGuard::default();
        assert_eq!((1..=100).filter(|&ms| guard.spend(ms)).count(), MAX_SPENT_STAMPS);
        assert!(!guard.is_new(1) && guard.is_new(100));
        guard.advance(100);
        assert!(guard.spend(101));
    }
}
