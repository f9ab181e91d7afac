//! A line and its devices' habits.

use std::fmt;
use std::time::Duration;

use sspp::Suite;
use sspp_appliance::engine::{Broadcast, Delivery, Keying, Settings, Topology};
use sspp_appliance::scada::ProtocolId;

use crate::frames::{has_weak_check, is_allowed};
use crate::{LinkSpec, MASTER, Uart};

#[derive(Clone)]
pub struct Line {
    pub suite: Suite,
    pub protocol: ProtocolId,
    pub spec: LinkSpec,
    /// The units read each frame from their devices all at once, as from a USB adapter.
    pub has_fifos: bool,
    /// Some frames are long, and some requests repeat the last.
    pub has_varied_traffic: bool,
}

impl Line {
    pub fn new(spec: LinkSpec) -> Self {
        let (protocol, suite) =
            (spec.settings[MASTER].protocol, spec.settings[MASTER].session.suite);
        Self { suite, protocol, spec, has_fifos: false, has_varied_traffic: false }
    }

    pub fn settings(&self) -> &Settings {
        &self.spec.settings[MASTER]
    }

    pub fn stations(&self) -> std::ops::Range<usize> {
        0..self.spec.settings.len()
    }

    pub fn sites(&self) -> std::ops::Range<usize> {
        1..self.spec.standby().unwrap_or(self.spec.settings.len())
    }

    pub fn masters(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        [MASTER].into_iter().chain(self.spec.standby())
    }

    pub fn is_master(&self, station: usize) -> bool {
        !self.sites().contains(&station)
    }

    pub fn other_master(&self, master: usize) -> Option<usize> {
        self.masters().find(|&other| other != master)
    }

    pub fn protected_sites(&self) -> Vec<usize> {
        self.sites().filter(|&site| !self.is_clear(site)).collect()
    }

    pub fn is_clear(&self, station: usize) -> bool {
        !self.spec.has_unit[station]
    }

    pub fn units(&self) -> Vec<usize> {
        self.stations().filter(|&station| !self.is_clear(station)).collect()
    }

    pub fn is_mixed(&self) -> bool {
        self.settings().topology == Topology::Mixed
    }

    pub fn carries_broadcasts(&self) -> bool {
        is_allowed(self.protocol, Topology::MultiDrop)
            && (!self.is_shared() || self.settings().broadcast != Broadcast::Off)
    }

    pub fn is_shared(&self) -> bool {
        self.settings().topology != Topology::PointToPoint
    }

    pub fn is_stream(&self) -> bool {
        self.protocol == ProtocolId::Transparent
    }

    /// Whether a device may hear a spoilt frame.
    pub fn may_spoil(&self) -> bool {
        matches!(self.suite, Suite::Pe | Suite::CompactCutThrough) && !has_weak_check(self.protocol)
    }

    pub fn is_secret(&self) -> bool {
        !matches!(self.suite, Suite::Cleartext | Suite::DangerUnkeyed)
    }

    /// Whether cut-through has all that it needs in both directions.
    pub fn releases_early(&self) -> bool {
        let Settings { plaintext, ciphertext, delivery, .. } = *self.settings();
        self.suite == Suite::CompactCutThrough
            && matches!(self.protocol, ProtocolId::Dnp3 | ProtocolId::ModbusRtu)
            && self.spec.uart == Uart::Ideal
            && (plaintext, delivery) == (ciphertext, Delivery::Steady)
    }

    /// On the line.
    pub fn characters(&self, count: usize) -> Duration {
        self.settings().ciphertext.characters(count)
    }

    /// On the slower of the line and the devices' ports.
    pub fn slow_characters(&self, count: usize) -> Duration {
        self.characters(count).max(self.settings().plaintext.characters(count))
    }

    /// A master's timeout that allows for a handshake and the longest frames.
    pub fn poll_timeout(&self) -> Duration {
        Duration::from_millis(1500) + self.slow_characters(800)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.settings();
        let sspp::Settings { session_lifetime, max_delay, .. } = settings.session;
        write!(
            f,
            "{settings}, lifetime {session_lifetime:?}, max_delay {max_delay:?}, {:?} UARTs",
            self.spec.uart
        )?;
        let unusual = [
            (self.protocol == ProtocolId::Iec101NoAddress, "no link address"),
            (self.protocol == ProtocolId::Iec101TwoOctets, "2-byte link addresses"),
            (self.has_fifos, "whole frames from the devices"),
            (self.spec.bus.masters_are_apart, "masters apart"),
            (self.spec.bus.echo, "echo"),
            (settings.ciphertext_wiring.keying == Keying::Rts, "keyed by RTS"),
            (self.spec.bus.batching.is_some(), "batched"),
        ];
        unusual.iter().filter(|(is_so, _)| *is_so).try_for_each(|(_, word)| write!(f, ", {word}"))
    }
}
