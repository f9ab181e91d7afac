//! Releasing a frame while its message is still arriving. A [`Policy`](super::policy::Policy) makes
//! the choices. The frame waits, goes out, and is then delivered or spoilt.

use std::time::Duration;

use sspp::Instant;

use super::Device;
use super::policy::{Cause, Clearance, Outcome, Payload, Readiness, Stage, Verified};
use crate::engine::port::Lag;
use crate::scada::Octets;

impl Device {
    pub fn take_unverified(&mut self, payload: Payload, now: Instant) {
        let is_over = matches!(self.early.stage, Stage::Delivered | Stage::Spoilt(_) | Stage::Held);
        if is_over {
            return;
        }
        if let Err(cause) = self.policy.take(&mut self.early, payload, &self.port, now) {
            self.stop_release(cause, now);
        }
    }

    pub fn on_line_read(&mut self, len: usize, lag: Option<Lag>) {
        self.policy.on_line_read(len, lag);
    }

    pub fn replan_release(&mut self, to_come: usize, lag: Option<Lag>, now: Instant) {
        if matches!(self.early.stage, Stage::Waiting { .. }) {
            self.policy.replan(&mut self.early, to_come, lag, now);
        }
    }

    pub fn is_releasing(&self) -> bool {
        self.early.is_releasing()
    }

    /// The start of a frame that is waiting to go out early, or is going.
    pub fn early_head(&self) -> Option<&[u8]> {
        let (stage, octets) = (self.early.stage, &self.early.octets);
        matches!(stage, Stage::Waiting { .. } | Stage::Releasing { .. })
            .then(|| octets.get(..self.policy.head_len()).unwrap_or(octets))
    }

    fn start_at(&self, now: Instant) -> Option<Instant> {
        let Stage::Waiting { start_at } = self.early.stage else { return None };
        Some(start_at?.max(self.policy.port_ready_at(&self.port, now)))
    }

    /// Releases what it can. Returns the frame and when it started, once the last of it is out.
    pub fn release(
        &mut self,
        clearance: Clearance,
        mut claim: impl FnMut() -> bool,
        now: Instant,
    ) -> Option<(Octets, Instant)> {
        if matches!(self.early.stage, Stage::Waiting { .. }) {
            let could_pass = clearance.could_pass && self.steadiness.is_steady();
            let clearance = Clearance { could_pass, ..clearance };
            let is_due = clearance.is_next && self.start_at(now).is_some_and(|at| at <= now);
            let is_bus_quiet = is_due && self.bus.is_quiet(&self.framer, now);
            let begins = match self.policy.readiness(&self.early, clearance, is_bus_quiet) {
                Readiness::Ready if is_due => {
                    now < self.early.deadline
                        && self.policy.begin(&self.early, clearance, &mut claim)
                }
                Readiness::Ready | Readiness::NotYet => return None,
                Readiness::Never => false,
            };
            self.early.stage =
                if begins { Stage::Releasing { started_at: now } } else { Stage::Held };
        } else if let Err(cause) = self.check_release(clearance, now) {
            self.stop_release(cause, now);
        }
        let Stage::Releasing { started_at } = self.early.stage else { return None };
        if let Err(cause) = self.feed(now) {
            self.stop_release(cause, now);
        }
        (self.early.released_len == self.early.len).then(|| {
            self.early.stage = Stage::Delivered;
            (Octets::from_slice(&self.early.octets), started_at)
        })
    }

    fn check_release(&self, clearance: Clearance, now: Instant) -> Result<(), Cause> {
        self.policy.check(&self.early, clearance, &self.port, now)?;
        (now < self.policy.gives_up_at(&self.early, &self.port, now))
            .then_some(())
            .ok_or(Cause::Gap)
    }

    fn feed(&mut self, now: Instant) -> Result<(), Cause> {
        let Self { policy, early, port, .. } = self;
        while let Some(&octet) = early.octets.get(early.released_len) {
            if !policy.admit(octet, early, port, now)? {
                break;
            }
            port.write(&[octet]);
            early.released_len += 1;
        }
        Ok(())
    }

    /// Releases no more of this message.
    fn stop_release(&mut self, cause: Cause, now: Instant) {
        match self.early.stage {
            Stage::Waiting { .. } => self.early.stage = Stage::Held,
            Stage::Releasing { .. } => {
                self.policy.spoil(&self.early, &mut self.port, now);
                self.early.stage = Stage::Spoilt(cause);
            }
            _ => {}
        }
    }

    /// Ends a message that has been accepted, and that `has_slipped` if it came unevenly.
    pub fn finish_release(
        &mut self,
        frame: &[u8],
        clearance: Clearance,
        has_slipped: bool,
        now: Instant,
    ) -> Outcome {
        self.steadiness.on_verified(has_slipped);
        let outcome = match self.early.stage {
            Stage::Delivered => Outcome::Delivered,
            Stage::Releasing { started_at } => {
                match self.policy.complete(&self.early, frame, clearance, &mut self.port, now) {
                    Ok(()) => Outcome::Completed { started_at },
                    Err(cause) => {
                        self.stop_release(cause, now);
                        Outcome::Unsent
                    }
                }
            }
            _ => Outcome::Unsent,
        };
        let verified =
            Verified { frame, request: clearance.request, steadiness: &mut self.steadiness, now };
        let loss = self.policy.on_verified(&self.early, verified, &mut self.port);
        self.early.reset(Stage::Idle);
        loss.map_or(outcome, Outcome::Lost)
    }

    /// Ends a message that has not been accepted, or that holds no frame.
    pub fn fail_release(&mut self, now: Instant) {
        self.stop_release(Cause::Other, now);
        let next = self.policy.on_failed(&self.early, &mut self.port);
        self.early.reset(next);
    }

    /// The next daemon will know nothing of what this one has begun or spoilt.
    pub fn close(&mut self, now: Instant) {
        self.stop_release(Cause::Other, now);
        self.port.write(&self.policy.close());
    }

    /// How long the line can go unread, for the sake of this frame.
    pub fn line_slack(&self, now: Instant) -> Duration {
        self.policy.line_slack(&self.early, &self.port, now)
    }

    pub(super) fn release_deadline(&self, now: Instant) -> Option<Instant> {
        let gives_up_at = || self.policy.gives_up_at(&self.early, &self.port, now);
        let acts_at = || self.policy.resumes_at().map_or(gives_up_at(), |at| at.min(gives_up_at()));
        self.start_at(now).filter(|&at| at > now).or(self.is_releasing().then(acts_at))
    }
}
