//! At a field unit: which of the frames on the devices' bus are for our master.

use sspp::Instant;

use super::frame::{MAX_ADDRESS, destination, is_from_master, source};
use super::sequence::Sequence;
use super::time_sync::TimeSync;
use crate::scada::frame::Frame;
use crate::scada::transactions::{
    DeviceFrame, DeviceState, Handover, LineFrame, Match, Rejection, Sent, Timing, Transactions,
    Verdict,
};

pub(super) struct Field {
    is_multi_drop: bool,
    /// The source and destination of our master's latest request.
    asked: Option<(u16, u16)>,
    other_master: Option<u16>,
    sequence: Sequence,
    time_sync: TimeSync,
}

impl Field {
    pub fn new(timing: Timing) -> Self {
        Self {
            is_multi_drop: timing.is_multi_drop,
            asked: None,
            other_master: None,
            sequence: Sequence::NONE,
            time_sync: TimeSync::new(timing),
        }
    }

    fn is_others_request(&self, frame: &[u8]) -> bool {
        // Some outstations set the direction bit too.
        let is_not_for = |(master, _)| destination(frame).is_some_and(|to| to != master);
        self.is_multi_drop && is_from_master(frame) && self.asked.is_some_and(is_not_for)
    }
}

impl Transactions for Field {
    fn may_stream(&self, _: DeviceFrame) -> bool {
        !self.time_sync.is_under_way()
    }

    fn match_frame(&self, DeviceFrame { octets, .. }: DeviceFrame) -> Result<Match, Rejection> {
        let may_be_for = |other| destination(octets).is_none_or(|to| to == other);
        if self.other_master.is_some_and(may_be_for) || self.is_others_request(octets) {
            return Err(Rejection::OtherMaster);
        }
        let is_answer =
            self.asked.is_none_or(|(_, to)| to > MAX_ADDRESS || source(octets) == Some(to));
        Ok(Match { number: None, is_answer })
    }

    fn on_device_frame(&mut self, frame: &Frame) {
        if self.is_others_request(&frame.octets) {
            let ours = self.asked.map(|(master, _)| master);
            self.other_master = source(&frame.octets).filter(|&source| Some(source) != ours);
        }
    }

    fn not_before(&self, _: Instant, frame: Option<&Frame>) -> Option<Instant> {
        self.time_sync.response_not_before(frame?)
    }

    fn sequence_until(&self) -> Option<Instant> {
        self.sequence.open.map(|(_, until)| until)
    }

    fn on_sent(&mut self, sent: &Sent) {
        self.time_sync.on_sent(sent.frame, sent.message_time);
    }

    fn may_release_early(&self) -> bool {
        !self.time_sync.is_under_way()
    }

    fn check(
        &self,
        request: LineFrame,
        device: DeviceState,
        now: Instant,
    ) -> Result<Verdict, Rejection> {
        let until = self.time_sync.write_not_before(request.octets, request.began_at);
        let is_held = until > Some(now) && !device.has_start;
        Ok(if is_held { Verdict::Hold(until) } else { Verdict::Pass })
    }

    fn on_delivered(&mut self, request: LineFrame, handover: Handover, now: Instant) -> bool {
        let LineFrame { octets, began_at, .. } = request;
        self.asked = source(octets).zip(destination(octets));
        self.other_master.take_if(|&mut other| Some(other) == source(octets));
        self.time_sync.on_request(octets, handover.started_at.since(began_at));
        self.sequence.on_request(octets, now);
        false
    }

    fn asked_at(&self) -> Instant {
        self.sequence.asked_at
    }
}
