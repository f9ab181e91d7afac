//! Takes a port's own output back out of its input: exactly one copy, since a reply can
//! equal its request.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;

use crate::scada::GLITCHES;

/// More than a driver holds.
const MAX_EXPECTED: usize = 16 * 1024;

pub(super) struct Echo {
    /// How long after its last stop bit an echo can still come.
    lateness: Duration,
    /// Each with whether it begins a burst, and so may have a glitch ahead of it.
    expected: VecDeque<(u8, bool)>,
    due_by: Instant,
}

impl Echo {
    pub fn new(lateness: Duration) -> Self {
        Self { lateness, expected: VecDeque::new(), due_by: Instant::ORIGIN }
    }

    pub fn expect(&mut self, octets: &[u8], begins_burst: bool, left_at: Instant) {
        let kept = octets.iter().take(MAX_EXPECTED - self.expected.len()).enumerate();
        self.expected.extend(kept.map(|(index, &octet)| (octet, begins_burst && index == 0)));
        self.due_by = left_at + self.lateness;
    }

    /// Returns what is not echo, and whether the echo differed. That was a collision, and is removed
    /// all the same.
    pub fn remove_from<'a>(&mut self, mut input: &'a [u8]) -> (&'a [u8], bool) {
        let mut differs = false;
        while let Some((&(expected, is_first), (&octet, rest))) =
            self.expected.front().zip(input.split_first())
        {
            input = rest;
            if octet == expected || !is_first || !GLITCHES.contains(&octet) {
                self.expected.pop_front();
                differs |= octet != expected;
            }
        }
        (input, differs)
    }

    pub fn clear(&mut self) {
        self.expected.clear();
    }

    pub fn due_by(&self) -> Option<Instant> {
        (!self.expected.is_empty()).then_some(self.due_by)
    }
}
