//! Whole frames that wait for a port, each for a limited time.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;

use super::event::{Event, Events, Side};
use super::routes::Route;
use crate::scada::{Frame, Protocol, dnp3};

const MAX_FRAMES: usize = 128;

/// Where a frame is going or came from.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub route: Route,
    /// Of the Modbus request that it is or answers.
    pub number: Option<u8>,
    /// An OPN has gone out for its sake.
    pub was_called_for: bool,
}

struct Waiting {
    frame: Frame,
    label: Label,
    since: Instant,
    deadline: Instant,
    /// Time spent behind a rekey.
    rekey_wait: Duration,
}

/// A DNP3 fragment of which some frames have gone out.
struct Fragment {
    addresses: [u8; 4],
    started_at: Instant,
    sent_until: Instant,
}

pub(super) struct FrameQueue {
    side: Side,
    protocol: Protocol,
    frames: VecDeque<Waiting>,
    fragment: Option<Fragment>,
}

impl FrameQueue {
    pub fn new(side: Side, protocol: Protocol) -> Self {
        Self { side, protocol, frames: VecDeque::new(), fragment: None }
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn push(
        &mut self,
        frame: Frame,
        label: Label,
        now: Instant,
        deadline: Instant,
        events: &mut Events,
    ) {
        if self.frames.len() >= MAX_FRAMES {
            self.frames.pop_front();
            events.push(Event::QueueFull(self.side));
        }
        self.frames.push_back(Waiting {
            frame,
            label,
            since: now,
            deadline,
            rekey_wait: Duration::ZERO,
        });
    }

    pub fn front(&self) -> Option<(&Frame, Label)> {
        self.frames.front().map(|waiting| (&waiting.frame, waiting.label))
    }

    pub fn pop(&mut self) -> Option<(Frame, Label)> {
        self.frames.pop_front().map(|waiting| (waiting.frame, waiting.label))
    }

    pub fn clear(&mut self) {
        self.frames.clear();
    }

    /// Returns whether any frame was dropped.
    pub fn keep_only(&mut self, keep: impl Fn(&Label, &[u8]) -> bool) -> bool {
        let before = self.frames.len();
        self.frames.retain(|waiting| keep(&waiting.label, &waiting.frame.octets));
        self.frames.len() < before
    }

    pub fn note_called(&mut self, route: Route) {
        for Waiting { label, .. } in &mut self.frames {
            label.was_called_for |= label.route == route;
        }
    }

    pub fn has_other_than_called(&self) -> bool {
        self.frames.iter().any(|waiting| !waiting.label.was_called_for)
    }

    pub fn drop_expired(&mut self, now: Instant, events: &mut Events) {
        while self.front_deadline().is_some_and(|deadline| deadline <= now) {
            self.frames.pop_front();
            events.push(Event::Expired(self.side));
        }
    }

    /// Time spent behind earlier frames of the same fragment does not count, or a long response
    /// could never cross a slow line.
    pub fn front_deadline(&self) -> Option<Instant> {
        let front = self.frames.front()?;
        let fragment =
            self.segment(&front.frame.octets).and_then(|s| self.fragment_continued_by(s));
        let excused = fragment.map(|f| f.sent_until.since(f.started_at.max(front.since)));
        Some(front.deadline + front.rekey_wait + excused.unwrap_or_default())
    }

    /// The latest `count` frames lose `wait` to a rekey, which must not cost a frame even on the
    /// slowest line. Each is excused up to `limit` in all.
    pub fn excuse_rekey(&mut self, count: usize, wait: Duration, limit: Duration) {
        for frame in self.frames.iter_mut().rev().take(count) {
            frame.rekey_wait = (frame.rekey_wait + wait).min(limit);
        }
    }

    /// Call for every frame that leaves by this port, whether it was queued or not.
    pub fn note_sent(&mut self, frame: &[u8], started_at: Instant, sent_until: Instant) {
        let Some(segment) = self.segment(frame) else { return };
        let started_at = self.fragment_continued_by(segment).map_or(started_at, |f| f.started_at);
        let fragment = Fragment { addresses: segment.addresses, started_at, sent_until };
        self.fragment = (!segment.last).then_some(fragment);
    }

    fn segment(&self, frame: &[u8]) -> Option<dnp3::Segment> {
        dnp3::segment(frame).filter(|_| self.protocol == Protocol::Dnp3)
    }

    fn fragment_continued_by(&self, segment: dnp3::Segment) -> Option<&Fragment> {
        self.fragment.as_ref().filter(|f| !segment.first && f.addresses == segment.addresses)
    }
}
