//! The plaintext port's output, with the spacing that its protocol demands.

use std::time::Duration;

use sspp::Instant;

use super::settings::Settings;
use super::side::Side;
use super::transmitter::Transmitter;
use crate::scada::Protocol;

/// A UART that runs slow may be left this far behind before it is given time to catch up.
const MAX_BACKLOG_CHARACTERS: usize = 64;

pub(super) struct DevicePort {
    pub transmitter: Transmitter,
    /// A gap inside a frame would end it.
    spaced: bool,
    frame_gap: Duration,
    last_input_at: Instant,
}

impl DevicePort {
    pub fn new(settings: &Settings) -> Self {
        Self {
            transmitter: Transmitter::new(settings, Side::Plaintext),
            frame_gap: settings.protocol_gap(Side::Plaintext).max(settings.frame_gap),
            spaced: settings.protocol == Protocol::ModbusRtu,
            last_input_at: Instant::ORIGIN,
        }
    }

    /// When the next frame may begin.
    pub fn ready_at(&self, now: Instant) -> Instant {
        let free_at = self.transmitter.free_at(now);
        if self.frame_gap.is_zero() {
            return free_at;
        }
        // On a two-wire bus, a frame right behind the device's own would be taken as part of it.
        free_at.max(self.last_input_at) + self.frame_gap
    }

    /// The same, for a frame that may follow the last without a break. Allowing for a slow UART at
    /// each frame would make every frame of a long fragment later than the one before.
    pub fn ready_to_follow_at(&self, now: Instant) -> Instant {
        if !self.frame_gap.is_zero() {
            return self.ready_at(now);
        }
        let backlog = self.transmitter.format.characters(MAX_BACKLOG_CHARACTERS);
        self.transmitter.idle_at(now).max(self.ready_at(now) - backlog)
    }

    pub fn note_input(&mut self, now: Instant) {
        self.last_input_at = now;
    }

    /// Whether more of the frame in progress, written now, would follow without a forbidden gap.
    pub fn can_continue(&self, now: Instant) -> bool {
        !self.spaced || !self.has_run_dry(now)
    }

    pub fn has_run_dry(&self, now: Instant) -> bool {
        now > self.transmitter.idle_at(now) + self.transmitter.format.characters(1)
    }

    pub fn write(&mut self, octets: &[u8]) {
        self.transmitter.pending.extend_from_slice(octets);
    }
}
