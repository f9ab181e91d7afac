//! The plaintext port, with the spacing that its protocol demands.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use sspp::Instant;

use crate::engine::port::Port;
use crate::engine::settings::Settings;
use crate::engine::side::Side;

/// A UART that runs slow may be left this far behind before it is given time to catch up.
const MAX_BACKLOG_CHARACTERS: usize = 64;

pub struct PacedPort {
    port: Port,
    /// A gap inside a frame would end it.
    pub ends_at_silence: bool,
    frame_gap: Duration,
    pub last_input_at: Instant,
}

impl PacedPort {
    pub fn new(settings: &Settings) -> Self {
        Self {
            port: Port::new(settings, Side::Plaintext),
            ends_at_silence: settings.protocol.properties().ends_at_silence,
            frame_gap: settings.protocol_gap(Side::Plaintext).max(settings.frame_gap),
            last_input_at: Instant::ORIGIN,
        }
    }

    /// When the next frame may begin.
    pub fn ready_at(&self, now: Instant) -> Instant {
        if self.frame_gap.is_zero() {
            return self.free_at(now);
        }
        // On a two-wire bus, a frame right behind the device's own would be taken as part of it.
        self.free_at(now).max(self.last_input_at) + self.frame_gap
    }

    /// The same, for a frame that may follow the last without a break. Allowing for a slow UART at
    /// each frame would make every frame of a long fragment later than the one before.
    pub fn ready_to_follow_at(&self, now: Instant) -> Instant {
        if !self.frame_gap.is_zero() {
            return self.ready_at(now);
        }
        self.idle_at(now).max(self.ready_at(now) - self.format.characters(MAX_BACKLOG_CHARACTERS))
    }

    /// Whether more of the frame in progress, written now, would follow without a forbidden gap.
    pub fn can_continue(&self, now: Instant) -> bool {
        !self.ends_at_silence || !self.has_run_dry(now)
    }
}

impl Deref for PacedPort {
    type Target = Port;

    fn deref(&self) -> &Port {
        &self.port
    }
}

impl DerefMut for PacedPort {
    fn deref_mut(&mut self) -> &mut Port {
        &mut self.port
    }
}
