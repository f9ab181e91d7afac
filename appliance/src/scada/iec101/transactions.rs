//! An answer does not say which request it is for, so a late one would pass for the answer to the
//! next. The master unit numbers each request, and the field unit returns that number.

use std::ops::RangeInclusive;

use sspp::Instant;

use super::frame::{is_answered, is_primary};
use crate::scada::frame::{Frame, Octets};
use crate::scada::transactions::{
    DeviceFrame, DeviceState, Handover, LineFrame, Match, Rejection, Sent, Transactions, UNASKED,
    Verdict, Via,
};

/// The master's latest request, until something answers it.
struct Request {
    octets: Octets,
    /// Its place in the master's output.
    position: u64,
    /// Where it went, and the numbers of its first and latest tries. Any try's answer will do.
    sent: Option<(Via, RangeInclusive<u8>)>,
}

pub(super) struct Master {
    last_number: u8,
    request: Option<Request>,
}

impl Master {
    pub fn new(last_number: u8) -> Self {
        Self { last_number, request: None }
    }
}

impl Request {
    fn has_number(&self, number: u8) -> bool {
        self.sent.as_ref().is_some_and(|(_, tries)| {
            let since_first = |number: u8| number.wrapping_sub(*tries.start());
            number != UNASKED && since_first(number) <= since_first(*tries.end())
        })
    }
}

impl Transactions for Master {
    /// A master may broadcast while it waits for an answer.
    fn on_device_frame(&mut self, &Frame { ref octets, position, .. }: &Frame) {
        if is_answered(octets) {
            let sent = self.request.take().filter(|it| it.octets == *octets).and_then(|it| it.sent);
            self.request = Some(Request { octets: octets.clone(), position, sent });
        }
    }

    fn next_number(&mut self) -> Option<u8> {
        self.last_number = self.last_number.wrapping_add(1).max(UNASKED + 1);
        Some(self.last_number)
    }

    fn on_sent(&mut self, &Sent { frame, via, number, .. }: &Sent) {
        if let Some(request) = self.request.as_mut().filter(|it| it.position == frame.position) {
            let number = number.unwrap_or_default();
            let first = request.sent.as_ref().map_or(number, |(_, tries)| *tries.start());
            request.sent = Some((via, first..=number));
        }
    }

    fn awaits_answer_from(&self, via: Via) -> bool {
        self.request.as_ref().and_then(|it| it.sent.as_ref()).is_some_and(|(to, _)| *to == via)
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
        if self
            .request
            .as_ref()
            .zip(frame.number)
            .is_some_and(|(it, number)| !it.has_number(number))
        {
            return Err(Rejection::Late);
        }
        // The frame that is arriving may be a new request, whose answer this would pass for.
        Ok(if device.is_sending { Verdict::Hold(None) } else { Verdict::Pass })
    }

    fn on_delivered(&mut self, frame: LineFrame, _: Handover, _: Instant) -> bool {
        let is_answer = !is_primary(frame.octets);
        if is_answer && self.awaits_answer_from(frame.via) {
            self.request = None;
        }
        is_answer
    }
}

#[derive(Default)]
pub(super) struct Field {
    /// Of the request that is yet to be answered, and the earliest position of its answer.
    asked: Option<(u8, u64)>,
}

impl Transactions for Field {
    fn match_frame(&self, frame: DeviceFrame) -> Result<Match, Rejection> {
        let asked = self.asked.filter(|&(_, from)| frame.position >= from);
        let number = Some(asked.map_or(UNASKED, |(number, _)| number));
        Ok(Match { number, is_answer: !is_primary(frame.octets) })
    }

    fn on_device_frame(&mut self, frame: &Frame) {
        self.asked.take_if(|&mut (_, from)| frame.position >= from && !is_primary(&frame.octets));
    }

    fn on_delivered(&mut self, frame: LineFrame, handover: Handover, _: Instant) -> bool {
        if is_answered(frame.octets) {
            self.asked = frame.number.map(|number| (number, handover.device_position));
        }
        false
    }
}
