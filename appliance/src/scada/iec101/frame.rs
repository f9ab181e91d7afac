//! FT1.2 frames: one character, `10 C A CS 16`, or `68 L L 68 C A ... CS 16`.

use std::ops::Range;

use crate::scada::frame::{Direction, Octets, Prefix, only_glitches, tail};
use crate::scada::packing::Packing;
use crate::scada::search::{Found, Input, Quiet};

pub const ACK: u8 = 0xE5;
/// The link layer has this second single character too, and some devices refuse with it.
const NACK: u8 = 0xA2;
const FIXED: u8 = 0x10;
const VARIABLE: u8 = 0x68;
const END: u8 = 0x16;
const VARIABLE_HEADER_LEN: usize = 4;
/// The sum and the end character.
const TRAILER_LEN: usize = 2;
pub const MAX_FRAME_LEN: usize = VARIABLE_HEADER_LEN + u8::MAX as usize + TRAILER_LEN;

const PRIMARY: u8 = 0x40;
const FRAME_COUNT: u8 = 0x20;
pub(super) const PACKED_COUNTERS: &[(usize, u8)] = &[(1, FRAME_COUNT)];
const FUNCTION: u8 = 0x0F;
const SEND_WITH_NO_REPLY: u8 = 4;

fn sum(octets: &[u8]) -> u8 {
    octets.iter().fold(0, |sum, &octet| sum.wrapping_add(octet))
}

fn enclosed(header: &[u8], body: &[u8]) -> Octets {
    header.iter().chain(body).copied().chain([sum(body), END]).collect()
}

fn variable_header(body: &[u8]) -> [u8; VARIABLE_HEADER_LEN] {
    [VARIABLE, body.len() as u8, body.len() as u8, VARIABLE]
}

/// `body` is the control field and the link address.
pub fn fixed(body: &[u8]) -> Vec<u8> {
    enclosed(&[FIXED], body).into_vec()
}

/// `body` is those two and the ASDU, and at most 255 octets.
pub fn variable(body: &[u8]) -> Vec<u8> {
    enclosed(&variable_header(body), body).into_vec()
}

/// The control field and all that follows it. A single character has none.
fn fields(frame: &[u8]) -> &[u8] {
    tail(frame, if frame.first() == Some(&VARIABLE) { VARIABLE_HEADER_LEN } else { 1 })
}

pub(super) fn function(frame: &[u8]) -> Option<u8> {
    fields(frame).first().map(|control| control & FUNCTION)
}

/// It begins an exchange. On a balanced line either end may send one.
pub(super) fn is_primary(frame: &[u8]) -> bool {
    fields(frame).first().is_some_and(|control| control & PRIMARY != 0)
}

pub(super) fn is_answered(frame: &[u8]) -> bool {
    is_primary(frame) && function(frame) != Some(SEND_WITH_NO_REPLY)
}

/// The frames of a line whose link addresses have so many octets.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub address_len: usize,
}

impl Format {
    fn fixed_len(self) -> usize {
        1 + 1 + self.address_len + TRAILER_LEN
    }

    /// An address of no octets is 0.
    pub fn address(self, frame: &[u8]) -> Option<u16> {
        let octets = fields(frame).get(1..1 + self.address_len)?;
        Some(octets.iter().rev().fold(0, |address, &octet| (address << 8) | u16::from(octet)))
    }

    /// Where the octets that the sum covers lie, once that is known.
    fn body(self, frame: &[u8]) -> Option<Range<usize>> {
        match *frame {
            [FIXED, ..] => Some(1..self.fixed_len() - TRAILER_LEN),
            [VARIABLE, len, ..] => {
                Some(VARIABLE_HEADER_LEN..VARIABLE_HEADER_LEN + usize::from(len))
            }
            _ => None,
        }
    }

    pub fn examine(self, octets: &[u8]) -> Prefix {
        let is_header_right = match *octets {
            [ACK | NACK, ..] => return Prefix::Complete { len: 1 },
            [] | [VARIABLE] => return Prefix::Partial { len: None },
            [VARIABLE, len, ..] => {
                let header = [VARIABLE, len, len, VARIABLE];
                usize::from(len) > self.address_len
                    && octets.iter().zip(header).all(|(&a, b)| a == b)
            }
            _ => true,
        };
        let Some(body) = self.body(octets).filter(|_| is_header_right) else {
            return Prefix::Invalid;
        };
        let len = body.end + TRAILER_LEN;
        match (octets.get(body.end..len), octets.get(body)) {
            (Some(trailer), Some(body)) if trailer == [sum(body), END] => Prefix::Complete { len },
            (Some(_), _) => Prefix::Invalid,
            (None, _) => Prefix::Partial { len: Some(len) },
        }
    }

    /// The sum is weak and one character can be a frame, so after an error FT1.2 takes nothing
    /// until the line has been idle. We then take only whole frames that have idle at one end.
    pub fn search(self, &Input { octets, bursts, quiet, .. }: &Input) -> Option<Found> {
        let prefix = self.examine(octets);
        match prefix {
            Prefix::Complete { len } => return Some(Found::Frame(0..len)),
            _ if octets.get(..1).is_some_and(only_glitches) => return Some(Found::Junk(1)),
            _ if octets.len() > 2 * MAX_FRAME_LEN => {
                return Some(Found::Junk(self.endless_junk_len(octets)));
            }
            _ if quiet == Quiet::Flowing => return None,
            _ => {}
        }
        let follows_pause = |start| {
            bursts.starts().any(|burst| octets.get(burst..start).is_some_and(only_glitches))
        };
        let frame_at = |start: usize| match self.examine(tail(octets, start)) {
            Prefix::Complete { len } if len > 1 || follows_pause(start) => Some(start..start + len),
            _ => None,
        };
        let touches_idle = |first: &Range<usize>| {
            let run = std::iter::successors(Some(first.clone()), |frame| frame_at(frame.end));
            let rest = tail(octets, run.last().unwrap_or_default().end);
            rest.is_empty()
                || (follows_pause(first.start) && (first.len() > 1 || only_glitches(rest)))
        };
        let may_go_on = |&start: &usize| {
            quiet < Quiet::Timeout
                && matches!(self.examine(tail(octets, start)), Prefix::Partial { .. })
        };
        match (1..octets.len()).filter_map(frame_at).find(touches_idle) {
            Some(frame) => Some(Found::Frame(frame)),
            None if may_go_on(&0) => None,
            None => Some(Found::Junk(bursts.starts().find(may_go_on).unwrap_or(octets.len()))),
        }
    }

    /// Of noise that has no pause. What is kept must not pass for the start of a frame.
    fn endless_junk_len(self, octets: &[u8]) -> usize {
        let is_harmless = |&start: &usize| {
            let rest = tail(octets, start);
            self.examine(rest) == Prefix::Invalid && !rest.get(..1).is_some_and(only_glitches)
        };
        (1..=MAX_FRAME_LEN).rev().find(is_harmless).unwrap_or(octets.len() - 1)
    }
}

/// Sends the first character and what the sum covers.
impl Packing for Format {
    fn pack_part(&self, frame: &[u8], part: Range<usize>) -> Octets {
        let body = self.body(frame).unwrap_or_default();
        let carried = part.filter(|offset| *offset == 0 || body.contains(offset));
        carried.filter_map(|offset| frame.get(offset).copied()).collect()
    }

    fn packed_len(&self, frame_len: usize) -> usize {
        match frame_len {
            ..=1 => frame_len,
            _ if frame_len <= self.fixed_len() => frame_len.saturating_sub(TRAILER_LEN),
            _ => frame_len.saturating_sub(VARIABLE_HEADER_LEN - 1 + TRAILER_LEN),
        }
    }

    fn frame_len(&self, payload: &[u8], _: Direction) -> Option<usize> {
        match *payload.first()? {
            ACK | NACK => Some(1),
            FIXED => Some(self.fixed_len()),
            _ => None,
        }
    }

    fn unpack(&self, payload: &[u8]) -> Option<Octets> {
        match payload.split_first()? {
            (&FIXED, body) => Some(enclosed(&[FIXED], body)),
            (&VARIABLE, body) => {
                (body.len() <= u8::MAX.into()).then(|| enclosed(&variable_header(body), body))
            }
            _ => Some(Octets::from_slice(payload)),
        }
    }
}
