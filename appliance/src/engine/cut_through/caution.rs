//! Which Modbus frames are held back because an early release has just cost a poll, and would again.

use std::collections::VecDeque;

use sspp::Instant;

use crate::engine::early::HOLDBACK_AFTER_STARVING;
use crate::scada::modbus::Poll;

/// A poll is trusted again after this many good frames in a row. Each relapse multiplies that.
const FIRST_PENALTY: u16 = 8;
const RELAPSE_FACTOR: u16 = 4;
const MAX_PENALTY: u16 = 2048;
/// Trouble within this many frames after that is a relapse.
const PROBATION: u16 = 32;
const MAX_POLLS: usize = 256;

struct Doubt {
    poll: Poll,
    penalty: u16,
    good_frames: u16,
}

#[derive(Default)]
pub(super) struct Caution {
    /// The latest first.
    doubts: VecDeque<Doubt>,
    last_gap_at: Option<Instant>,
    held_until: Option<Instant>,
}

impl Caution {
    pub fn holds(&self, poll: Poll, now: Instant) -> bool {
        self.held_until.is_some_and(|until| now < until) || self.doubts(poll)
    }

    pub fn doubts(&self, poll: Poll) -> bool {
        self.doubts.iter().any(|doubt| doubt.poll == poll && doubt.good_frames < doubt.penalty)
    }

    /// For trouble that can be seen in a frame that is held back, so that its end is seen too.
    pub fn note_bad_content(&mut self, poll: Poll) {
        self.doubt(poll, 1);
    }

    /// For trouble that shows only in an early release, such as a device that pauses.
    pub fn note_bad_release(&mut self, poll: Poll) {
        self.doubt(poll, RELAPSE_FACTOR);
    }

    fn doubt(&mut self, poll: Poll, factor: u16) {
        let index = self.doubts.iter().position(|doubt| doubt.poll == poll);
        let earlier = index.and_then(|index| self.doubts.remove(index));
        let penalty =
            earlier.map_or(FIRST_PENALTY, |doubt| MAX_PENALTY.min(doubt.penalty * factor));
        self.doubts.truncate(MAX_POLLS - 1);
        self.doubts.push_front(Doubt { poll, penalty, good_frames: 0 });
    }

    pub fn note_good(&mut self, poll: Poll) {
        self.doubts.retain_mut(|doubt| {
            doubt.good_frames += u16::from(doubt.poll == poll);
            doubt.good_frames < doubt.penalty + PROBATION
        });
    }

    /// For a gap in a genuine frame. Returns whether the whole line is now distrusted: one brief gap
    /// may only be a stall of this board.
    pub fn note_gap(&mut self, was_brief: bool, now: Instant) -> bool {
        let earlier = self.last_gap_at.replace(now);
        let distrusts = !was_brief || earlier.is_some_and(|at| now < at + HOLDBACK_AFTER_STARVING);
        self.held_until = distrusts.then(|| now + HOLDBACK_AFTER_STARVING).or(self.held_until);
        distrusts
    }
}
