//! One of the unit's two ports, through its openings and losses.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use log::{info, warn};
use sspp::Instant;

use super::admission::{Client, Traffic};
use super::connector::{Connector, Outcome};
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
use crate::port::{Connection, Opened, Port, Spec, Transport};

pub(super) struct Attachment {
    pub side: Side,
    /// None while it is lost.
    pub port: Option<Box<dyn Transport>>,
    /// For a TCP port.
    pub connector: Option<Connector>,
    /// It has been open at some time.
    pub has_opened: bool,
    /// It may have input.
    pub worth_reading: bool,
    /// Octets have been thrown away, and the engine has yet to be told.
    pub has_discarded: bool,
    pub silence: SilenceWatch,
    spec: Spec,
    /// What the port process opens it with.
    first_spec: Spec,
    registration: Option<Registration>,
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
            connector: None,
            has_opened: false,
            worth_reading: false,
            has_discarded: false,
            silence: SilenceWatch::new(config.settings.protocol.properties().is_stream),
            spec: Spec::new(config, side),
            first_spec: Spec::new(config, side),
            registration: None,
            writer: None,
            mailbox,
            path: String::new(),
            obstacle: None,
        };
        if let Some(port) = &config.port(side).tcp {
            let source = match side {
                Side::Plaintext => Source::PlaintextConnector,
                Side::Ciphertext => Source::CiphertextConnector,
            };
            let socket = ports.take_socket(side)?;
            attachment.connector = Some(Connector::new(port, attachment.spec, socket, source)?);
            attachment.path = port.to_string();
            let doing = if port.listens { "listening at" } else { "connecting to" };
            info!("the {} port is {doing} {port}", side.name());
            return Ok(attachment);
        }
        let opened = ports.open(side)?.and_then(|it| attachment.attach_serial(it, poller));
        opened.map_err(|it| config.port(side).origin.error(it))?;
        Ok(attachment)
    }

    fn attach_serial(&mut self, opened: Option<Opened>, poller: &Poller) -> Result<(), Problem> {
        let Some(opened) = opened else { return Ok(()) };
        let path = opened.description.name.clone();
        let failed = |error| Problem::new(format!("cannot use {path}: {error}"), "check its plug");
        self.path.clone_from(&path);
        let mut port = Port::new(opened, &self.first_spec).map_err(failed)?;
        port.retune(&self.spec).map_err(failed)?;
        let writer = port.may_block().then(|| Writer::start(port.device(), self.mailbox.clone()));
        let writer = writer.transpose().map_err(failed)?;
        let warns_of_timer = port.has_slow_latency_timer() && !self.has_opened;
        self.attach(Arc::clone(port.device()), Box::new(port), poller).map_err(failed)?;
        self.writer = writer;
        if warns_of_timer {
            let side = self.side.name();
            warn!("cannot shorten the {side} port's latency timer, which delays every frame");
        }
        Ok(())
    }

    fn attach(
        &mut self,
        descriptor: impl AsFd + 'static,
        port: Box<dyn Transport>,
        poller: &Poller,
    ) -> io::Result<()> {
        let source =
            if self.side == Side::Plaintext { Source::Plaintext } else { Source::Ciphertext };
        self.registration = Some(poller.register(descriptor, source)?);
        if !std::mem::replace(&mut self.has_opened, true) {
            info!("the {} port is {port}", self.side.name());
        }
        (self.port, self.obstacle) = (Some(port), None);
        self.silence.note_opened();
        Ok(())
    }

    pub fn status(&self) -> PortStatus {
        let why = || match &self.connector {
            Some(it) if it.port.listens => format!("no client is connected to {}", self.path),
            Some(_) if !self.has_opened => format!("still connecting to {}", self.path),
            _ => format!("lost {}", self.path),
        };
        let missing = self.port.is_none().then(|| self.obstacle.clone().unwrap_or_else(why));
        PortStatus { missing, path: self.path.clone() }
    }

    pub fn is_closed_serial_port(&self) -> bool {
        self.port.is_none() && self.connector.is_none()
    }

    /// Tries once, if it is a closed serial port.
    pub fn reopen(
        &mut self,
        ports: &PortProcess,
        poller: &Poller,
        reporter: &mut Reporter,
    ) -> Result<(), DaemonError> {
        if self.is_closed_serial_port() {
            match ports.open(self.side)?.and_then(|it| self.attach_serial(it, poller)) {
                Ok(()) => self.report_reopening(reporter),
                Err(problem) => self.note_obstacle(problem, reporter),
            }
        }
        Ok(())
    }

    fn report_reopening(&self, reporter: &mut Reporter) {
        if let Some(port) = &self.port {
            reporter.report_with(Notice::PortReopened(self.side), port, system::now());
        }
    }

    fn note_obstacle(&mut self, problem: Problem, reporter: &mut Reporter) {
        if self.port.is_none() && self.obstacle.as_ref() != Some(&problem.cause) {
            reporter.report_with(Notice::PortStillMissing(self.side), &problem, system::now());
            self.obstacle = Some(problem.cause);
        }
    }

    /// Does what its connector has to do. Returns whether the port has a new connection.
    pub fn connect(
        &mut self,
        traffic: impl FnOnce() -> Traffic,
        poller: &Poller,
        reporter: &mut Reporter,
    ) -> Result<bool, DaemonError> {
        let Some(connector) = self.connector.as_mut().filter(|it| it.is_due(system::now())) else {
            return Ok(false);
        };
        let (now, mut is_new) = (system::now(), false);
        for outcome in connector.advance(traffic(), poller, now)? {
            match outcome {
                Outcome::Failed(problem) => self.note_obstacle(problem, reporter),
                Outcome::Refused(peer) => {
                    reporter.report_with(Notice::ClientRefused(self.side), peer, now);
                }
                Outcome::Connected(connection) => {
                    self.attach_connection(connection, poller, reporter)?;
                    is_new = true;
                }
            }
        }
        Ok(is_new)
    }

    fn attach_connection(
        &mut self,
        connection: Connection,
        poller: &Poller,
        reporter: &mut Reporter,
    ) -> io::Result<()> {
        let gives_way =
            || io::Error::other("it brought nothing valid, and another client has come");
        self.attempt(reporter, |_| Err::<(), _>(gives_way()));
        let had_opened = self.has_opened;
        self.attach(connection.stream(), Box::new(connection), poller)?;
        if had_opened {
            self.report_reopening(reporter);
        }
        let holder = Client { since: system::now(), has_spoken: false };
        self.connector.iter_mut().for_each(|it| it.holder = Some(holder));
        Ok(())
    }

    /// Returns what has arrived, which may be nothing.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8], reporter: &mut Reporter) -> &'a [u8] {
        let octets = self.attempt(reporter, |port| port.read(buffer)).unwrap_or_default();
        if !octets.is_empty() {
            self.silence.note_input();
            let holder = self.connector.as_mut().and_then(|it| it.holder.as_mut());
            holder.into_iter().for_each(|holder| holder.has_spoken = true);
        }
        octets
    }

    /// After an error the port is still open.
    pub fn set_spec(&mut self, spec: Spec, reporter: &mut Reporter) -> io::Result<()> {
        let old = std::mem::replace(&mut self.spec, spec);
        self.connector.iter_mut().for_each(|it| it.spec = spec);
        self.attempt(reporter, |port| port.set_max_delay(spec.max_delay));
        // A terminal server is told the format as the connection opens.
        let is_rfc2217 = self.connector.as_ref().is_some_and(|it| it.port.speaks_rfc2217);
        if is_rfc2217 && old.format != spec.format {
            self.close();
        }
        self.port.as_mut().map_or(Ok(()), |port| port.retune(&spec))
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
            let took_all = self.port.as_mut()?.write(octets);
            self.take_outcome(took_all, reporter)?;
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
        self.connector.iter_mut().for_each(Connector::turn_away_waiting_clients);
        self.attempt(reporter, |port| port.discard_input());
    }

    /// Closes the port if `action` fails.
    pub fn attempt<T>(
        &mut self,
        reporter: &mut Reporter,
        action: impl FnOnce(&mut dyn Transport) -> io::Result<T>,
    ) -> Option<T> {
        let port = self.port.as_mut()?;
        let outcome = action(port.as_mut()).inspect_err(|error| {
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
        if let Some(mut port) = self.port.take() {
            port.discard_output().ok();
            self.connector.iter_mut().for_each(|it| it.on_closed(system::now()));
        }
        // A write that has not returned keeps the port busy, so it could not be opened again.
        self.writer.take().and_then(|mut writer| writer.take_outcome(true));
    }
}
