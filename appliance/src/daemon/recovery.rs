//! What the event loop does about a port that is lost, or silent.

use std::time::Duration;

use sspp::Instant;

use super::admission::Traffic;
use super::attachment::Attachment;
use super::silence::Verdict;
use super::wording::Notice;
use super::{Daemon, DaemonError, Next, system};
use crate::engine::Side;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A plaintext port that has never been open counts as lost after this.
const FIRST_OPENING_TIME: Duration = Duration::from_secs(10);

pub(super) struct PortWatch {
    opens_by: Instant,
    /// Of a serial port that the unit runs without.
    retry_at: Instant,
}

impl PortWatch {
    pub fn new(now: Instant) -> Self {
        Self { opens_by: now + FIRST_OPENING_TIME, retry_at: now + RETRY_INTERVAL }
    }
}

impl Daemon {
    /// Carries nothing until the ports that it needs are open. The engine stands still meanwhile, so
    /// that it does not back off from handshakes that never left.
    pub(super) fn await_ports(&mut self, buffer: &mut [u8]) -> Result<Next, DaemonError> {
        self.engine.discard_traffic();
        for attachment in &mut self.attachments {
            attachment.attempt(&mut self.reporter, |port| port.unkey());
        }
        let [plaintext, ciphertext] = &mut self.attachments;
        plaintext.has_discarded |= ciphertext.has_opened;
        let (mut woke_at, mut has_paused) = (system::now(), false);
        let mut retry_at = woke_at + RETRY_INTERVAL;
        while !self.has_needed_ports() {
            // A trial may be what keeps a port away.
            self.engine.advance_change(system::now());
            self.follow_settings(system::now());
            self.note_lost_ports();
            self.do_housekeeping(system::now());
            if self.poll_ports(Some(retry_at), [false; 2])? == Next::Stop {
                return Ok(Next::Stop);
            }
            woke_at = system::now();
            has_paused |= self.stall_watch.was_stalled(Some(retry_at));
            for attachment in self.attachments.iter_mut().filter(|it| it.worth_reading) {
                attachment.has_discarded |= !attachment.read(buffer, &mut self.reporter).is_empty();
            }
            self.connect_ports()?;
            if system::now() >= retry_at {
                has_paused |= self.attachments.iter().any(Attachment::is_closed_serial_port);
                self.reopen_closed_ports()?;
                retry_at = system::now() + RETRY_INTERVAL;
            }
        }
        // Otherwise each port has been read until now.
        if has_paused || self.stall_watch.has_overrun(woke_at) {
            self.discard_input();
        }
        Ok(Next::Continue)
    }

    pub(super) fn note_lost_ports(&mut self) {
        for Attachment { side, port, has_opened, .. } in &self.attachments {
            let is_overdue =
                || *side == Side::Plaintext && system::now() >= self.port_watch.opens_by;
            self.engine.set_port_lost(*side, port.is_none() && (*has_opened || is_overdue()));
        }
    }

    pub(super) fn next_retry_deadline(&self) -> Option<Instant> {
        let [plaintext, _] = &self.attachments;
        plaintext.is_closed_serial_port().then_some(self.port_watch.retry_at)
    }

    /// At a field unit, which goes on without it.
    pub(super) fn retry_plaintext_port(&mut self) -> Result<(), DaemonError> {
        if self.next_retry_deadline().is_none_or(|due_at| system::now() < due_at) {
            return Ok(());
        }
        self.reopen_closed_ports()?;
        self.port_watch.retry_at = system::now() + RETRY_INTERVAL;
        let [plaintext, _] = &mut self.attachments;
        if plaintext.port.is_some() {
            plaintext.discard_input(&mut self.reporter);
            self.engine.on_device_connected();
        }
        Ok(())
    }

    pub(super) fn connect_ports(&mut self) -> Result<(), DaemonError> {
        let Self { attachments, engine, operator, poller, reporter, .. } = self;
        for attachment in attachments {
            let (side, max_quiet) = (attachment.side, operator.config().settings.max_quiet);
            let traffic = || Traffic { genuine_at: engine.genuine_input_at(side), max_quiet };
            if attachment.connect(traffic, poller, reporter)? && side == Side::Plaintext {
                engine.on_device_connected();
            }
        }
        Ok(())
    }

    pub(super) fn next_connector_deadline(&self) -> Option<Instant> {
        self.attachments.iter().filter_map(|it| it.connector.as_ref()?.next_deadline()).min()
    }

    fn reopen_closed_ports(&mut self) -> Result<(), DaemonError> {
        let Self { attachments, port_process, poller, reporter, .. } = self;
        attachments.iter_mut().try_for_each(|it| it.reopen(port_process, poller, reporter))
    }

    /// Opening and closing can take long, and what came meanwhile is of unknown age.
    fn discard_input(&mut self) {
        for attachment in &mut self.attachments {
            attachment.discard_input(&mut self.reporter);
        }
    }

    /// A burst is not cut short. The engine wakes the loop to end it.
    pub(super) fn next_silence_deadline(&self) -> Option<Instant> {
        let is_keyed = self.attachments.iter().flat_map(|it| &it.port).any(|it| it.is_keyed());
        self.attachments.iter().filter_map(|it| it.silence.deadline()).min().filter(|_| !is_keyed)
    }

    /// A port that opens again at once costs no frame.
    pub(super) fn reopen_silent_ports(&mut self, now: Instant) -> Result<(), DaemonError> {
        if self.next_silence_deadline().is_none_or(|due_at| now < due_at) {
            return Ok(());
        }
        let is_in_call = self.engine.is_in_call();
        for attachment in &mut self.attachments {
            let verdict = attachment.silence.take_verdict(is_in_call, now);
            if let Some(port) = attachment.port.as_ref().filter(|_| verdict.is_some()) {
                self.reporter.report_with(Notice::PortSilent(attachment.side), port, now);
            }
            if verdict == Some(Verdict::Reopen) {
                attachment.close();
            }
        }
        self.reopen_closed_ports()?;
        if system::now().since(now) > RETRY_INTERVAL {
            self.engine.discard_traffic();
            self.discard_input();
        }
        // Opening raised DTR, which the engine may want low.
        for attachment in &mut self.attachments {
            let outputs = self.engine.outputs(attachment.side);
            attachment.attempt(&mut self.reporter, |port| port.set_outputs(outputs));
        }
        Ok(())
    }
}
