//! Suite 2: releasing a frame while its message is still arriving, before the MAC is known.

use std::time::Duration;

use sspp::{BLOCK_LEN, Endpoint, Instant};

use super::device_port::DevicePort;
use super::settings::Settings;
use crate::scada::{Grammar, Prefix, dnp3};
use crate::serial::SerialFormat;

/// A Modbus frame starts late enough to ride out escapes, which lengthen the message at random,
/// and UARTs that differ in speed: this many characters, and one for each so many still to come.
const MARGIN_CHARACTERS: usize = 4;
const MARGIN_DIVISOR: usize = 32;
/// And this long, for the scheduling of both units.
const MARGIN_TIME: Duration = Duration::from_millis(20);
/// After a Modbus frame has broken its length rule, none is released early for this long.
const HOLDBACK_AFTER_MISLEADING: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// No message, or none of this one is fit to release.
    Idle,
    Waiting {
        start_at: Instant,
    },
    Releasing {
        started_at: Instant,
    },
    Delivered,
    Spoilt,
    /// This message waits for its MAC, whatever it holds.
    Held,
}

/// How much of a message's frame went out early.
#[derive(Clone, Copy)]
pub(super) enum Released {
    Nothing,
    Part,
    Whole,
}

pub(super) struct EarlyRelease {
    grammar: Grammar,
    line: SerialFormat,
    /// `None` where a frame could never be kept free of gaps, and needs to be.
    allowed_from: Option<Instant>,
    stage: Stage,
    /// The frame as far as it has been decrypted.
    frame: Vec<u8>,
    frame_len: usize,
    released_len: usize,
    deadline: Instant,
}

impl EarlyRelease {
    pub fn new(settings: &Settings, grammar: Grammar) -> Self {
        // A site could have the start of its frame released, with another site's frame inside it.
        let is_allowed = !settings.is_multi_drop_master() && settings.can_release_early(grammar);
        Self {
            grammar,
            line: settings.ciphertext,
            allowed_from: is_allowed.then_some(Instant::ORIGIN),
            stage: Stage::Idle,
            frame: Vec::new(),
            frame_len: 0,
            released_len: 0,
            deadline: Instant::ORIGIN,
        }
    }

    /// Takes the payload so far. A block that fails the frame's own checks is never released.
    pub fn take_blocks(
        &mut self,
        payload: &[u8],
        may_be_last: bool,
        deadline: Instant,
        port: &mut DevicePort,
        now: Instant,
    ) {
        if matches!(self.stage, Stage::Delivered | Stage::Spoilt | Stage::Held)
            || self.allowed_from.is_none_or(|from| now < from)
        {
            return;
        }
        let (Prefix::Complete { len } | Prefix::Partial { len: Some(len) }) =
            self.grammar.examine(payload)
        else {
            return self.stop(port);
        };
        self.frame.clear();
        self.frame.extend(payload.iter().take(len));
        (self.frame_len, self.deadline) = (len, deadline);
        if !self.is_releasing() {
            self.stage = self.first_stage(may_be_last, port.transmitter.format, now);
        }
    }

    pub fn is_releasing(&self) -> bool {
        matches!(self.stage, Stage::Releasing { .. })
    }

    /// The start of a frame of which nothing has gone out yet.
    pub fn waiting_frame(&self) -> Option<&[u8]> {
        matches!(self.stage, Stage::Waiting { .. }).then_some(&self.frame)
    }

    /// The message in progress, of which nothing has gone out, waits for its MAC.
    pub fn hold(&mut self) {
        self.stage = Stage::Held;
    }

    /// Once all that we have is out, it is the next block that must be fresh.
    fn gives_up_at(&self) -> Instant {
        self.deadline + self.line.characters(if self.is_releasing() { BLOCK_LEN } else { 0 })
    }

    fn first_stage(&self, may_be_last: bool, plaintext: SerialFormat, now: Instant) -> Stage {
        let missing = self.frame_len - self.frame.len();
        if self.grammar == Grammar::Dnp3 || missing == 0 {
            return Stage::Waiting { start_at: now };
        }
        // The frame may be shorter than its length rule says.
        if may_be_last {
            return Stage::Idle;
        }
        let next_block_due = self.line.characters(BLOCK_LEN + MARGIN_CHARACTERS)
            + self.line.characters(missing / MARGIN_DIVISOR)
            + MARGIN_TIME;
        Stage::Waiting { start_at: now + next_block_due - plaintext.characters(self.frame.len()) }
    }

    /// Releases what it can. Returns the frame and when it started, once the last of it is out.
    pub fn advance(
        &mut self,
        endpoint: &mut Endpoint,
        port: &mut DevicePort,
        now: Instant,
    ) -> Option<(&[u8], Instant)> {
        if now >= self.gives_up_at() {
            self.stop(port);
        }
        match self.stage {
            Stage::Waiting { start_at } if start_at.max(port.ready_at(now)) <= now => {
                let spent = endpoint.spend_unverified();
                self.stage = if spent { Stage::Releasing { started_at: now } } else { Stage::Idle };
            }
            Stage::Releasing { .. } if !port.can_continue(now) => self.stop(port),
            _ => {}
        }
        let Stage::Releasing { started_at } = self.stage else { return None };
        port.write(self.frame.get(self.released_len..).unwrap_or_default());
        self.released_len = self.frame.len();
        if self.released_len < self.frame_len {
            return None;
        }
        endpoint.unverified_delivered();
        self.stage = Stage::Delivered;
        Some((&self.frame, started_at))
    }

    /// Releases no more. A Modbus frame is spoilt by the silence that follows.
    pub fn stop(&mut self, port: &mut DevicePort) {
        match self.stage {
            Stage::Waiting { .. } => self.stage = Stage::Idle,
            Stage::Releasing { .. } => {
                self.frame.truncate(self.released_len);
                if self.grammar == Grammar::Dnp3 {
                    port.write(&dnp3::spoiling_tail(&self.frame));
                }
                self.stage = Stage::Spoilt;
            }
            Stage::Idle | Stage::Delivered | Stage::Spoilt | Stage::Held => {}
        }
    }

    pub fn end_message(&mut self, port: &mut DevicePort) -> Released {
        self.stop(port);
        self.released_len = 0;
        match std::mem::replace(&mut self.stage, Stage::Idle) {
            Stage::Delivered => Released::Whole,
            Stage::Spoilt => Released::Part,
            _ => Released::Nothing,
        }
    }

    /// A sender abandons a Modbus frame that outruns its length rule, and then sends it whole.
    /// Released early, that copy would be cut at the same place.
    pub fn hold_next(&mut self) {
        if self.grammar != Grammar::Dnp3 {
            self.stage = Stage::Held;
        }
    }

    /// The same frame would starve again, so its repeats must be held back to arrive at all.
    pub fn note_misled(&mut self, now: Instant) {
        if self.grammar != Grammar::Dnp3 {
            self.allowed_from = Some(now + HOLDBACK_AFTER_MISLEADING);
        }
    }

    pub fn next_deadline(&self, port: &DevicePort, now: Instant) -> Option<Instant> {
        match self.stage {
            Stage::Waiting { start_at } => Some(start_at.max(port.ready_at(now))),
            Stage::Releasing { .. } => Some(self.gives_up_at()),
            Stage::Idle | Stage::Delivered | Stage::Spoilt | Stage::Held => None,
        }
    }
}
