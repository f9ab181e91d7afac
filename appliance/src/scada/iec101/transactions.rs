//! An answer does not say which request it is for, so a late one would pass for the next one's. The
//! units number them. On a balanced line either device may ask, so both units do the same.

use sspp::Instant;

use super::frame::{function, is_answered, is_primary};
use crate::scada::frame::Frame;
use crate::scada::timeouts::Timeouts;
use crate::scada::transactions::{
    DeviceFrame, DeviceState, Handover, LineFrame, Match, Rejection, Sent, Transactions, UNASKED,
    Verdict, Via, Wait,
};

/// The latest from our device.
struct Request {
    number: u8,
    /// Where it went, once it has.
    via: Option<Via>,
    is_answered: bool,
}

pub(super) struct Station {
    last_number: u8,
    latest: Option<Request>,
    timeouts: Timeouts,
    /// The number of the latest request to our device, and the first position that could answer it.
    delivered: (u8, u64),
}

impl Station {
    pub fn new(last_number: u8) -> Self {
        Self { last_number, latest: None, timeouts: Timeouts::default(), delivered: (UNASKED, 0) }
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
            self.timeouts.on_request(frame);
            self.last_number = self.following_number();
            self.latest = Some(Request { number: self.last_number, via: None, is_answered: false });
        }
    }

    /// Two requests that reached a device together would leave it unclear which it answers.
    fn check_waiting(&self, frame: &Frame, number: Option<u8>, _: Wait) -> Result<(), Rejection> {
        if is_answered(&frame.octets) && self.timeouts.has_given_up(frame) {
            return Err(Rejection::Superseded);
        }
        (is_primary(&frame.octets) || number == Some(self.delivered.0))
            .then_some(())
            .ok_or(Rejection::Late)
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
