//! Carrier sense: listening before sending.

use std::time::Duration;

use sspp::Instant;

use crate::engine::line_settings::{Duplex, Topology};
use crate::engine::port::INPUT_POLL_INTERVAL;
use crate::engine::settings::Settings;
use crate::engine::side::Side;
use crate::serial::SerialFormat;

pub struct CarrierSense {
    is_half_duplex: bool,
    senses_carrier: bool,
    /// The quiet that ends a burst, and the longer one that ends an unfinished message.
    turnaround: Duration,
    gap: Duration,
    /// How much of the turnaround is only for the sake of clear drops.
    for_clear_drops: Duration,
    /// Noise, a bare carrier and the gaps in messages hold us up for no longer than this.
    patience: Duration,
    /// Of the port: someone may have been sending for this long unheard.
    pub lag: Duration,
    last_input_at: Instant,
    is_in_message: bool,
    has_carrier: bool,
    line: SerialFormat,
    gives_up_at: Option<Instant>,
}

impl CarrierSense {
    pub fn new(settings: &Settings) -> Self {
        let wiring = settings.ciphertext_wiring;
        // Every unit on a line is taken to have the same tail.
        let between_units = settings.line_turnaround() + wiring.rts_tail;
        let is_mixed = settings.topology == Topology::Mixed;
        let turnaround =
            between_units.max(settings.protocol_gap(Side::Ciphertext) * u32::from(is_mixed));
        Self {
            is_half_duplex: settings.duplex == Duplex::Half,
            senses_carrier: wiring.senses_carrier,
            turnaround,
            for_clear_drops: turnaround - between_units,
            gap: settings.line_gap().max(turnaround),
            patience: settings.session.max_delay / 2,
            lag: Duration::ZERO,
            last_input_at: Instant::ORIGIN,
            is_in_message: false,
            has_carrier: false,
            line: settings.ciphertext,
            gives_up_at: None,
        }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        self.patience = Self::new(settings).patience;
    }

    pub fn on_input(&mut self, len: usize, is_in_message: bool, now: Instant) {
        if is_in_message || self.is_in_message {
            self.gives_up_at = self.gives_up_at.map(|at| at + self.line.characters(len));
        }
        (self.is_in_message, self.last_input_at) = (is_in_message, now);
    }

    pub fn set_lag(&mut self, lag: Duration) {
        self.lag = lag.min(self.gap);
    }

    pub fn set_carrier(&mut self, has_carrier: bool) {
        self.has_carrier = has_carrier && self.senses_carrier;
    }

    /// When what was last heard can be taken to be over.
    pub fn quiet_at(&self) -> Instant {
        self.last_input_at + if self.is_in_message { self.gap } else { self.turnaround }
    }

    pub fn message_may_go_on_until(&self) -> Option<Instant> {
        self.is_in_message.then(|| self.quiet_at())
    }

    /// When to ask again, unless we may start now. Call at each turn while there is something to
    /// send, and `stop_waiting` when there is not. A clear drop needs no silence `between_messages`.
    pub fn busy_until(&mut self, between_messages: bool, now: Instant) -> Option<Instant> {
        let quiet_at = self.quiet_at() - self.for_clear_drops * u32::from(between_messages);
        let carrier_until = if self.has_carrier { now + INPUT_POLL_INTERVAL } else { now };
        let gives_up_at = *self.gives_up_at.get_or_insert(now + self.patience);
        let until = quiet_at.max(carrier_until).min(gives_up_at);
        Some(until).filter(|&until| self.is_half_duplex && until > now)
    }

    pub fn stop_waiting(&mut self) {
        self.gives_up_at = None;
    }
}
