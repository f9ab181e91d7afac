//! Finds, checks and opens a unit's two ports, for a process that may open nothing itself.

use std::os::fd::OwnedFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sspp::{Instant, RateLimit};

use super::binding::bind_ports;
use super::device::{self, Device};
use super::findings::next_boot_warnings;
use super::host::Host;
use super::identity::Identity;
use super::inspect::{cannot_open, check_ports, unavailable_ports};
use super::locator::Locator;
use super::spec::Spec;
use super::{latency, trigger};
use crate::config::{Config, Problem, SetupError};
use crate::engine::Side;

/// Each opening keys a radio for a moment, so a port that keeps failing is opened rarely.
const OPENING_BURST: u32 = 5;
const OPENING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    /// A path that leads to the port now, which is its own name if that does.
    pub name: String,
    pub(super) node: String,
    pub(super) is_pty: bool,
    pub(super) latency_timer_ms: Option<u32>,
    pub(super) trigger_level_octets: Option<u32>,
}

pub(crate) struct Opened {
    pub descriptor: OwnedFd,
    pub description: Description,
}

/// A second hold on a port with inverted RTS. If its user dies in a burst, no close would end that.
struct RtsGuard(Device);

impl Drop for RtsGuard {
    fn drop(&mut self) {
        self.0.set_rts(true).ok();
    }
}

struct Slot {
    spec: Spec,
    locator: Locator,
    openings: RateLimit,
    rts_guard: Option<RtsGuard>,
}

/// Drop it once the ports' user has ended.
pub(crate) struct Broker {
    plaintext: Slot,
    ciphertext: Slot,
}

impl Broker {
    /// Opens neither port: a service that keeps restarting must not keep keying a radio. Returns
    /// warnings too.
    pub fn new(config: &Config) -> Result<(Self, Vec<SetupError>), SetupError> {
        check_ports(config)?;
        unavailable_ports(config).into_iter().next().map_or(Ok(()), Err)?;
        let ([plaintext, ciphertext], mut warnings) = bind_ports(config)?;
        warnings.extend(next_boot_warnings(config));
        let slot = |side, place| Slot {
            spec: Spec::new(config, side),
            locator: Locator::at(place),
            openings: RateLimit::new(OPENING_BURST, OPENING_INTERVAL),
            rts_guard: None,
        };
        let (plaintext, ciphertext) =
            (slot(Side::Plaintext, &plaintext), slot(Side::Ciphertext, &ciphertext));
        Ok((Self { plaintext, ciphertext }, warnings))
    }

    /// For a port that is closed. It stays so if it has been opened too often of late.
    pub fn open(&mut self, side: Side, now: Instant) -> Result<Option<Opened>, Problem> {
        let (slot, other) = match side {
            Side::Plaintext => (&mut self.plaintext, &self.ciphertext),
            Side::Ciphertext => (&mut self.ciphertext, &self.plaintext),
        };
        slot.rts_guard = None;
        let (host, spec) = (Host::real(), &slot.spec);
        let found = slot.locator.find(&host, &other.locator)?;
        found.check(&host, spec)?;
        if !slot.openings.allow(now) {
            return Ok(None);
        }
        let (node, is_pty) = (&found.node, matches!(found.identity, Identity::Pty(_)));
        let descriptor =
            if is_pty { device::open_pty(node) } else { device::open_uart(node, spec) }?;
        found.confirm(&host)?;
        if spec.keys_by_dropping_rts() {
            let copy = descriptor.try_clone().map_err(|error| cannot_open(node, &error))?;
            slot.rts_guard = Some(RtsGuard(Device::new(copy, is_pty)));
        }
        // Only root may, so the service has done it beforehand.
        trigger::lower(&host, node, spec.format.baud).ok();
        let description = Description {
            name: found.name.display().to_string(),
            node: node.display().to_string(),
            is_pty,
            latency_timer_ms: latency::shorten_timer(&host, node),
            trigger_level_octets: trigger::level_octets(&host, node),
        };
        slot.locator.note_opened(found);
        Ok(Some(Opened { descriptor, description }))
    }
}
