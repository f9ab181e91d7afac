//! Suite 2: each block goes to the device as it is decrypted, if it passes the frame's own checks.

use std::time::Duration;

use sspp::{BLOCK_LEN, Instant};

use super::paced::PacedPort;
use super::policy::{Cause, Clearance, EarlyFrame, Payload, Policy, Readiness, Stage, Verified};
use crate::engine::drop_reason::DropReason;
use crate::engine::event::Event;
use crate::engine::port::Lag;
use crate::engine::settings::Settings;
use crate::scada::release::ReleaseRules;
use crate::scada::{Grammar, Prefix};
use crate::serial::SerialFormat;

/// A frame that must have no gap starts late, to allow for escapes and UARTs that differ in speed.
/// The reserve is a fixed number of characters, plus a share of those still to come.
const MARGIN_CHARACTERS: usize = 4;
const MARGIN_DIVISOR: usize = 32;
/// And this long, for the scheduling of both units. A port that batches may need more than both.
const MARGIN_TIME: Duration = Duration::from_millis(20);
/// After such a frame has broken its length rule, none is released early for this long. The same
/// frame would starve again, so its repeats must be held back to arrive at all.
const HOLDBACK_AFTER_MISLEADING: Duration = Duration::from_secs(3600);

pub struct ByBlock {
    grammar: Grammar,
    rules: &'static dyn ReleaseRules,
    line: SerialFormat,
    allowed_from: Instant,
    lag: Duration,
}

impl ByBlock {
    pub fn new(settings: &Settings, rules: &'static dyn ReleaseRules) -> Self {
        let grammar = settings.grammar_from(settings.role.other());
        Self {
            grammar,
            rules,
            line: settings.ciphertext,
            allowed_from: Instant::ORIGIN,
            lag: Duration::ZERO,
        }
    }
}

impl Policy for ByBlock {
    fn take(
        &mut self,
        frame: &mut EarlyFrame,
        payload: Payload,
        port: &PacedPort,
        now: Instant,
    ) -> Result<(), Cause> {
        let len = match self.grammar.examine(payload.octets) {
            _ if now < self.allowed_from => return Ok(()),
            Prefix::Complete { len } | Prefix::Partial { len: Some(len) } => len,
            _ => return Err(Cause::Other),
        };
        frame.octets.clear();
        frame.octets.extend(payload.octets.iter().take(len));
        (frame.len, frame.deadline) = (len, payload.deadline);
        let missing = len - frame.octets.len();
        frame.stage = match frame.stage {
            stage @ Stage::Releasing { .. } => stage,
            _ if !port.ends_at_silence || missing == 0 => Stage::Waiting { start_at: Some(now) },
            // The frame may be shorter than its length rule says.
            _ if payload.may_be_whole => Stage::Idle,
            _ => {
                let margin = self.line.characters(MARGIN_CHARACTERS) + MARGIN_TIME;
                let margin = margin.max(self.lag + self.line.character_time());
                let next_block_at =
                    now + self.line.characters(BLOCK_LEN + missing / MARGIN_DIVISOR) + margin;
                let start_at = next_block_at - port.format.characters(frame.octets.len());
                Stage::Waiting { start_at: Some(start_at) }
            }
        };
        Ok(())
    }

    fn on_line_read(&mut self, _: usize, lag: Option<Lag>) {
        self.lag = lag.unwrap_or_default().any_octet;
    }

    fn readiness(&self, _: &EarlyFrame, clearance: Clearance, _: bool) -> Readiness {
        if clearance.could_pass { Readiness::Ready } else { Readiness::Never }
    }

    fn begin(&mut self, _: &EarlyFrame, _: Clearance, claim: &mut dyn FnMut() -> bool) -> bool {
        claim()
    }

    /// Once all that we have is out, it is the next block that must be fresh.
    fn gives_up_at(&self, frame: &EarlyFrame, _: &PacedPort, _: Instant) -> Instant {
        frame.deadline + self.line.characters(BLOCK_LEN)
    }

    fn check(
        &self,
        _: &EarlyFrame,
        _: Clearance,
        port: &PacedPort,
        now: Instant,
    ) -> Result<(), Cause> {
        port.can_continue(now).then_some(()).ok_or(Cause::Gap)
    }

    fn spoil(&mut self, frame: &EarlyFrame, port: &mut PacedPort, _: Instant) {
        port.write(&self.rules.spoiling_tail(frame.released()));
    }

    fn on_verified(
        &mut self,
        early: &EarlyFrame,
        verified: Verified,
        port: &mut PacedPort,
    ) -> Option<DropReason> {
        let (Stage::Spoilt(_), Verified { frame, steadiness, now, .. }) = (early.stage, verified)
        else {
            return None;
        };
        match self.grammar.examine(frame) {
            _ if !port.ends_at_silence => {}
            Prefix::Complete { len } if len == frame.len() => drop(steadiness.on_gap(false)),
            _ => self.allowed_from = now + HOLDBACK_AFTER_MISLEADING,
        }
        Some(DropReason::Starved)
    }

    /// A sender abandons a frame that outruns its length rule, and then sends it whole. Released
    /// early, that copy would be cut at the same place.
    fn on_failed(&mut self, frame: &EarlyFrame, port: &mut PacedPort) -> Stage {
        match frame.stage {
            Stage::Delivered => port.events.push_back(Event::ReleasedUnverified),
            Stage::Spoilt(_) => port.events.push_back(Event::Spoilt),
            _ => {}
        }
        if port.ends_at_silence && frame.stage != Stage::Delivered {
            Stage::Held
        } else {
            Stage::Idle
        }
    }

    /// The rest of a message that was partly released must not start it again.
    fn discard(&mut self, frame: &mut EarlyFrame, port: &mut PacedPort) {
        if frame.is_releasing() {
            port.write(&self.rules.spoiling_tail(frame.released()));
        }
        if frame.stage != Stage::Delivered {
            frame.reset(Stage::Held);
        }
    }
}
