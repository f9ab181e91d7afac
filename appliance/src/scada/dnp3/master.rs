//! At the master unit. DNP3 numbers its own requests, so only their timing needs care.

use std::time::Duration;

use sspp::Instant;

use super::confirm::Confirms;
use super::frame::{function, function_code, is_answered, segment};
use super::sequence::Sequence;
use super::time_sync::WRITE_LEN;
use crate::scada::frame::Frame;
use crate::scada::timeouts::Timeouts;
use crate::scada::transactions::{
    Handover, LineFrame, Rejection, Sent, Timing, Transactions, Wait,
};

pub(super) struct Master {
    timing: Timing,
    sequence: Sequence,
    confirms: Confirms,
    timeouts: Timeouts,
    /// What the latest request waited for the line, if it is a delay measurement. The field unit
    /// cannot see that, so we make the write of the time wait half as long.
    measurement_wait: Option<Duration>,
}

impl Master {
    pub fn new(timing: Timing) -> Self {
        Self {
            timing,
            sequence: Sequence::NONE,
            confirms: Confirms::default(),
            timeouts: Timeouts::default(),
            measurement_wait: None,
        }
    }

    fn usual_start(&self, began_at: Instant, len: usize) -> Instant {
        began_at - self.timing.plaintext.character_time() + (self.timing.start_lag)(len)
    }
}

impl Transactions for Master {
    fn on_device_frame(&mut self, request: &Frame) {
        if self.timing.takes_turns && is_answered(&request.octets) {
            self.timeouts.on_request(request);
        }
    }

    /// Anything but a read has an effect even if nobody awaits its answer.
    fn check_waiting(&self, request: &Frame, _: Option<u8>, _: Wait) -> Result<(), Rejection> {
        let is_read =
            function_code(&request.octets) == Some(function::READ) && is_answered(&request.octets);
        if is_read && self.timeouts.has_given_up(request) {
            Err(Rejection::Superseded)
        } else {
            Ok(())
        }
    }

    fn not_before(&self, began_at: Instant, frame: Option<&Frame>) -> Option<Instant> {
        let may_be_write = frame.is_none_or(|f| function_code(&f.octets) == Some(function::WRITE));
        let wait = self.measurement_wait.filter(|_| may_be_write)?;
        (wait > self.timing.plaintext.character_time())
            .then(|| self.usual_start(began_at, WRITE_LEN) + wait / 2)
    }

    fn opens_sequence(&self, request: &[u8]) -> bool {
        Sequence::is_opened_by(request)
    }

    fn sequence_until(&self) -> Option<Instant> {
        self.sequence.open.map(|(_, until)| until).max(self.confirms.awaited_until())
    }

    fn on_sent(&mut self, &Sent { frame, wait, until, .. }: &Sent) {
        let until_ready = wait.since.since(self.usual_start(frame.began_at, frame.octets.len()));
        self.measurement_wait = match function_code(&frame.octets) {
            Some(function::DELAY_MEASURE) => {
                Some((until_ready + wait.total).saturating_sub(wait.keying))
            }
            None | Some(function::CONFIRM) => self.measurement_wait,
            Some(_) => None,
        };
        self.sequence.on_request(&frame.octets, until);
        self.confirms.on_sent(&frame.octets, until);
    }

    /// The field unit counts on the response to a measurement waiting for its tag.
    fn may_release_early(&self) -> bool {
        self.measurement_wait.is_none()
    }

    fn on_delivered(&mut self, response: LineFrame, handover: Handover, _: Instant) -> bool {
        self.confirms.on_response(response.octets, handover.left_at);
        segment(response.octets).is_some_and(|segment| segment.last)
    }

    fn asked_at(&self) -> Instant {
        self.sequence.asked_at
    }
}
