//! An answer does not say which request it is for, so a late one would pass for the next one's. The
//! units number them. On a balanced line either device may ask, so both units do the same.

use std::time::Duration;

use sspp::Instant;

use super::frame::{function, is_answered, is_primary};
use crate::scada::frame::Frame;
use crate::scada::transactions::{
    DeviceFrame, DeviceState, Handover, LineFrame, Match, Rejection, Sent, Transactions, UNASKED,
    Verdict, Via, Wait,
};

/// A device that sends its next request sooner than this has not waited for an answer at all.
const MIN_TIMEOUT: Duration = Duration::from_millis(100);

/// The latest from our device.
struct Request {
    number: u8,
    ended_at: Instant,
    /// Where it went, once it has.
    via: Option<Via>,
    is_answered: bool,
}

pub(super) struct Station {
    last_number: u8,
    latest: Option<Request>,
    /// The number of the request before, if the device waited for its answer in vain.
    given_up: Option<u8>,
    /// The number of the latest request to our device, and the first position that could answer it.
    delivered: (u8, u64),
}

impl Station {
    pub fn new(last_number: u8) -> Self {
        Self { last_number, latest: None, given_up: None, delivered: (UNASKED, 0) }
    }

    fn following_number(&self) -> u8 {
        self.last_number.wrapping_add(1).max(UNASKED + 1)
    }
}

impl Transactions for Station {
    /// Its control field decides its number.
    fn may_stream(&self, frame: DeviceFrame) -> bool {
        function(frame.octets).is_some()
    }

    fn match_frame(&self, frame: DeviceFrame) -> Result<Match, Rejection> {
        let (is_answer, (asked_number, answers_from)) = (!is_primary(frame.octets), self.delivered);
        let number = match is_answer {
            true if frame.position < answers_from => return Err(Rejection::Late),
            true => asked_number,
            false if is_answered(frame.octets) => self.following_number(),
            false => UNASKED,
        };
        Ok(Match { number: Some(number), is_answer })
    }

    /// A master may broadcast while it waits for an answer.
    fn on_device_frame(&mut self, frame: &Frame) {
        if is_answered(&frame.octets) {
            let has_timed_out = |before: &Request| frame.began_at >= before.ended_at + MIN_TIMEOUT;
            self.given_up = self.latest.take().filter(has_timed_out).map(|before| before.number);
            self.last_number = self.following_number();
            let (number, ended_at) = (self.last_number, frame.ended_at);
            self.latest = Some(Request { number, ended_at, via: None, is_answered: false });
        }
    }

    /// Two requests that reached a device together would leave it unclear which it answers.
    fn check_waiting(&self, frame: &[u8], number: u8, _: Wait) -> Result<(), Rejection> {
        match is_primary(frame) {
            true if self.given_up == Some(number) => Err(Rejection::Superseded),
            false if number != self.delivered.0 => Err(Rejection::Late),
            _ => Ok(()),
        }
    }

    fn on_sent(&mut self, sent: &Sent) {
        let is_it = |latest: &&mut Request| Some(latest.number) == sent.number;
        if let Some(latest) = self.latest.as_mut().filter(is_it) {
            latest.via = Some(sent.via).filter(|_| is_primary(&sent.frame.octets)).or(latest.via);
        }
    }

    fn awaits_answer_from(&self, via: Via) -> bool {
        self.latest.as_ref().is_some_and(|latest| latest.via == Some(via) && !latest.is_answered)
    }

    fn check(
        &self,
        frame: LineFrame,
        device: DeviceState,
        _: Instant,
    ) -> Result<Verdict, Rejection> {
        if is_primary(frame.octets) {
            return Ok(Verdict::Pass);
        }
        let is_wanted = self.latest.as_ref().is_none_or(|latest| match frame.number {
            Some(UNASKED) => latest.is_answered,
            number => (number, Some(frame.via)) == (Some(latest.number), latest.via),
        });
        // The frame that is arriving may be a new request, whose answer this would pass for.
        let verdict = if device.is_sending { Verdict::Hold(None) } else { Verdict::Pass };
        is_wanted.then_some(verdict).ok_or(Rejection::Late)
    }

    fn on_delivered(&mut self, frame: LineFrame, handover: Handover, _: Instant) -> bool {
        let is_answer = !is_primary(frame.octets);
        if is_answered(frame.octets) {
            self.delivered = (frame.number.unwrap_or(UNASKED), handover.device_position);
        }
        self.latest.iter_mut().for_each(|latest| latest.is_answered |= is_answer);
        is_answer
    }
}
