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

pub(super) struct DevicePort {
    pub transmitter: Transmitter,
    spaced: bool,
    last_input_at: Instant,
}

impl DevicePort {
    pub fn new(settings: &Settings) -> Self {
        Self {
            transmitter: Transmitter::new(settings.plaintext),
            spaced: settings.protocol == Protocol::ModbusRtu,
            last_input_at: Instant::ORIGIN,
        }
    }

    /// When the next frame may begin.
    pub fn ready_at(&self, now: Instant) -> Instant {
        let free_at = self.transmitter.free_at(now);
        if !self.spaced {
            return free_at;
        }
        // On a two-wire bus, a frame right behind the device's own would be taken as part of it.
        let gap = self.transmitter.format.characters(FRAME_GAP_CHARACTERS) + FRAME_GAP_EXTRA;
        free_at.max(self.last_input_at) + gap
    }

    pub fn note_input(&mut self, now: Instant) {
        self.last_input_at = now;
    }

    /// Whether more of the frame in progress, written now, would follow without a forbidden gap.
    pub fn can_continue(&self, now: Instant) -> bool {
        !self.spaced || now <= self.transmitter.idle_at(now) + self.transmitter.format.characters(1)
    }

    pub fn write(&mut self, octets: &[u8]) {
        self.transmitter.pending.extend_from_slice(octets);
    }
}
