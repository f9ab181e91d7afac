//! Holds back the frames of a poll that early release has just lost, and would lose again.

use std::collections::VecDeque;

use crate::scada::RequestHead;

/// How long a poll is held back, in good frames in a row.
#[derive(Clone, Copy)]
pub(super) struct Penalty {
    held: u16,
    /// Trouble within this many more is a relapse.
    probation: u16,
}

/// For trouble that can also be seen in a frame that is held back, so that its end is seen too.
pub(super) const CONTENT: Penalty = Penalty { held: 1, probation: 8 };
/// For trouble that shows only in an early release, such as a device that pauses.
pub(super) const RELEASE: Penalty = Penalty { held: 8, probation: 32 };
const RELAPSE_FACTOR: u16 = 4;
const MAX_HELD: u16 = 2048;
const MAX_POLLS: usize = 256;

struct Entry {
    poll: RequestHead,
    penalty: Penalty,
    good_frames: u16,
}

#[derive(Default)]
pub(super) struct Backoff {
    /// The latest first.
    entries: VecDeque<Entry>,
}

impl Backoff {
    pub fn holds(&self, poll: RequestHead) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.poll == poll && entry.good_frames < entry.penalty.held)
    }

    /// An early release has failed.
    pub fn on_failure(&mut self, poll: RequestHead, least: Penalty) {
        let earlier = self.forget(poll).map_or(0, |penalty| penalty.held);
        let held = (earlier * RELAPSE_FACTOR).clamp(least.held, MAX_HELD);
        self.remember(poll, Penalty { held, ..least });
    }

    /// A frame that was held back would have failed.
    pub fn on_bad_frame(&mut self, poll: RequestHead) {
        let penalty = self.forget(poll).unwrap_or(CONTENT);
        self.remember(poll, penalty);
    }

    fn forget(&mut self, poll: RequestHead) -> Option<Penalty> {
        let index = self.entries.iter().position(|entry| entry.poll == poll)?;
        self.entries.remove(index).map(|entry| entry.penalty)
    }

    fn remember(&mut self, poll: RequestHead, penalty: Penalty) {
        self.entries.truncate(MAX_POLLS - 1);
        self.entries.push_front(Entry { poll, penalty, good_frames: 0 });
    }

    pub fn on_good_frame(&mut self, poll: RequestHead) {
        self.entries.retain_mut(|entry| {
            entry.good_frames += u16::from(entry.poll == poll);
            entry.good_frames < entry.penalty.held + entry.penalty.probation
        });
    }
}
