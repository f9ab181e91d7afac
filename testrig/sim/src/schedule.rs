//! What is to happen, in the order of its times. Of two at one time, the first that was added.

use std::collections::VecDeque;

use sspp::Instant;

pub struct Schedule<T>(VecDeque<(Instant, T)>);

impl<T> Schedule<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn add(&mut self, at: Instant, item: T) {
        self.0.insert(self.0.partition_point(|&(other, _)| other <= at), (at, item));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.0.front().map(|&(at, _)| at)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<T> {
        self.next_due().filter(|&at| at <= now)?;
        self.0.pop_front().map(|(_, item)| item)
    }

    pub fn retain(&mut self, is_kept: impl Fn(&T) -> bool) {
        self.0.retain(|(_, item)| is_kept(item));
    }
}
