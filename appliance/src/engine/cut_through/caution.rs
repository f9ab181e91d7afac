//! Which Modbus frames are held back because an early release has just cost a poll, and would again.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;

use crate::engine::early::HOLDBACK_AFTER_STARVING;
use crate::scada::modbus::Poll;

/// A poll is trusted again after this many frames in a row that would have gone through.
const GOOD_FRAMES_TO_TRUST: u8 = 8;
const MAX_POLLS: usize = 256;
/// One brief gap may be a stall of this board, so it holds back no more than the master's retries.
const FRAMES_HELD_AFTER_ONE_GAP: u8 = 4;
const GAPS_COUNT_FOR: Duration = HOLDBACK_AFTER_STARVING;

#[derive(Default)]
pub(super) struct Caution {
    /// Each with the good frames that it has yet to show, the latest first.
    polls: VecDeque<(Poll, u8)>,
    last_gap_at: Option<Instant>,
    held_frames: u8,
    held_until: Option<Instant>,
}

impl Caution {
    pub fn holds(&self, poll: Poll, now: Instant) -> bool {
        self.held_frames > 0
            || self.held_until.is_some_and(|until| now < until)
            || self.doubts(poll)
    }

    pub fn doubts(&self, poll: Poll) -> bool {
        self.polls.iter().any(|&(doubted, _)| doubted == poll)
    }

    /// A genuine frame for this poll could not, or would not, have been released early.
    pub fn note_trouble(&mut self, poll: Poll) {
        self.polls.retain(|&(doubted, _)| doubted != poll);
        self.polls.truncate(MAX_POLLS - 1);
        self.polls.push_front((poll, GOOD_FRAMES_TO_TRUST));
    }

    pub fn note_good(&mut self, poll: Poll) {
        self.polls.retain_mut(|(doubted, owed)| {
            *owed -= u8::from(*doubted == poll);
            *owed > 0
        });
    }

    /// Call for each genuine frame, before any gap in it is noted.
    pub fn note_frame(&mut self) {
        self.held_frames = self.held_frames.saturating_sub(1);
    }

    /// Returns whether the line is now distrusted for long.
    pub fn note_gap(&mut self, was_brief: bool, now: Instant) -> bool {
        let is_first = self.last_gap_at.replace(now).is_none_or(|at| at + GAPS_COUNT_FOR < now);
        if was_brief && is_first {
            self.held_frames = FRAMES_HELD_AFTER_ONE_GAP;
            return false;
        }
        self.held_until = Some(now + HOLDBACK_AFTER_STARVING);
        true
    }
}
