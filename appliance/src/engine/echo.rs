//! Takes a port's own output back out of its input: exactly one copy, since a Modbus reply can
//! equal its request.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;

use super::event::{Event, Events};
use super::side::Side;
use crate::scada::GLITCHES;

/// More than a driver holds.
const MAX_EXPECTED: usize = 16 * 1024;

pub(super) struct Echo {
    side: Side,
    /// How long after its last stop bit an echo can still come.
    lateness: Duration,
    expected: VecDeque<u8>,
    has_begun: bool,
    due_by: Instant,
}

impl Echo {
    pub fn new(side: Side, lateness: Duration) -> Self {
        Self {
            side,
            lateness,
            expected: VecDeque::new(),
            has_begun: false,
            due_by: Instant::ORIGIN,
        }
    }

    pub fn expect(&mut self, octets: &[u8], left_at: Instant) {
        self.has_begun &= !self.expected.is_empty();
        self.expected.extend(octets.iter().take(MAX_EXPECTED - self.expected.len()));
        self.due_by = left_at + self.lateness;
    }

    /// Returns what is not echo. An echo that differs was a collision, and is removed all the same.
    pub fn remove_from<'a>(&mut self, mut input: &'a [u8], events: &mut Events) -> &'a [u8] {
        let mut differs = false;
        while let Some((&expected, (&octet, rest))) = self.expected.front().zip(input.split_first())
        {
            input = rest;
            if octet == expected || self.has_begun || !GLITCHES.contains(&octet) {
                self.expected.pop_front();
                self.has_begun = true;
                differs |= octet != expected;
            }
        }
        if differs {
            events.push(Event::EchoDiffers(self.side));
        }
        input
    }

    /// Call only with the port's input drained.
    pub fn handle_timeout(&mut self, now: Instant, events: &mut Events) {
        if self.next_deadline().is_some_and(|at| at <= now) {
            self.clear();
            events.push(Event::EchoMissing(self.side));
        }
    }

    pub fn clear(&mut self) {
        self.expected.clear();
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        (!self.expected.is_empty()).then_some(self.due_by)
    }
}
