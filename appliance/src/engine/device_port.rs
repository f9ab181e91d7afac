//! The plaintext port's output, with the spacing that its protocol demands.

use std::time::Duration;

use sspp::Instant;

use super::settings::Settings;
use super::transmitter::Transmitter;
use crate::scada::Protocol;

/// Modbus asks for 3.5 characters between frames, and no less than 1.75 ms. The rest is for a
/// driver that starts late.
const FRAME_GAP_CHARACTERS: usize = 4;
const FRAME_GAP_EXTRA: Duration = Duration::from_millis(2);
/// A UART may run slow by one part in this many, so a long frame ends later than we compute.
const UART_ERROR_DIVISOR: usize = 50;

pub(super) struct DevicePort {
    pub transmitter: Transmitter,
    spaced: bool,
    /// When the gap after the last octet in either direction ends.
    gap_ends_at: Instant,
}

impl DevicePort {
    pub fn new(settings: &Settings) -> Self {
        Self {
            transmitter: Transmitter::new(settings.plaintext),
            spaced: settings.protocol == Protocol::ModbusRtu,
            gap_ends_at: Instant::ORIGIN,
        }
    }

    fn gap(&self, after_octets: usize) -> Duration {
        let characters = FRAME_GAP_CHARACTERS + after_octets.div_ceil(UART_ERROR_DIVISOR);
        self.transmitter.format.characters(characters) + FRAME_GAP_EXTRA
    }

    /// When the next frame may begin.
    pub fn ready_at(&self, now: Instant) -> Instant {
        let idle_at = self.transmitter.idle_at(now);
        match self.transmitter.pending.len() {
            _ if !self.spaced => idle_at,
            0 => self.gap_ends_at,
            pending => idle_at + self.gap(pending),
        }
    }

    /// On a two-wire bus, a frame right behind the device's own would be taken as part of it.
    pub fn note_input(&mut self, now: Instant) {
        self.gap_ends_at = self.gap_ends_at.max(now + self.gap(0));
    }

    pub fn note_written(&mut self, now: Instant) {
        self.gap_ends_at = self.gap_ends_at.max(self.ready_at(now));
        self.transmitter.note_written(now);
    }

    /// Whether more of the frame in progress, written now, would follow without a forbidden gap.
    pub fn can_continue(&self, now: Instant) -> bool {
        !self.spaced || now <= self.transmitter.idle_at(now) + self.transmitter.format.characters(1)
    }

    pub fn write(&mut self, octets: &[u8]) {
        self.transmitter.pending.extend_from_slice(octets);
    }
}
