//! At a DNP3 field unit: which of the frames on the devices' bus are for our master.

use super::time_sync::TimeSync;
use crate::engine::{Settings, Topology};
use crate::scada::dnp3;

pub(in crate::engine) struct Outstations {
    /// A pair carries all that it hears, as a cable would.
    filters: bool,
    /// The source and destination of our master's latest request.
    asked: Option<(u16, u16)>,
    other_master: Option<u16>,
    pub time_sync: TimeSync,
}

impl Outstations {
    pub fn new(settings: &Settings) -> Self {
        let filters = settings.topology != Topology::PointToPoint;
        Self { filters, asked: None, other_master: None, time_sync: TimeSync::new(settings) }
    }

    pub fn note_asked(&mut self, request: &[u8]) {
        self.asked = dnp3::source(request).zip(dnp3::destination(request));
        self.other_master.take_if(|&mut other| Some(other) == dnp3::source(request));
    }

    fn is_others_request(&self, frame: &[u8]) -> bool {
        // Some outstations set the direction bit too.
        let is_not_for = |(master, _)| dnp3::destination(frame).is_some_and(|to| to != master);
        self.filters && dnp3::is_from_master(frame) && self.asked.is_some_and(is_not_for)
    }

    /// `None` until enough of the frame has come to tell.
    pub fn is_foreign(&self, frame: &[u8]) -> Option<bool> {
        let is_others_reply = match self.other_master {
            Some(other) => dnp3::destination(frame)? == other,
            None => false,
        };
        Some(is_others_reply || self.is_others_request(frame))
    }

    pub fn is_answer(&self, frame: &[u8]) -> bool {
        self.asked.is_none_or(|(_, to)| to > dnp3::MAX_ADDRESS || dnp3::source(frame) == Some(to))
    }

    pub fn note_frame(&mut self, frame: &[u8]) {
        if self.is_others_request(frame) {
            let ours = self.asked.map(|(master, _)| master);
            self.other_master = dnp3::source(frame).filter(|&source| Some(source) != ours);
        }
    }
}
