//! Which Modbus frames are held back because an early release has just cost a poll, and would again.

use std::collections::VecDeque;

use crate::scada::modbus::Poll;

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

struct Doubt {
    poll: Poll,
    penalty: Penalty,
    good_frames: u16,
}

#[derive(Default)]
pub(super) struct Caution {
    /// The latest first.
    doubts: VecDeque<Doubt>,
}

impl Caution {
    pub fn doubts(&self, poll: Poll) -> bool {
        self.doubts.iter().any(|doubt| doubt.poll == poll && doubt.good_frames < doubt.penalty.held)
    }

    /// An early release has failed.
    pub fn note_trouble(&mut self, poll: Poll, least: Penalty) {
        let earlier = self.forget(poll).map_or(0, |penalty| penalty.held);
        let held = (earlier * RELAPSE_FACTOR).clamp(least.held, MAX_HELD);
        self.remember(poll, Penalty { held, ..least });
    }

    /// A frame that was held back would have failed.
    pub fn note_still_bad(&mut self, poll: Poll) {
        let penalty = self.forget(poll).unwrap_or(CONTENT);
        self.remember(poll, penalty);
    }

    fn forget(&mut self, poll: Poll) -> Option<Penalty> {
        let index = self.doubts.iter().position(|doubt| doubt.poll == poll)?;
        self.doubts.remove(index).map(|doubt| doubt.penalty)
    }

    fn remember(&mut self, poll: Poll, penalty: Penalty) {
        self.doubts.truncate(MAX_POLLS - 1);
        self.doubts.push_front(Doubt { poll, penalty, good_frames: 0 });
    }

    pub fn note_good(&mut self, poll: Poll) {
        self.doubts.retain_mut(|doubt| {
            doubt.good_frames += u16::from(doubt.poll == poll);
            doubt.good_frames < doubt.penalty.held + doubt.penalty.probation
        });
    }
}
