//! What the event loop does about a port that is lost, or silent.

use std::time::Duration;

use sspp::Instant;

use super::silence::Verdict;
use super::wording::Notice;
use super::{Daemon, DaemonError, Next, system};
use crate::port::Port;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

impl Daemon {
    /// Carries nothing until both ports are open. The engine stands still meanwhile, so that it
    /// does not back off from handshakes that never left.
    pub(super) fn await_ports(&mut self, buffer: &mut [u8]) -> Result<Next, DaemonError> {
        self.engine.discard_traffic();
        for attachment in &mut self.attachments {
            attachment.attempt(&mut self.reporter, Port::unkey);
        }
        while !self.has_both_ports() {
            let retry_at = system::now() + RETRY_INTERVAL;
            while system::now() < retry_at {
                self.do_housekeeping(system::now());
                if self.poll_ports(Some(retry_at), [false; 2])? == Next::Stop {
                    return Ok(Next::Stop);
                }
                for attachment in self.attachments.iter_mut().filter(|it| it.worth_reading) {
                    attachment.attempt(&mut self.reporter, |port| port.read(buffer).map(drop));
                }
            }
            self.reopen_closed_ports()?;
        }
        self.discard_input();
        Ok(Next::Continue)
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
        let is_keyed = self.attachments.iter().flat_map(|it| &it.port).any(Port::is_keyed);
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
