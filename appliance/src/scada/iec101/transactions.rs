//! The link layer has its own frame count, so the units only note who has been asked.

use sspp::Instant;

use super::frame::{is_answered, is_primary};
use crate::scada::frame::Frame;
use crate::scada::transactions::{
    DeviceFrame, DeviceState, Handover, LineFrame, Match, Rejection, Sent, Transactions, Verdict,
    Via,
};

pub(super) struct Master {
    is_multi_drop: bool,
    /// Where the master's latest request went, until something answers it.
    asked: Option<Via>,
    /// That request's place in the master's output.
    position: Option<u64>,
}

impl Master {
    pub fn new(is_multi_drop: bool) -> Self {
        Self { is_multi_drop, asked: None, position: None }
    }
}

impl Transactions for Master {
    /// A master may broadcast while it waits for an answer.
    fn on_device_frame(&mut self, frame: &Frame) {
        if is_answered(&frame.octets) {
            (self.asked, self.position) = (None, Some(frame.position));
        }
    }

    fn on_sent(&mut self, sent: &Sent) {
        if self.position == Some(sent.frame.position) {
            self.asked = Some(sent.via);
        }
    }

    fn awaits_answer_from(&self, via: Via) -> bool {
        self.asked == Some(via)
    }

    /// The frame that is arriving may be for another site, whose answer this would pass for.
    fn check(
        &self,
        frame: LineFrame,
        device: DeviceState,
        _: Instant,
    ) -> Result<Verdict, Rejection> {
        let must_wait = self.is_multi_drop && device.is_sending && frame.octets.len() == 1;
        Ok(if must_wait { Verdict::Hold(None) } else { Verdict::Pass })
    }

    fn on_delivered(&mut self, frame: LineFrame, _: Handover, _: Instant) -> bool {
        let is_answer = !is_primary(frame.octets);
        self.asked.take_if(|&mut via| is_answer && via == frame.via);
        is_answer
    }
}

pub(super) struct Field;

impl Transactions for Field {
    fn match_frame(&self, frame: DeviceFrame) -> Result<Match, Rejection> {
        Ok(Match { number: None, is_answer: !is_primary(frame.octets) })
    }

    fn on_delivered(&mut self, _: LineFrame, _: Handover, _: Instant) -> bool {
        false
    }
}
