//! Finding Modbus frames among noise.
//!
//! A frame has no start marker and only a 16-bit CRC, so a search of every offset would find
//! frames in noise and in register data. The weaker the evidence, the longer the quiet we demand:
//!
//! | Quiet   | Accepted                                                                  |
//! |---------|---------------------------------------------------------------------------|
//! | none    | length rule and CRC, at the start of a burst                              |
//! | pause   | the same at any offset, if it ends its burst; CRC alone, for a lone burst |
//! | silence | CRC alone from the start of any burst, even against the length rule       |

use std::ops::Range;

use super::poll::Poll;
use super::rtu::{MAX_FRAME_LEN, crc_ends, crc_fault, examine, is_frame};
use crate::scada::frame::{CrcFault, Direction, Prefix, only_glitches, tail};
use crate::scada::search::{Found, Input, Quiet};

/// A frame's address and function can look like idle octets, and no more of it can.
const MAX_IDLE_LOOKALIKES: usize = 2;

pub(super) struct Search<'a>(pub &'a Input<'a>);

impl Search<'_> {
    pub fn run(&self) -> Option<Found> {
        let frame = match self.0.quiet {
            Quiet::Flowing => self.at_burst_start(),
            Quiet::Pause | Quiet::Silence => self.at_any_offset(),
            Quiet::Timeout => return Some(Found::Junk(self.0.octets.len())),
        };
        let overfull = self.0.octets.len() >= 3 * MAX_FRAME_LEN;
        frame.map(Found::Frame).or(overfull.then_some(Found::Junk(MAX_FRAME_LEN)))
    }

    pub fn candidate(&self) -> Option<usize> {
        let resumed = self.0.bursts.starts().find(|&start| self.is_partial(start));
        let has_no_length = |&start: &usize| {
            self.0.quiet < Quiet::Silence && self.at(start) == Prefix::UnknownLength
        };
        let fresh = self.0.bursts.after_silence().next().filter(has_no_length);
        let start = self.frame_in_progress().or(resumed).or(fresh)?;
        (!only_glitches(tail(self.0.octets, start))).then_some(start)
    }

    fn at(&self, start: usize) -> Prefix {
        examine(tail(self.0.octets, start), self.0.dialect.direction)
    }

    fn is_partial(&self, start: usize) -> bool {
        matches!(self.at(start), Prefix::Partial { .. })
    }

    /// What follows this offset is probably that frame's data, delivered in batches.
    fn frame_in_progress(&self) -> Option<usize> {
        self.0.bursts.after_silence().find(|&start| self.is_partial(start))
    }

    fn at_burst_start(&self) -> Option<Range<usize>> {
        let limit = self.frame_in_progress().unwrap_or(usize::MAX);
        let mut starts = self.0.bursts.starts().take_while(|&start| start <= limit);
        starts.find_map(|start| match self.at(start) {
            Prefix::Complete { len } => Some(start..start + len),
            _ => self.others_request_len(start).map(|len| start..start + len),
        })
    }

    fn others_request_len(&self, start: usize) -> Option<usize> {
        let (octets, asked) = (tail(self.0.octets, start), self.0.asked_address?);
        let is_others = octets.first() != Some(&asked) && !Poll::of(&[asked]).is_catch_all();
        match is_others.then(|| examine(octets, Direction::Request))? {
            // A reply whose CRC ends in 00 also passes without that octet.
            Prefix::Complete { len }
                if self.at(start) != (Prefix::Partial { len: Some(len + 1) }) =>
            {
                Some(len)
            }
            _ => None,
        }
    }

    pub fn crc_fault(&self) -> Option<(usize, CrcFault)> {
        let fault_at =
            |start| Some((start, crc_fault(tail(self.0.octets, start), self.0.dialect.direction)?));
        // Three octets of noise can pass for an exception with no CRC.
        let is_asked = |&start: &usize| {
            let asked = self.0.asked_address.filter(|&asked| !Poll::of(&[asked]).is_catch_all());
            asked.is_none_or(|asked| self.0.octets.get(start) == Some(&asked))
        };
        self.0.bursts.after_silence().filter(is_asked).find_map(fault_at)
    }

    fn at_any_offset(&self) -> Option<Range<usize>> {
        let silent = self.0.quiet >= Quiet::Silence;
        let data_from = self.frame_in_progress().filter(|_| !silent).unwrap_or(usize::MAX);
        let lone_burst = self.0.bursts.after_silence().next();
        (0..self.0.octets.len()).find_map(|start| {
            let burst = self.burst_led_by(start);
            let end = match self.at(start) {
                Prefix::Complete { len } => Some(start + len).filter(|&end| {
                    (burst.is_some() || start < data_from)
                        && (self.0.bursts.starts().any(|next| next == end)
                            || self.ends_cleanly(end))
                }),
                Prefix::Partial { .. } if !silent => None,
                _ if burst.is_some() && (silent || burst == lone_burst) => self.end_by_crc(start),
                _ => None,
            };
            end.map(|end| start..end)
        })
    }

    /// The burst that has nothing but glitches before `start`.
    fn burst_led_by(&self, start: usize) -> Option<usize> {
        let is_idle =
            self.0.octets.get(start..=start + MAX_IDLE_LOOKALIKES).is_some_and(only_glitches);
        let mut bursts = self.0.bursts.starts().filter(|_| !is_idle);
        bursts.find(|&burst| self.0.octets.get(burst..start).is_some_and(only_glitches))
    }

    /// The longest match, because a frame whose CRC ends in 00 also passes without that octet.
    fn end_by_crc(&self, start: usize) -> Option<usize> {
        let ends = crc_ends(tail(self.0.octets, start)).map(|len| start + len);
        ends.filter(|&end| self.ends_cleanly(end)).last()
    }

    fn ends_cleanly(&self, end: usize) -> bool {
        let rest = tail(self.0.octets, end);
        only_glitches(rest) || matches!(self.at(end), Prefix::Complete { .. }) || is_frame(rest)
    }
}
