//! Turns a transmitter on before a burst and off after it, and never leaves it on past its cap: a
//! stuck carrier silences every site on the channel.

use std::time::Duration;

use sspp::Instant;

use crate::engine::line_settings::{Inputs, Keying, Wiring};

/// Modem lines wake nobody, so while one is awaited it is read this often.
pub const INPUT_POLL_INTERVAL: Duration = Duration::from_millis(1);
/// After a fault or a burst that met the cap, others get this long to start.
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
enum State {
    Off { until: Instant },
    Rising { since: Instant },
    On { since: Instant },
}

/// Why the transmitter was turned off with something unsent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    NoCts,
    TooLong,
}

pub(super) struct Keyer {
    lead: Duration,
    tail: Duration,
    cts_timeout: Option<Duration>,
    cap: Duration,
    state: State,
    /// Since the last `update`, something has asked for the transmitter.
    is_wanted: bool,
    /// And it would not fit under the cap.
    is_full: bool,
    pub inputs: Inputs,
}

impl Keyer {
    pub fn new(wiring: &Wiring, cap: Duration) -> Self {
        let ours = |time| if wiring.keying == Keying::Rts { time } else { Duration::ZERO };
        Self {
            lead: ours(wiring.rts_lead),
            tail: wiring.rts_tail,
            cts_timeout: wiring.cts_timeout,
            cap,
            state: State::Off { until: Instant::ORIGIN },
            is_wanted: false,
            is_full: false,
            inputs: Inputs::default(),
        }
    }

    pub fn is_keyed(&self) -> bool {
        !matches!(self.state, State::Off { .. })
    }

    pub fn is_on(&self) -> bool {
        matches!(self.state, State::On { .. })
    }

    /// Whether a burst this long could ever be sent.
    pub fn fits(&self, burst: Duration) -> bool {
        self.lead.max(self.cts_timeout.unwrap_or_default()) + burst + self.tail < self.cap
    }

    /// Asks to send for this long, and returns whether that may start now. Ask again at each turn.
    pub fn claim(&mut self, burst: Duration, now: Instant) -> bool {
        self.is_wanted = true;
        match self.state {
            State::Off { until } if until <= now => self.state = State::Rising { since: now },
            State::On { since } => {
                self.is_full = now + burst + self.tail >= since + self.cap;
                return !self.is_full;
            }
            State::Off { .. } | State::Rising { .. } => {}
        }
        let is_clear = self.cts_timeout.is_none() || self.inputs.cts;
        match self.state {
            State::Rising { since } if is_clear && since + self.lead <= now => {
                self.state = State::On { since };
                true
            }
            _ => false,
        }
    }

    /// Call at the end of each turn. `sent_until` is `None` while a message is unfinished.
    pub fn update(&mut self, sent_until: Option<Instant>, now: Instant) -> Option<Fault> {
        let is_wanted = std::mem::take(&mut self.is_wanted);
        let is_done =
            sent_until.is_some_and(|at| at + self.tail <= now) && !self.inputs.is_draining;
        let cts_overdue = |since| self.cts_timeout.is_some_and(|t| since + t.max(self.lead) <= now);
        let fault = match self.state {
            State::Rising { .. } if !is_wanted => None,
            State::Rising { since } if cts_overdue(since) => Some(Fault::NoCts),
            State::On { .. } if is_done => None,
            State::On { since } if since + self.cap <= now => Some(Fault::TooLong),
            _ => return None,
        };
        let pauses = std::mem::take(&mut self.is_full) || fault.is_some();
        self.state = State::Off { until: if pauses { now + PAUSE } else { now } };
        fault
    }

    pub fn release(&mut self) {
        self.state = State::Off { until: Instant::ORIGIN };
    }

    pub fn next_deadline(&self, sent_until: Option<Instant>, now: Instant) -> Option<Instant> {
        let or_soon = |at: Instant| if at > now { at } else { now + INPUT_POLL_INTERVAL };
        match self.state {
            State::Off { until } => Some(until).filter(|&at| at > now),
            State::Rising { since } => Some(or_soon(since + self.lead)),
            State::On { since } => {
                let done_at = sent_until.map(|at| or_soon(at + self.tail));
                done_at.into_iter().chain([since + self.cap]).min()
            }
        }
    }
}
