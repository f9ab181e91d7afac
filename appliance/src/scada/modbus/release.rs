//! What a Modbus RTU device could take for a frame.
//!
//! There is no start marker, and half of all long replies hold some stretch whose CRC is right. So
//! a stretch counts if its length is that of its function, or, at any length, if it follows a
//! silence, starts as the awaited reply does, or is in a short frame.

use super::poll::Poll;
use super::rtu::{
    CRC, CRC_LEN, EXCEPTION_FLAG, MAX_FRAME_LEN, MIN_FRAME_LEN, Rule, device_id_len, length_rule,
};
use crate::scada::frame::{Direction, GLITCHES, RequestHead};
use crate::scada::release::{Ending, ReleaseRules, RunningCrc, SHORT_FRAME_LEN};

/// The longest reply that a count octet can give.
const MAX_REPLY_LEN: usize = 260;
/// No device takes a longer frame by its CRC alone: it is the most that a count octet gives.
const MAX_LEN_BY_CRC: usize = 268;

pub(super) struct Rules;

impl ReleaseRules for Rules {
    fn addresses_end(&self) -> usize {
        1
    }

    fn may_cut_through(
        &self,
        start: &[u8],
        len: usize,
        direction: Direction,
        request: RequestHead,
    ) -> bool {
        // A driver's glitch ahead of a frame makes a false start with one of these addresses.
        !GLITCHES.iter().any(|&glitch| start.starts_with(&[glitch]))
            && match direction {
                Direction::Request => len <= SHORT_FRAME_LEN,
                Direction::Response => len <= MAX_REPLY_LEN && Poll(request).is_answered_by(start),
            }
    }

    fn running_crc(&self) -> Option<RunningCrc> {
        Some(RunningCrc(CRC.digest()))
    }

    fn could_be_accepted(&self, octets: &[u8], ending: Ending) -> bool {
        let ends_anywhere = match ending {
            Ending::ByRuleOnly => false,
            Ending::LikeReply(first) => could_answer(octets, first),
            Ending::Anywhere | Ending::AfterGap => true,
        };
        octets.len() >= MIN_FRAME_LEN
            && !is_minus_one_and_zeros(octets)
            && (lens_read(octets).any(|len| len == octets.len())
                || (octets.len() <= MAX_LEN_BY_CRC && ends_anywhere))
    }

    fn could_be_completed(&self, octets: &[u8], ending: Ending) -> bool {
        (ending != Ending::ByRuleOnly && octets.len() < MAX_LEN_BY_CRC)
            || could_be_read_further(octets)
    }
}

/// Whether a master might take this for a reply that begins with these two octets.
fn could_answer(octets: &[u8], reply_start: [u8; 2]) -> bool {
    let [address, function] = reply_start;
    matches!(*octets, [from, code, ..] if from == address
        && (matches!(code, 1..=24 | 43) || code & !EXCEPTION_FLAG == function))
}

/// Common in registers, and its CRC is right. But it is an exception to a reserved function from
/// a reserved address, on which nothing acts.
pub fn is_minus_one_and_zeros(octets: &[u8]) -> bool {
    octets.strip_prefix(&[0xFF; 2]).is_some_and(|rest| rest.iter().all(|&octet| octet == 0))
}

/// Each length at which some stack might end a frame that begins so. On a bus a device reads other
/// devices' replies too, and stacks have rules where the specification has none. `None` stands for
/// a length that is not yet known.
fn readings(octets: &[u8]) -> [Option<Rule>; 4] {
    let byte = |index: usize| octets.get(index).copied().map(usize::from);
    let [first, second] = match octets.get(1) {
        Some(8) => [Some(6), Some(6)],
        Some(16) => [byte(6).map(|count| 7 + count), Some(6)],
        Some(23) => [byte(10).map(|count| 11 + count), byte(2).map(|count| 3 + count)],
        Some(43) => [device_id_len(octets), Some(5)],
        // What libmodbus makes of a function that it does not know.
        _ => [Some(2), Some(3)],
    };
    let ruled = |direction| length_rule(octets, direction);
    let loose = |len: Option<usize>| len.map(Rule::BeforeCrc);
    [ruled(Direction::Request), ruled(Direction::Response), loose(first), loose(second)]
}

fn lens_read(octets: &[u8]) -> impl Iterator<Item = usize> {
    readings(octets).into_iter().filter_map(|rule| match rule? {
        Rule::BeforeCrc(len) => Some(len + CRC_LEN),
        Rule::Unknown | Rule::NoSuchFunction => None,
    })
}

/// Whether some stack would wait for more of a frame that begins so.
fn could_be_read_further(octets: &[u8]) -> bool {
    let further = octets.len() + 1..=MAX_FRAME_LEN;
    !further.is_empty()
        && readings(octets).into_iter().any(|rule| match rule {
            None => true,
            Some(Rule::BeforeCrc(len)) => further.contains(&(len + CRC_LEN)),
            Some(Rule::Unknown | Rule::NoSuchFunction) => false,
        })
}
