//! Evens out the delays of a DNP3 time synchronisation.
//!
//! The master measures a round trip, and adds half of it to the time that it then writes. That is
//! right only if the write takes the mean of the two earlier delays, and it is the longest frame.
//! So at the field unit the response waits until that mean is more than the write can need, and the
//! write waits for the rest. Each delay runs from a frame's first bit in to its first bit out. Keying adds the same
//! to all three, and is left out.

use std::time::Duration;

use sspp::Instant;

use crate::engine::queue::Wait;
use crate::engine::stream::Streamer;
use crate::engine::{Role, Settings};
use crate::scada::Frame;
use crate::scada::dnp3::{self, function};

const RESPONSE_LEN: usize = 23;
const WRITE_LEN: usize = 25;
const ESCAPE_MARGIN_LEN: usize = 6;

/// The master unit's part. The field unit cannot see how long a request waited for the line.
pub(in crate::engine) struct DelayMeasurement {
    streamer: Streamer,
    character_time: Duration,
    /// What the latest request waited, if it is a measurement.
    waited: Option<Duration>,
}

impl DelayMeasurement {
    pub fn new(settings: &Settings) -> Self {
        let character_time = settings.plaintext.character_time();
        Self { streamer: Streamer::new(settings), character_time, waited: None }
    }

    /// If so, the response waits for its tag, as the field unit expects.
    pub fn is_under_way(&self) -> bool {
        self.waited.is_some()
    }

    fn usual_start(&self, began_at: Instant, len: usize) -> Instant {
        began_at - self.character_time + self.streamer.dnp3_start_lag(len)
    }

    pub fn note_sent(&mut self, request: &Frame, wait: Wait) {
        let until_ready =
            wait.since.since(self.usual_start(request.began_at, request.octets.len()));
        self.waited = match dnp3::function_code(&request.octets) {
            Some(function::DELAY_MEASURE) => {
                Some(until_ready + wait.total.saturating_sub(wait.keying))
            }
            None | Some(function::CONFIRM) => self.waited,
            Some(_) => None,
        };
    }

    pub fn write_not_before(&self, began_at: Instant, frame: Option<&Frame>) -> Option<Instant> {
        let may_be_write =
            frame.is_none_or(|f| dnp3::function_code(&f.octets) == Some(function::WRITE));
        let waited = self.waited.filter(|&waited| may_be_write && waited > self.character_time)?;
        Some(self.usual_start(began_at, WRITE_LEN) + waited / 2)
    }
}

#[derive(Clone, Copy)]
enum Stage {
    Idle,
    Asked { address: u16, out_delay: Duration },
    Answered { address: u16, mean_delay: Duration },
}

/// The field unit's part.
pub(in crate::engine) struct TimeSync {
    /// The master unit's, which is taken to have ports like ours.
    far_streamer: Streamer,
    character_time: Duration,
    response_time: Duration,
    longest_write_delay: Duration,
    stage: Stage,
}

impl TimeSync {
    pub fn new(settings: &Settings) -> Self {
        let far_streamer = Streamer::new(&Settings { role: Role::Master, ..settings.clone() });
        let message_time =
            |len, extra| settings.ciphertext.characters(settings.message_len(len) + extra);
        Self {
            character_time: settings.plaintext.character_time(),
            response_time: message_time(RESPONSE_LEN, 0),
            longest_write_delay: far_streamer.dnp3_start_lag(WRITE_LEN)
                + message_time(WRITE_LEN, ESCAPE_MARGIN_LEN),
            far_streamer,
            stage: Stage::Idle,
        }
    }

    /// If so, no frame goes early in either direction.
    pub fn is_under_way(&self) -> bool {
        !matches!(self.stage, Stage::Idle)
    }

    /// It began to go out this long after its message began.
    pub fn note_request(&mut self, request: &[u8], after: Duration) {
        let out_delay = self.far_streamer.dnp3_start_lag(request.len()) + after;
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

    pub fn note_sent(&mut self, frame: &Frame, message_time: Duration) {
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
        is_write.then(|| began_at + delay - self.far_streamer.dnp3_start_lag(request.len()))
    }
}
