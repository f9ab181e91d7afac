//! The release guard. It sees all that goes to the device, and lets no octet out that would
//! complete a frame with good CRCs of which any part was not authenticated. It follows every offset
//! at which a device could begin a frame.

use crate::scada::release::{
    Ending, LAST_CRC_LEN, NO_ADDRESSES, ReleaseRules, RunningCrc, SHORT_FRAME_LEN, lookalike,
};
use crate::scada::{Grammar, Prefix};

#[derive(Clone)]
struct Start {
    /// In the window.
    at: usize,
    ending: Ending,
    /// A frame from here would hold an octet that was never authenticated.
    is_suspect: bool,
    crc: Option<RunningCrc>,
}

#[derive(Clone)]
pub(super) struct Guard {
    grammar: Grammar,
    rules: &'static dyn ReleaseRules,
    /// The output since the oldest start.
    window: Vec<u8>,
    starts: Vec<Start>,
    /// For the next octet, and for those after it.
    next_ending: Ending,
    usual_ending: Ending,
}

impl Guard {
    pub fn new(grammar: Grammar, rules: &'static dyn ReleaseRules) -> Self {
        let (next_ending, usual_ending) = (Ending::ByRuleOnly, Ending::ByRuleOnly);
        Self { grammar, rules, window: Vec::new(), starts: Vec::new(), next_ending, usual_ending }
    }

    /// Whether these first octets of a frame would be let out. `trial` lends its memory.
    pub fn would_pass(&self, octets: &[u8], frame_len: usize, trial: &mut Self) -> bool {
        trial.window.clone_from(&self.window);
        trial.starts.clone_from(&self.starts);
        trial.begin(octets, frame_len);
        octets.iter().all(|&octet| trial.admit(octet))
    }

    /// Whether nothing that was spoilt could still be completed. Only then may a frame go early: a
    /// bad start cannot be taken back half way through.
    pub fn is_clean(&self) -> bool {
        !self.starts.iter().any(|start| start.is_suspect)
    }

    /// An unverified frame of this length, and with these first octets, is next.
    pub fn begin(&mut self, frame: &[u8], frame_len: usize) {
        let first = frame.first_chunk().filter(|_| frame_len > SHORT_FRAME_LEN);
        self.next_ending = Ending::Anywhere;
        self.usual_ending = first.map_or(Ending::Anywhere, |&first| Ending::LikeReply(first));
    }

    /// The device may have seen a silence before the next octet.
    pub fn mark_gap(&mut self) {
        self.next_ending = Ending::AfterGap;
        // A device that has given up on the frame hunts through the rest for a start marker.
        if !self.grammar.properties().ends_at_silence {
            self.usual_ending = Ending::AfterGap;
        }
    }

    /// Takes an unverified octet as sent, unless it would complete a frame.
    pub fn admit(&mut self, octet: u8) -> bool {
        self.push_unless(octet, |_| true)
    }

    /// An octet that completes nothing, taken as sent.
    pub fn filler(&mut self) -> Option<u8> {
        (0..=u8::MAX).rev().find(|&octet| self.admit(octet))
    }

    /// The frame has proved genuine. Takes the rest of it as sent, unless a piece between gaps
    /// would pass for a frame by itself.
    pub fn finish(&mut self, rest: &[u8]) -> bool {
        let is_piece = |start: &Start| start.ending == Ending::AfterGap;
        let has_gap = self.next_ending == Ending::AfterGap || self.starts.iter().any(is_piece);
        let before = has_gap.then(|| self.clone());
        // The next frame could complete a piece that no silence ends.
        let is_open = |guard: &Self, start: &Start| {
            let prefix = guard.grammar.examine(guard.window.get(start.at..).unwrap_or_default());
            !guard.grammar.properties().ends_at_silence
                && matches!(prefix, Prefix::Partial { len: Some(_) })
        };
        let is_safe = rest.iter().all(|&octet| self.push_unless(octet, is_piece))
            && !self.starts.iter().any(|start| is_piece(start) && is_open(self, start));
        match before.filter(|_| !is_safe) {
            Some(before) => *self = before,
            None => {
                self.starts.iter_mut().for_each(|start| start.ending = Ending::ByRuleOnly);
                self.end_frame();
            }
        }
        is_safe
    }

    /// The unverified frame is over, and never proved genuine.
    pub fn mark_spoilt(&mut self) {
        self.starts.iter_mut().for_each(|start| start.is_suspect = true);
        self.end_frame();
    }

    /// Takes a verified frame as sent, unless it would complete something that was spoilt.
    pub fn pass(&mut self, frame: &[u8]) -> bool {
        let before = (!self.is_clean()).then(|| self.clone());
        let is_safe = frame.iter().all(|&octet| self.push_unless(octet, |start| start.is_suspect));
        match before.filter(|_| !is_safe) {
            Some(before) => *self = before,
            None => self.end_frame(),
        }
        is_safe
    }

    /// A spoilt copy of a frame that would not pass, after which it will. It is taken as sent.
    /// Unlike a stray octet, it leaves a device that reads by length in step.
    pub fn decoy(&mut self, frame: &[u8]) -> Option<Vec<u8>> {
        let body = frame.get(..frame.len().checked_sub(LAST_CRC_LEN)?)?;
        let (copy, after) = (0..=u8::MAX).rev().find_map(|crc| {
            let mut after = self.clone();
            after.begin(frame, frame.len());
            let copy = body
                .iter()
                .chain(&[crc; LAST_CRC_LEN])
                .map(|&octet| after.admit_like(octet))
                .collect::<Option<Vec<u8>>>()?;
            after.mark_spoilt();
            after.clone().pass(frame).then_some((copy, after))
        })?;
        *self = after;
        Some(copy)
    }

    /// For when all this is about to be forgotten. After these octets, a frame that holds anything
    /// unauthenticated would have to begin with one of them, and no device has such an address.
    pub fn run_out(&mut self) -> Vec<u8> {
        if !self.is_clean() {
            self.mark_spoilt();
        }
        let mut octets = Vec::new();
        while !self.is_clean() {
            self.next_ending = Ending::Anywhere;
            let no_address = NO_ADDRESSES.into_iter().find(|&octet| self.admit(octet));
            let Some(octet) = no_address.or_else(|| self.filler()) else { break };
            octets.push(octet);
            if no_address.is_some() { self.end_frame() } else { self.mark_spoilt() }
        }
        octets
    }

    fn admit_like(&mut self, octet: u8) -> Option<u8> {
        [octet, lookalike(octet)]
            .into_iter()
            .find(|&like| self.admit(like))
            .or_else(|| self.filler())
    }

    fn push_unless(&mut self, octet: u8, matters: impl Fn(&Start) -> bool) -> bool {
        self.window.push(octet);
        if self.starts.iter().any(|start| matters(start) && self.is_completed(start, octet)) {
            self.window.pop();
            return false;
        }
        let ending = std::mem::replace(&mut self.next_ending, self.usual_ending);
        let at = self.window.len() - 1;
        if self.rules.may_start_frame(octet) {
            self.starts.push(Start {
                at,
                ending,
                is_suspect: false,
                crc: self.rules.running_crc(),
            });
        }
        self.starts.iter_mut().flat_map(|start| &mut start.crc).for_each(|crc| crc.push(octet));
        true
    }

    /// By the window's last octet, which the start's CRC has yet to take.
    fn is_completed(&self, start: &Start, last: u8) -> bool {
        let octets = self.window.get(start.at..).unwrap_or_default();
        start.crc.as_ref().is_none_or(|crc| crc.is_right_after(last))
            && self.rules.could_be_accepted(octets, start.ending)
    }

    /// Forgets the starts from which no frame can now come.
    fn end_frame(&mut self) {
        (self.next_ending, self.usual_ending) = (Ending::ByRuleOnly, Ending::ByRuleOnly);
        let Self { rules, window, starts, .. } = self;
        starts.retain(|start| {
            rules.could_be_completed(window.get(start.at..).unwrap_or_default(), start.ending)
        });
        let oldest = starts.first().map_or(window.len(), |start| start.at);
        window.drain(..oldest);
        starts.iter_mut().for_each(|start| start.at -= oldest);
    }
}
