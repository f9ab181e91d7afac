//! One direction of a serial cable. The virtual clock and the real one both use it.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;

/// The earlier of two times that may never come.
pub fn earlier(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        _ => one.or(other),
    }
}

/// Octets go in at any rate and come out one character time apart, each at its stop bit.
pub struct Wire {
    pub character_time: Duration,
    busy_until: Instant,
    in_flight: VecDeque<(Instant, u8)>,
    /// Added to the journey of each octet sent from now on.
    pub latency: Duration,
    /// A radio that keys on data holds each burst this long while its carrier comes up.
    pub key_up: Duration,
    /// Nothing is delivered before this; what is due by then comes in one batch.
    pub stalled_until: Instant,
}

impl Wire {
    pub fn new(character_time: Duration) -> Self {
        Self {
            character_time,
            busy_until: Instant::ORIGIN,
            in_flight: VecDeque::new(),
            latency: Duration::ZERO,
            key_up: Duration::ZERO,
            stalled_until: Instant::ORIGIN,
        }
    }

    pub fn send(&mut self, octets: &[u8], now: Instant) {
        for &octet in octets {
            let is_keyed = now < self.busy_until;
            let start = if is_keyed { self.busy_until } else { now + self.key_up };
            self.busy_until = start + self.character_time;
            self.in_flight.push_back((self.busy_until + self.latency, octet));
        }
    }

    /// Sends between the octets of `other`, which shares the line: after what it is carrying, and
    /// ahead of what it is given next.
    pub fn send_in_turn_with(&mut self, other: &mut Self, octets: &[u8], now: Instant) {
        self.send(octets, now.max(other.busy_until));
        other.busy_until = other.busy_until.max(self.busy_until);
    }

    pub fn octets_in_flight(&self) -> usize {
        self.in_flight.len()
    }

    pub fn next_arrival(&self) -> Option<Instant> {
        self.in_flight.front().map(|&(at, _)| at.max(self.stalled_until))
    }

    /// With the time at which it would have arrived but for a stall.
    pub fn take_arrived(&mut self, now: Instant) -> Option<(Instant, u8)> {
        self.next_arrival().filter(|&at| at <= now)?;
        self.in_flight.pop_front()
    }

    /// All that is on its way, each octet with the time at which it would have arrived.
    pub fn drain(&mut self) -> impl Iterator<Item = (Instant, u8)> {
        self.in_flight.drain(..)
    }

    /// The sender has lost power: what it had not yet sent is gone.
    pub fn cut_off(&mut self, now: Instant) {
        self.in_flight.retain(|&(at, _)| at <= now + self.latency);
        self.busy_until = self.busy_until.min(now);
    }
}
