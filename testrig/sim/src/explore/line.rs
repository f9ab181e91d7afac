//! A full-duplex line that carries whole messages, and records each one.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::Role;
use sspp_appliance::serial::SerialFormat;

use super::message::Message;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// It is on its way, or its sender lost power before it had left.
    Unheard,
    Lost,
    Heard,
}

pub(super) struct Recording {
    pub message: Message,
    pub from: Role,
    /// When its last octet leaves its sender.
    pub left_at: Instant,
    pub fate: Fate,
}

#[derive(Clone)]
struct Direction {
    in_flight: VecDeque<usize>,
    busy_until: Instant,
    stalled_until: Instant,
}

pub(super) struct Line {
    format: SerialFormat,
    /// A message's number is its place here.
    pub recordings: Vec<Recording>,
    /// By sender.
    directions: [Direction; 2],
}

impl Line {
    pub fn new(format: SerialFormat) -> Self {
        let (busy_until, stalled_until) = (Instant::ORIGIN, Instant::ORIGIN);
        let idle = Direction { in_flight: VecDeque::new(), busy_until, stalled_until };
        Self { format, recordings: Vec::new(), directions: [idle.clone(), idle] }
    }

    /// Returns the message's number.
    pub fn send(&mut self, from: Role, message: Message, now: Instant) -> usize {
        let (number, direction) = (self.recordings.len(), &mut self.directions[from as usize]);
        let left_at = direction.busy_until.max(now) + self.format.characters(message.octets.len());
        direction.busy_until = left_at;
        direction.in_flight.push_back(number);
        self.recordings.push(Recording { message, from, left_at, fate: Fate::Unheard });
        number
    }

    pub fn next_arrival(&self, from: Role) -> Option<Instant> {
        let direction = &self.directions[from as usize];
        let &next = direction.in_flight.front()?;
        Some(self.recordings[next].left_at.max(direction.stalled_until))
    }

    /// Takes the next message off the line. It is lost until someone hears it.
    pub fn take(&mut self, from: Role) -> usize {
        let number = self.directions[from as usize].in_flight.pop_front().expect("one is arriving");
        self.recordings[number].fate = Fate::Lost;
        number
    }

    pub fn stall(&mut self, from: Role, duration: Duration, now: Instant) {
        self.directions[from as usize].stalled_until = now + duration;
    }

    /// The sender has lost power: what had not left is gone.
    pub fn cut_off(&mut self, from: Role, now: Instant) {
        let direction = &mut self.directions[from as usize];
        direction.in_flight.retain(|&number| self.recordings[number].left_at <= now);
        direction.busy_until = now;
    }

    pub fn is_empty(&self) -> bool {
        self.directions.iter().all(|direction| direction.in_flight.is_empty())
    }

    pub fn numbers_with(&self, fate: Fate) -> impl Iterator<Item = usize> {
        (0..self.recordings.len()).filter(move |&number| self.recordings[number].fate == fate)
    }
}
