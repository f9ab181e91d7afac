//! The line that a seed draws. The drop at station `n` has SCADA address `16 + n`.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use sspp::{COMPACT_TAG_LENS, Suite};
use sspp_appliance::engine::{Broadcast, Delivery, Keying, Settings, Topology};
use sspp_appliance::scada::Protocol;
use sspp_appliance::serial::SerialFormat;

use crate::{Batching, LinkSpec, Site};

pub(super) const MASTER: usize = 0;
pub(super) const BATCH_PERIOD: Duration = Duration::from_millis(16);
/// The protocol allows two crystals to differ by twice this.
const MAX_DRIFT_PPM: i32 = 100;
const MIN_LIFETIME: Duration = Duration::from_secs(10);

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub(super) fn one_in(rng: &mut Rng, count: u32) -> bool {
    rng.u32(..count) == 0
}

pub(super) fn address_of(station: usize) -> u16 {
    16 + station as u16
}

#[derive(Clone)]
pub struct Line {
    pub suite: Suite,
    pub protocol: Protocol,
    pub spec: LinkSpec,
    /// The units read each frame from their devices all at once, as from a USB adapter.
    pub has_fifos: bool,
}

impl Line {
    /// Point to point, at 9600 baud.
    pub(super) fn plain(protocol: Protocol, suite: Suite) -> Self {
        Self { suite, protocol, spec: LinkSpec::new(protocol, suite, 9600), has_fifos: false }
    }

    pub(super) fn draw(rng: &mut Rng, suite: Suite) -> Self {
        use Protocol::*;
        let protocol = pick(rng, &[Dnp3, Dnp3, ModbusRtu, ModbusRtu, ModbusAscii]);
        let baud = pick(rng, &[1200, 2400, 9600, 9600, 19_200, 115_200]);
        let plaintext_baud = pick(rng, &[baud, baud, baud, 115_200, baud.min(9600)]);
        let [plaintext, line] = [plaintext_baud, baud].map(SerialFormat::new_8n1);
        let mut spec = Self::plain(protocol, suite).spec.with(|s| {
            let addresses = (s.session.address, s.peers[0].address);
            *s = Settings::new(s.role, protocol, suite, addresses, plaintext, line);
        });
        let mut sites: Vec<_> =
            (1..=rng.usize(2..=3)).map(address_of).map(Site::protected).collect();
        match rng.u8(..6) {
            0 => spec = spec.with_drops(&sites),
            1 => {
                sites[1].is_clear = true;
                spec = spec.with_drops(&sites);
            }
            _ => {}
        }
        spec = draw_wiring(rng, spec);
        spec = draw_sessions(rng, spec);
        spec.drift_ppm.fill_with(|| {
            let any = rng.i32(-MAX_DRIFT_PPM..=MAX_DRIFT_PPM);
            pick(rng, &[-MAX_DRIFT_PPM, any, MAX_DRIFT_PPM])
        });
        spec.seed = rng.u64(..);
        Self { suite, protocol, spec, has_fifos: rng.bool() }
    }

    pub fn settings(&self) -> &Settings {
        &self.spec.settings[MASTER]
    }

    pub(super) fn stations(&self) -> std::ops::Range<usize> {
        0..self.spec.settings.len()
    }

    pub(super) fn is_clear(&self, station: usize) -> bool {
        !self.spec.has_unit[station]
    }

    pub(super) fn units(&self) -> Vec<usize> {
        self.stations().filter(|&station| !self.is_clear(station)).collect()
    }

    pub(super) fn is_mixed(&self) -> bool {
        self.settings().topology == Topology::Mixed
    }

    pub(super) fn carries_broadcasts(&self) -> bool {
        let Settings { topology, broadcast, .. } = *self.settings();
        topology == Topology::PointToPoint || broadcast != Broadcast::Off
    }

    pub(super) fn is_secret(&self) -> bool {
        !matches!(self.suite, Suite::Cleartext | Suite::DangerUnkeyed)
    }

    /// Whether cut-through has all that it needs in both directions.
    pub(super) fn releases_early(&self) -> bool {
        let Settings { plaintext, ciphertext, delivery, .. } = *self.settings();
        self.suite == Suite::CompactCutThrough
            && self.protocol != Protocol::ModbusAscii
            && (plaintext, delivery) == (ciphertext, Delivery::Steady)
    }

    /// On the line.
    pub(super) fn characters(&self, count: usize) -> Duration {
        self.settings().ciphertext.characters(count)
    }

    /// On the slower of the line and the devices' ports.
    pub(super) fn slow_characters(&self, count: usize) -> Duration {
        self.characters(count).max(self.settings().plaintext.characters(count))
    }

    /// A master's timeout that allows for a handshake and the longest frames.
    pub(super) fn poll_timeout(&self) -> Duration {
        Duration::from_millis(1500) + self.slow_characters(800)
    }
}

fn draw_wiring(rng: &mut Rng, mut spec: LinkSpec) -> LinkSpec {
    if one_in(rng, 3) {
        spec = spec.half_duplex();
        let has_clear_drop = spec.has_unit.contains(&false);
        match rng.u8(..4) {
            0 => {
                spec.bus.echo = true;
                spec = spec.with(|s| s.ciphertext_wiring.echo = true);
            }
            // A clear drop has no unit to key its modem.
            1 if !has_clear_drop => {
                spec.bus.deaf_time = Duration::from_millis(8);
                spec = spec.with(|s| {
                    s.ciphertext_wiring.keying = Keying::Rts;
                    s.ciphertext_wiring.rts_lead = Duration::from_millis(10);
                    s.ciphertext_wiring.rts_tail = Duration::from_millis(2);
                });
            }
            _ => {}
        }
    } else if one_in(rng, 8) {
        spec.bus.batching = Some(Batching { period: BATCH_PERIOD, max_len: 512 });
        spec = spec.with(|s| s.delivery = Delivery::Batched);
    }
    spec
}

fn draw_sessions(rng: &mut Rng, spec: LinkSpec) -> LinkSpec {
    let settings = &spec.settings[MASTER];
    let shortest = settings.min_session_lifetime().max(MIN_LIFETIME).as_secs() + 1;
    let lifetime = Duration::from_secs(pick(rng, &[shortest, 4 * shortest, 3600]));
    let is_fast = settings.ciphertext.baud >= 9600;
    let max_delay = Duration::from_secs(if rng.bool() && is_fast { 1 } else { 3 });
    let has_group = rng.bool() && settings.topology != Topology::PointToPoint;
    // Not signed ones: OpenSSL draws a signature's nonce, so their seeds would not replay.
    let mode =
        if has_group { pick(rng, &[Broadcast::Group, Broadcast::PerSite]) } else { Broadcast::Off };
    let tag_len = if one_in(rng, 4) { rng.usize(COMPACT_TAG_LENS) } else { 8 };
    spec.with(|s| {
        s.session.session_lifetime = lifetime;
        s.session.max_delay = max_delay;
        s.session.compact_tag_len = tag_len;
        s.broadcast = mode;
    })
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.settings();
        let sspp::Settings { session_lifetime, max_delay, .. } = settings.session;
        write!(f, "{settings}, lifetime {session_lifetime:?}, max_delay {max_delay:?}")?;
        let unusual = [
            (self.has_fifos, "whole frames from the devices"),
            (self.spec.bus.echo, "echo"),
            (settings.ciphertext_wiring.keying == Keying::Rts, "keyed by RTS"),
            (self.spec.bus.batching.is_some(), "batched"),
        ];
        unusual.iter().filter(|(is_so, _)| *is_so).try_for_each(|(_, word)| write!(f, ", {word}"))
    }
}
