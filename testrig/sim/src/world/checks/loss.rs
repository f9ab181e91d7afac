//! Promise 3, for a stream: no device can tell that part of it is missing, so a unit must say so.

use std::collections::VecDeque;

use sspp::Instant;

use crate::world::breach::{Checker, Verdict};

/// Of one direction.
#[derive(Default)]
pub struct Losses {
    /// When a unit reported each drop that no missing message has been matched with.
    reported_at: VecDeque<Instant>,
    /// When the last message to come out went in.
    last_sent_at: Option<Instant>,
    /// Of either unit. It begins the count afresh.
    restarted_at: Option<Instant>,
    /// Messages that later ones have passed, and that are not yet settled.
    pub missing: usize,
    pub matched: u64,
}

impl Losses {
    pub fn note_drop(&mut self, now: Instant) {
        self.reported_at.push_back(now);
    }

    pub fn note_restart(&mut self, now: Instant) {
        self.restarted_at = Some(now);
    }

    /// The message that went in at this time has come out.
    pub fn settle(&mut self, sent_at: Instant) -> Verdict {
        let (missing, reported) = (std::mem::take(&mut self.missing), self.reported_at.len());
        if self.last_sent_at.replace(sent_at) > self.restarted_at {
            Checker::Loss.require(
                missing <= reported,
                format_args!("{missing} messages are missing, and {reported} were reported"),
            )?;
            self.reported_at.drain(..missing);
            self.matched += missing as u64;
        }
        // These cannot be for a later message.
        self.reported_at.retain(|&at| at >= sent_at);
        Ok(())
    }
}
