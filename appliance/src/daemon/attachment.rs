//! One of the unit's two ports, through its openings and losses.

use std::io;
use std::sync::Arc;

use log::{info, warn};
use sspp::Instant;

use super::error::DaemonError;
use super::mailbox::MailboxSender;
use super::poller::{Poller, Registration, Source};
use super::port_process::PortProcess;
use super::report::Reporter;
use super::silence::SilenceWatch;
use super::system;
use super::wording::Notice;
use super::writer::Writer;
use crate::config::{Config, Problem};
use crate::control::status::PortStatus;
use crate::engine::Side;
use crate::port::{Device, Opened, Port, Spec};

pub(super) struct Attachment {
    pub side: Side,
    /// None while it is lost.
    pub port: Option<Port>,
    /// It may have input.
    pub worth_reading: bool,
    /// Octets have been thrown away, and the engine has yet to be told.
    pub has_discarded: bool,
    pub silence: SilenceWatch,
    spec: Spec,
    registration: Option<Registration<Arc<Device>>>,
    /// For a port that may block.
    writer: Option<Writer>,
    mailbox: MailboxSender,
    /// Where it was last opened.
    path: String,
    /// Why the last try at reopening failed.
    obstacle: Option<String>,
}

impl Attachment {
    pub fn open(
        config: &Config,
        side: Side,
        ports: &PortProcess,
        poller: &Poller,
        mailbox: MailboxSender,
    ) -> Result<Self, DaemonError> {
        let mut attachment = Self {
            side,
            port: None,
            worth_reading: false,
            has_discarded: false,
            silence: SilenceWatch::new(config.settings.protocol.properties().is_stream),
            spec: Spec::new(config, side),
            registration: None,
            writer: None,
            mailbox,
            path: String::new(),
            obstacle: None,
        };
        attachment
            .attach(ports.open(side)?, poller)
            .map_err(|it| config.port(side).origin.error(it))?;
        attachment.log_device();
        Ok(attachment)
    }

    fn attach(
        &mut self,
        opening: Result<Option<Opened>, Problem>,
        poller: &Poller,
    ) -> Result<(), Problem> {
        let Some(opened) = opening? else { return Ok(()) };
        self.path.clone_from(&opened.description.name);
        let failed =
            |error| Problem::new(format!("cannot use {}: {error}", self.path), "check its plug");
        let port = Port::new(opened, &self.spec).map_err(failed)?;
        let writer = port.may_block().then(|| Writer::start(port.device(), self.mailbox.clone()));
        let writer = writer.transpose().map_err(failed)?;
        let source =
            if self.side == Side::Plaintext { Source::Plaintext } else { Source::Ciphertext };
        self.registration =
            Some(poller.register(Arc::clone(port.device()), source).map_err(failed)?);
        self.writer = writer;
        self.port = Some(port);
        self.silence.note_opened();
        Ok(())
    }

    pub fn status(&self) -> PortStatus {
        let why = || self.obstacle.clone().unwrap_or_else(|| format!("lost {}", self.path));
        PortStatus { missing: self.port.is_none().then(why), path: self.path.clone() }
    }

    fn log_device(&self) {
        let (Some(port), side) = (&self.port, self.side.name()) else { return };
        info!("the {side} port is {port}");
        if port.has_slow_latency_timer() {
            warn!("cannot shorten the {side} port's latency timer, which delays every frame");
        }
    }

    /// Tries once, unless the port is open.
    pub fn reopen(
        &mut self,
        ports: &PortProcess,
        poller: &Poller,
        reporter: &mut Reporter,
    ) -> Result<(), DaemonError> {
        if self.port.is_some() {
            return Ok(());
        }
        let (outcome, now) = (self.attach(ports.open(self.side)?, poller), system::now());
        if let Err(problem) = outcome {
            if self.obstacle.as_ref() != Some(&problem.cause) {
                reporter.report_with(Notice::PortStillMissing(self.side), &problem, now);
                self.obstacle = Some(problem.cause);
            }
        } else if let Some(port) = &self.port {
            reporter.report_with(Notice::PortReopened(self.side), port, now);
            self.obstacle = None;
        }
        Ok(())
    }

    pub fn set_wakes_on_input(&mut self, wakes: bool) -> io::Result<()> {
        self.registration.iter_mut().try_for_each(|it| it.set_wants_input(wakes))
    }

    /// Of a write that has yet to return. Its driver may hold a lock that other requests need.
    pub fn writing_since(&self) -> Option<Instant> {
        self.writer.as_ref()?.busy_since
    }

    /// Returns the time after the write, unless the port has failed.
    pub fn write(&mut self, octets: &[u8], reporter: &mut Reporter) -> Option<Instant> {
        if let Some(writer) = &mut self.writer {
            writer.begin(octets);
        } else {
            self.take_outcome(self.port.as_ref()?.device().write(octets), reporter)?;
        }
        let now = system::now();
        self.silence.note_written(self.spec.format.characters(octets.len()), now);
        Some(now)
    }

    /// Takes note if the write that was under way has returned.
    pub fn finish_write(&mut self, waits: bool, reporter: &mut Reporter) {
        if let Some(outcome) = self.writer.as_mut().and_then(|writer| writer.take_outcome(waits)) {
            self.take_outcome(outcome, reporter);
        }
    }

    fn take_outcome(&mut self, took_all: io::Result<bool>, reporter: &mut Reporter) -> Option<()> {
        if !self.attempt(reporter, |_| took_all)? {
            self.has_discarded = true;
            self.silence.note_refused();
            reporter.report(Notice::PortFull(self.side), system::now());
        }
        Some(())
    }

    pub fn discard_input(&mut self, reporter: &mut Reporter) {
        self.has_discarded = true;
        self.attempt(reporter, |port| port.discard_input());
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
            reporter.report_with(notice, format_args!("{port}: {error}"), system::now());
        });
        if outcome.is_err() {
            self.close();
        }
        outcome.ok()
    }

    pub fn close(&mut self) {
        self.registration = None;
        // A close waits for output to leave, which from a faulty port it never will.
        if let Some(port) = self.port.take() {
            port.discard_output().ok();
        }
        // A write that has not returned keeps the port busy, so it could not be opened again.
        self.writer.take().and_then(|mut writer| writer.take_outcome(true));
    }
}
