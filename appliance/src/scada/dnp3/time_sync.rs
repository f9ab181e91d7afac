//! Evens out the delays of a time synchronisation, at the field unit.
//!
//! The master measures a round trip, and adds half of it to the time that it then writes. That is
//! right only if the write takes the mean of the two earlier delays, and it is the longest frame.
//! So the response waits until that mean is more than the write can need, and the write waits for
//! the rest. Each delay runs from a frame's first bit in to its first bit out. Keying adds the same
//! to all three, and is left out. The master unit is taken to have ports like ours.

use std::time::Duration;

use sspp::Instant;

use super::frame::{self as dnp3, function};
use crate::scada::frame::Frame;
use crate::scada::transactions::Timing;

const RESPONSE_LEN: usize = 23;
pub(super) const WRITE_LEN: usize = 25;
const ESCAPE_MARGIN_LEN: usize = 6;

pub(super) fn may_be_part(request: &[u8]) -> bool {
    match dnp3::function_code(request) {
        Some(function::WRITE) => request.len() == WRITE_LEN,
        code => matches!(code, Some(function::DELAY_MEASURE | function::RECORD_CURRENT_TIME)),
    }
}

#[derive(Clone, Copy)]
enum Stage {
    Idle,
    Asked { address: u16, out_delay: Duration },
    Answered { address: u16, mean_delay: Duration },
}

pub(super) struct TimeSync {
    start_lag: Box<dyn Fn(usize) -> Duration>,
    character_time: Duration,
    response_time: Duration,
    longest_write_delay: Duration,
    stage: Stage,
}

impl TimeSync {
    pub fn new(Timing { plaintext, ciphertext, start_lag, message_time, .. }: Timing) -> Self {
        Self {
            character_time: plaintext.character_time(),
            response_time: message_time(RESPONSE_LEN),
            longest_write_delay: start_lag(WRITE_LEN)
                + message_time(WRITE_LEN)
                + ciphertext.characters(ESCAPE_MARGIN_LEN),
            start_lag,
            stage: Stage::Idle,
        }
    }

    /// If so, no frame goes early in either direction.
    pub fn is_under_way(&self) -> bool {
        !matches!(self.stage, Stage::Idle)
    }

    /// It began to go out this long after its message began.
    pub fn on_request(&mut self, request: &[u8], after: Duration) {
        let out_delay = (self.start_lag)(request.len()) + after;
        self.stage = match (dnp3::function_code(request), dnp3::destination(request)) {
            (Some(function::DELAY_MEASURE), Some(address)) => Stage::Asked { address, out_delay },
            (None | Some(function::CONFIRM), _) => self.stage,
            _ => Stage::Idle,
        };
    }

    /// The earliest start for the message of a whole frame from the device.
    pub fn response_not_before(&self, frame: &Frame) -> Option<Instant> {
        let Stage::Asked { address, out_delay } = self.stage else { return None };
        let is_response = dnp3::source(&frame.octets) == Some(address)
            && dnp3::function_code(&frame.octets) == Some(function::RESPONSE);
        let wait = (self.longest_write_delay * 2).saturating_sub(out_delay + self.response_time);
        is_response.then(|| frame.ended_at.max(frame.began_at - self.character_time + wait))
    }

    pub fn on_sent(&mut self, frame: &Frame, message_time: Duration) {
        if let (Stage::Asked { address, out_delay }, Some(ready_at)) =
            (self.stage, self.response_not_before(frame))
        {
            let back_delay = ready_at.since(frame.began_at - self.character_time) + message_time;
            self.stage = Stage::Answered { address, mean_delay: (out_delay + back_delay) / 2 };
        }
    }

    /// For a whole request, whose message began at this time.
    pub fn write_not_before(&self, request: &[u8], began_at: Instant) -> Option<Instant> {
        let Stage::Answered { address, mean_delay } = self.stage else { return None };
        let is_write = dnp3::destination(request) == Some(address)
            && dnp3::function_code(request) == Some(function::WRITE);
        // A response that was held up must not hold the write up for as long.
        let delay = mean_delay.min(self.longest_write_delay * 2);
        is_write.then(|| began_at + delay - (self.start_lag)(request.len()))
    }
}
