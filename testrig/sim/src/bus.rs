//! A line that several ends share, with what goes wrong on one. Both clocks use it.
//!
//! End 0 is the master's. With two ends and the default spec it is a plain cable.

use std::collections::VecDeque;
use std::time::Duration;

use sspp::Instant;
use sspp_appliance::engine::Inputs;

use crate::wire::{Wire, earlier};

#[derive(Clone, Default)]
pub struct BusSpec {
    /// All share one pair of wires or one radio channel. Otherwise the master has its own pair to
    /// the drops, who share the pair back and do not hear one another.
    pub two_wire: bool,
    /// The last end is a second master's. On four wires it shares the first one's pair to the drops.
    pub has_standby: bool,
    /// The two masters are out of each other's range.
    pub masters_are_apart: bool,
    /// A sender hears itself.
    pub echo: bool,
    /// Of a radio that keys on data, and keeps the data meanwhile.
    pub key_up: Duration,
    /// Of a modem that is keyed by RTS: what is sent for this long after RTS is lost.
    pub deaf_time: Duration,
    /// From RTS to CTS.
    pub cts_delay: Duration,
    /// Heard at the start and at the end of each burst.
    pub noise_before: Vec<u8>,
    pub noise_after: Vec<u8>,
    pub batching: Option<Batching>,
    /// The modems garble anything faster.
    pub min_character_time: Duration,
}

/// A USB adapter or a packet radio, which hands over up to `max_len` octets each `period`.
#[derive(Clone, Copy)]
pub struct Batching {
    pub period: Duration,
    pub max_len: usize,
}

/// Gives what becomes of each octet.
pub type Tap = Box<dyn FnMut(u8) -> Option<u8>>;

#[derive(Clone, Copy)]
enum Rts {
    /// The transmitter needs none.
    Unused,
    Low,
    High {
        since: Instant,
    },
}

pub struct BusEnd {
    /// What this end sends.
    pub wire: Wire,
    pub tap: Option<Tap>,
    /// Octets that a third party sends as if from this end, without colliding with it.
    intruder: Wire,
    rts: Rts,
    last_arrival: Option<Instant>,
    received: VecDeque<u8>,
    batch_at: Instant,
}

pub struct Bus {
    pub ends: Vec<BusEnd>,
    /// How many octets have been garbled by another end's transmitter.
    pub collisions: u64,
    spec: BusSpec,
    rng: fastrand::Rng,
}

impl Bus {
    pub fn new(spec: BusSpec, character_time: Duration, count: usize, rng: fastrand::Rng) -> Self {
        let new_end = || {
            let mut wire = Wire::new(character_time);
            wire.key_up = spec.key_up;
            let (intruder, received) = (Wire::new(character_time), VecDeque::new());
            let batch_at = Instant::ORIGIN;
            BusEnd {
                wire,
                tap: None,
                intruder,
                rts: Rts::Unused,
                last_arrival: None,
                received,
                batch_at,
            }
        };
        let ends = std::iter::repeat_with(new_end).take(count).collect();
        Self { ends, collisions: 0, spec, rng }
    }

    pub fn inject(&mut self, from: usize, octets: &[u8], now: Instant) {
        let BusEnd { wire, intruder, .. } = &mut self.ends[from];
        intruder.send_in_turn_with(wire, octets, now);
    }

    pub fn is_injecting(&self) -> bool {
        self.ends.iter().any(|end| end.intruder.octets_in_flight() > 0)
    }

    /// From the first call on, this end is heard only while it is keyed.
    pub fn set_rts(&mut self, from: usize, is_high: bool, now: Instant) {
        match (self.ends[from].rts, is_high) {
            (Rts::High { .. }, true) => {}
            (_, true) => self.ends[from].rts = Rts::High { since: now },
            (was, false) => {
                self.ends[from].rts = Rts::Low;
                if matches!(was, Rts::High { .. }) {
                    self.spread(from, &self.spec.noise_after.clone(), now);
                }
            }
        }
    }

    pub fn inputs(&self, at: usize, now: Instant) -> Inputs {
        let is_up = |end: usize, delay| matches!(self.ends[end].rts, Rts::High { since } if since + delay <= now);
        let mut others = (0..self.ends.len()).filter(|&from| from != at && self.reaches(from, at));
        let dcd = others.any(|from| is_up(from, self.spec.deaf_time));
        Inputs { cts: is_up(at, self.spec.cts_delay), dcd, ..Inputs::default() }
    }

    fn reaches(&self, from: usize, to: usize) -> bool {
        match (self.is_master(from), self.is_master(to)) {
            _ if from == to => self.spec.echo,
            (true, true) => self.spec.two_wire && !self.spec.masters_are_apart,
            (false, false) => self.spec.two_wire,
            _ => true,
        }
    }

    fn is_master(&self, end: usize) -> bool {
        end == 0 || (self.spec.has_standby && end + 1 == self.ends.len())
    }

    fn next_arrival(&self) -> Option<Instant> {
        let due = self
            .ends
            .iter()
            .map(|end| earlier(end.wire.next_arrival(), end.intruder.next_arrival()));
        due.fold(None, earlier)
    }

    pub fn next_activity(&self) -> Option<Instant> {
        let waiting = self.ends.iter().filter(|end| !end.received.is_empty());
        waiting.map(|end| Some(end.batch_at)).fold(self.next_arrival(), earlier)
    }

    /// Moves what has arrived. `carried` is told what each end sent, before anything befell it.
    pub fn advance(&mut self, now: Instant, mut carried: impl FnMut(usize, (Instant, u8))) {
        // The real clock can come late, and the order must not depend on that.
        while let Some(at) = self.next_arrival().filter(|&at| at <= now) {
            self.move_arrivals(at, &mut carried);
        }
    }

    fn move_arrivals(&mut self, now: Instant, carried: &mut impl FnMut(usize, (Instant, u8))) {
        for from in 0..self.ends.len() {
            while let Some((at, octet)) = self.ends[from].wire.take_arrived(now) {
                carried(from, (at, octet));
                self.pass_on(from, octet, now);
            }
            while let Some((_, octet)) = self.ends[from].intruder.take_arrived(now) {
                self.spread(from, &[octet], now);
            }
        }
    }

    fn pass_on(&mut self, from: usize, mut octet: u8, now: Instant) {
        let began_at = now - self.ends[from].wire.character_time;
        if self.is_contested(from, now) {
            self.collisions += 1;
            octet ^= self.rng.u8(1..);
        }
        let BusEnd { wire, tap, rts, last_arrival, .. } = &mut self.ends[from];
        let is_keyed = match *rts {
            Rts::Unused => true,
            Rts::High { since } => since + self.spec.deaf_time <= began_at,
            Rts::Low => false,
        };
        let heard =
            is_keyed.then_some(octet).and_then(|o| tap.as_mut().map_or(Some(o), |tap| tap(o)));
        let is_first = last_arrival.replace(now).is_none_or(|at| at < began_at);
        let is_last = matches!(rts, Rts::Unused) && wire.octets_in_flight() == 0;
        if is_first {
            self.spread(from, &self.spec.noise_before.clone(), now);
        }
        self.spread(from, heard.as_slice(), now);
        if is_last {
            self.spread(from, &self.spec.noise_after.clone(), now);
        }
    }

    /// Whether another transmitter was on the same wires during the character that has just ended.
    fn is_contested(&self, from: usize, now: Instant) -> bool {
        let shares = |other: usize| {
            other != from && (self.spec.two_wire || self.is_master(from) == self.is_master(other))
        };
        let is_on = |end: &BusEnd| match end.rts {
            Rts::High { since } => since < now,
            Rts::Low => false,
            Rts::Unused => {
                end.last_arrival.is_some_and(|at| at > now - end.wire.character_time)
                    || end.wire.next_arrival().is_some_and(|at| at < now + end.wire.character_time)
            }
        };
        self.ends.iter().enumerate().any(|(other, end)| shares(other) && is_on(end))
    }

    fn spread(&mut self, from: usize, octets: &[u8], now: Instant) {
        for to in 0..self.ends.len() * usize::from(!octets.is_empty()) {
            if self.reaches(from, to) {
                let sent_at = self.ends[from].wire.character_time;
                let BusEnd { received, batch_at, wire, .. } = &mut self.ends[to];
                let is_garbled =
                    sent_at != wire.character_time || sent_at < self.spec.min_character_time;
                if received.is_empty() {
                    *batch_at = self.spec.batching.map_or(now, |batching| now + batching.period);
                }
                received
                    .extend(octets.iter().map(|&it| if is_garbled { self.rng.u8(..) } else { it }));
            }
        }
    }

    pub fn take_received(&mut self, at: usize, now: Instant) -> Option<impl Iterator<Item = u8>> {
        let BusEnd { received, batch_at, .. } = &mut self.ends[at];
        let mut len = if *batch_at <= now { received.len() } else { 0 };
        if let Some(Batching { period, max_len }) = self.spec.batching.filter(|_| len > 0) {
            (len, *batch_at) = (len.min(max_len), now + period);
        }
        (len > 0).then(|| received.drain(..len))
    }
}
