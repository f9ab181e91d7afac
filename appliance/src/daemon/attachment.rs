//! One of the unit's two ports, through its openings and losses.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use log::{info, warn};
use sspp::{Instant, RateLimit};

use super::report::Reporter;
use super::silence::SilenceWatch;
use super::wording::Notice;
use crate::config::{Config, Problem, SetupError};
use crate::control::status::PortStatus;
use crate::engine::Side;
use crate::port::{Host, Locator, Place, Port, Spec};

/// Each opening keys a radio for a moment, so a port that keeps failing is opened rarely.
const OPENING_BURST: u32 = 5;
const OPENING_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Attachment {
    pub side: Side,
    pub spec: Spec,
    /// None while it is lost.
    pub port: Option<Port>,
    /// It may have input.
    pub worth_reading: bool,
    pub silence: SilenceWatch,
    /// Where it was last opened.
    path: PathBuf,
    locator: Locator,
    openings: RateLimit,
    /// Why the last try at reopening failed.
    obstacle: Option<String>,
}

impl Attachment {
    pub fn open_both(
        config: &Config,
        places: [Place; 2],
        now: Instant,
    ) -> Result<[Self; 2], SetupError> {
        let mut plaintext = Self::closed(config, Side::Plaintext, &places[0]);
        let mut ciphertext = Self::closed(config, Side::Ciphertext, &places[1]);
        let at = |side| move |problem| config.port(side).origin.error(problem);
        plaintext.open(&ciphertext, now).map_err(at(Side::Plaintext))?;
        ciphertext.open(&plaintext, now).map_err(at(Side::Ciphertext))?;
        Ok([plaintext, ciphertext])
    }

    fn closed(config: &Config, side: Side, place: &Place) -> Self {
        Self {
            side,
            locator: Locator::at(place),
            spec: Spec::new(config, side),
            path: place.path.clone(),
            port: None,
            worth_reading: false,
            silence: SilenceWatch::new(),
            openings: RateLimit::new(OPENING_BURST, OPENING_INTERVAL),
            obstacle: None,
        }
    }

    /// Leaves the port closed if it has been opened too often of late.
    fn open(&mut self, other: &Self, now: Instant) -> Result<(), Problem> {
        let host = Host::real();
        let found = self.locator.find(&host, &other.locator)?;
        found.check(&host, &self.spec)?;
        if self.openings.allow(now) {
            self.port = Some(Port::open(&host, &found, &self.spec)?);
            self.path.clone_from(&found.name);
            self.locator.note_opened(found);
            self.silence.note_opened();
        }
        Ok(())
    }

    pub fn status(&self) -> PortStatus {
        let path = self.path.display().to_string();
        let why = || self.obstacle.clone().unwrap_or_else(|| format!("lost {path}"));
        PortStatus { missing: self.port.is_none().then(why), path }
    }

    pub fn log_device(&self) {
        let (Some(port), side) = (&self.port, self.side.name()) else { return };
        info!("the {side} port is {port}");
        if port.has_slow_latency_timer() {
            warn!("cannot shorten the {side} port's latency timer, which delays every frame");
        }
    }

    /// Tries once, unless the port is open.
    pub fn reopen(&mut self, other: &Self, reporter: &mut Reporter, now: Instant) {
        if self.port.is_some() {
            return;
        }
        if let Err(problem) = self.open(other, now) {
            if self.obstacle.as_ref() != Some(&problem.cause) {
                reporter.report_with(Notice::PortStillMissing(self.side), &problem, now);
                self.obstacle = Some(problem.cause);
            }
        } else if let Some(port) = &self.port {
            reporter.report_with(Notice::PortReopened(self.side), port, now);
            self.obstacle = None;
        }
    }

    /// Closes the port if `action` fails.
    pub fn attempt<T>(
        &mut self,
        reporter: &mut Reporter,
        action: impl FnOnce(&mut Port) -> io::Result<T>,
    ) -> Option<T> {
        let port = self.port.as_mut()?;
        let outcome = action(port).inspect_err(|error| {
            let notice = Notice::PortLost(self.side);
            reporter.report_with(notice, format_args!("{port}: {error}"), super::system::now());
        });
        if outcome.is_err() {
            self.close();
        }
        outcome.ok()
    }

    pub fn close(&mut self) {
        // A close waits for output to leave, which from a faulty port it never will.
        if let Some(port) = self.port.take() {
            port.discard_output().ok();
        }
    }
}
