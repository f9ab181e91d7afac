//! DNP3's link layer: a 10-octet header, then blocks of up to 16 octets, each with its own CRC.

use std::ops::Range;

use crc::{CRC_16_DNP, Crc};

use crate::scada::frame::{Direction, Octets, Prefix, Segment, tail};
use crate::scada::packing::Packing;
use crate::scada::release::{Ending, ReleaseRules};
use crate::scada::search::{Found, Quiet};

pub const MAX_FRAME_LEN: usize = 292;
const START: [u8; 2] = [0x05, 0x64];
const HEADER_LEN: usize = 10;
/// The length octet counts these too: control, destination and source.
const COUNTED_HEADER_OCTETS: usize = 5;
const BLOCK_DATA_LEN: usize = 16;
const CRC_LEN: usize = 2;
const LINK_DIRECTION: u8 = 0x80;
const LINK_PRIMARY: u8 = 0x40;
const LINK_FRAME_COUNT: u8 = 0x20;
const LINK_FUNCTION: u8 = 0x0F;
const UNCONFIRMED_DATA: u8 = 4;
const TRANSPORT_FIN: u8 = 0x80;
const TRANSPORT_FIR: u8 = 0x40;
const TRANSPORT_SEQUENCE: u8 = 0x3F;
const APPLICATION_FIN: u8 = 0x40;
const APPLICATION_CON: u8 = 0x20;
const APPLICATION_SEQUENCE: u8 = 0x0F;
pub(super) const PACKED_COUNTERS: &[(usize, u8)] =
    &[(1, LINK_FRAME_COUNT), (6, TRANSPORT_SEQUENCE), (7, APPLICATION_SEQUENCE)];
/// Every outstation that has the feature takes this for its own.
pub const SELF_ADDRESS: u16 = 0xFFFC;
pub const MAX_ADDRESS: u16 = 0xFFEF;
static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_DNP);

/// Builds a frame. `data` is cut to the 250 octets that one frame holds.
pub fn frame(control: u8, destination: u16, source: u16, data: &[u8]) -> Vec<u8> {
    build(control, destination, source, data).into_vec()
}

fn build(control: u8, destination: u16, source: u16, data: &[u8]) -> Octets {
    let length = u8::try_from(COUNTED_HEADER_OCTETS + data.len()).unwrap_or(u8::MAX);
    let data = data.get(..usize::from(length) - COUNTED_HEADER_OCTETS).unwrap_or_default();
    let header = [START, [length, control], destination.to_le_bytes(), source.to_le_bytes()];
    let blocks = std::iter::once(header.as_flattened()).chain(data.chunks(BLOCK_DATA_LEN));
    blocks
        .flat_map(|block| block.iter().copied().chain(CRC.checksum(block).to_le_bytes()))
        .collect()
}

fn declared_len(length_octet: u8) -> Option<usize> {
    let data_len = usize::from(length_octet).checked_sub(COUNTED_HEADER_OCTETS)?;
    Some(HEADER_LEN + data_len + CRC_LEN * data_len.div_ceil(BLOCK_DATA_LEN))
}

fn len_of(frame: &[u8]) -> Option<usize> {
    declared_len(*frame.get(START.len())?)
}

/// Whether the octet at this offset is of a CRC other than the last.
fn is_in_block_crc(offset: usize) -> bool {
    let since_header_crc = offset.checked_sub(HEADER_LEN - CRC_LEN);
    since_header_crc.is_some_and(|since| since % (BLOCK_DATA_LEN + CRC_LEN) < CRC_LEN)
}

/// Leaves out the start octets and every CRC.
pub(super) struct Packed;

impl Packing for Packed {
    fn pack_part(&self, frame: &[u8], part: Range<usize>) -> Octets {
        let data = START.len()..len_of(frame).map_or(0, |len| len - CRC_LEN);
        let carried = part.filter(|offset| data.contains(offset) && !is_in_block_crc(*offset));
        carried.filter_map(|offset| frame.get(offset).copied()).collect()
    }

    fn packed_len(&self, frame_len: usize) -> usize {
        let blocks = frame_len.saturating_sub(HEADER_LEN).div_ceil(BLOCK_DATA_LEN + CRC_LEN);
        frame_len.saturating_sub(START.len() + CRC_LEN * (1 + blocks))
    }

    fn crcs_within(&self, last_len: usize) -> usize {
        CRC_LEN * (last_len.saturating_sub(CRC_LEN) / (BLOCK_DATA_LEN + CRC_LEN))
    }

    fn frame_len(&self, payload: &[u8], _: Direction) -> Option<usize> {
        declared_len(*payload.first()?)
    }

    fn unpack_octet(&self, frame: &mut Vec<u8>, octet: u8) {
        if frame.is_empty() {
            frame.extend(START);
        }
        frame.push(octet);
        if is_in_block_crc(frame.len()) && len_of(frame) != Some(frame.len() + CRC_LEN) {
            let block = tail(frame, frame.len().saturating_sub(BLOCK_DATA_LEN));
            frame.extend(CRC.checksum(block).to_le_bytes());
        }
    }

    fn unpack(&self, payload: &[u8]) -> Option<Octets> {
        let (&[length, control, d0, d1, s0, s1], data) = payload.split_first_chunk()?;
        let (destination, source) = (u16::from_le_bytes([d0, d1]), u16::from_le_bytes([s0, s1]));
        (usize::from(length) == COUNTED_HEADER_OCTETS + data.len())
            .then(|| build(control, destination, source, data))
    }
}

/// Also returns how many leading octets have passed their CRC.
fn check(octets: &[u8]) -> (Prefix, usize) {
    if octets.iter().zip(START).any(|(&octet, start)| octet != start) {
        return (Prefix::Invalid, 0);
    }
    let Some(&length_octet) = octets.get(START.len()) else {
        return (Prefix::Partial { len: None }, 0);
    };
    let Some(len) = declared_len(length_octet) else { return (Prefix::Invalid, 0) };
    let (mut checked, mut block_end) = (0, HEADER_LEN);
    while checked < len {
        let Some((data, crc)) = octets.get(checked..block_end).and_then(<[u8]>::split_last_chunk)
        else {
            return (Prefix::Partial { len: Some(len) }, checked);
        };
        if CRC.checksum(data).to_le_bytes() != *crc {
            return (Prefix::Invalid, checked);
        }
        (checked, block_end) = (block_end, len.min(block_end + BLOCK_DATA_LEN + CRC_LEN));
    }
    (Prefix::Complete { len }, len)
}

pub(super) fn examine(octets: &[u8]) -> Prefix {
    check(octets).0
}

pub fn is_frame(octets: &[u8]) -> bool {
    examine(octets) == Prefix::Complete { len: octets.len() }
}

pub(super) fn search(octets: &[u8], quiet: Quiet) -> Option<Found> {
    let (prefix, checked) = check(octets);
    // Checked blocks are data, whatever they look like; but the last CRC may have passed by
    // borrowing the start of the next frame.
    let resume_at = checked.saturating_sub(CRC_LEN).max(1);
    match prefix {
        Prefix::Complete { len } => Some(Found::Frame(0..len)),
        Prefix::Partial { .. } if quiet == Quiet::Flowing => None,
        // A short frame can hide in the unfinished block of one that was cut off.
        Prefix::Partial { .. } if quiet < Quiet::Timeout => {
            (resume_at..octets.len()).find_map(|start| match examine(tail(octets, start)) {
                Prefix::Complete { len } => Some(Found::Frame(start..start + len)),
                _ => None,
            })
        }
        _ => Some(Found::Junk(resume_at)),
    }
}

/// A device begins a frame at any `05 64`, and only its length ends it.
pub(super) struct Rules;

impl ReleaseRules for Rules {
    fn addresses_end(&self) -> usize {
        HEADER_LEN - CRC_LEN
    }

    /// Takes it to its declared length with a wrong CRC. Otherwise a device would read the next
    /// frames as the rest of this one, and find them only much later.
    fn spoiling_tail(&self, sent: &[u8]) -> Vec<u8> {
        let Prefix::Partial { len: Some(len) } = examine(sent) else { return Vec::new() };
        let mut filler = vec![0; len - sent.len()];
        let valid_by_chance = is_frame(&[sent, &filler].concat());
        if let Some(last) = filler.last_mut().filter(|_| valid_by_chance) {
            *last = 0xFF;
        }
        filler
    }

    fn may_start_frame(&self, octet: u8) -> bool {
        START.starts_with(&[octet])
    }

    fn could_be_accepted(&self, octets: &[u8], _: Ending) -> bool {
        len_of(octets) == Some(octets.len()) && is_frame(octets)
    }

    fn could_be_completed(&self, octets: &[u8], _: Ending) -> bool {
        matches!(examine(octets), Prefix::Partial { .. })
    }
}

/// `None` for a frame with no user data.
pub fn segment(frame: &[u8]) -> Option<Segment> {
    let transport = frame.get(HEADER_LEN)?;
    Some(Segment {
        addresses: *tail(frame, 4).first_chunk()?,
        first: transport & TRANSPORT_FIR != 0,
        last: transport & TRANSPORT_FIN != 0,
        is_confirmed: link_control(frame) & LINK_FUNCTION != UNCONFIRMED_DATA,
        announces_more: frame.get(HEADER_LEN + 1).is_some_and(|octet| octet & APPLICATION_FIN == 0),
        sequence: transport & TRANSPORT_SEQUENCE,
        next_sequence: transport.wrapping_add(1) & TRANSPORT_SEQUENCE,
    })
}

fn link_control(frame: &[u8]) -> u8 {
    frame.get(3).copied().unwrap_or_default()
}

pub(super) fn is_from_master(frame: &[u8]) -> bool {
    link_control(frame) & LINK_DIRECTION != 0
}

pub(super) fn destination(frame: &[u8]) -> Option<u16> {
    tail(frame, 4).first_chunk().copied().map(u16::from_le_bytes)
}

pub(super) fn source(frame: &[u8]) -> Option<u16> {
    tail(frame, 6).first_chunk().copied().map(u16::from_le_bytes)
}

/// The application's function codes that matter to us.
pub(super) mod function {
    pub const CONFIRM: u8 = 0;
    pub const READ: u8 = 1;
    pub const WRITE: u8 = 2;
    pub const SELECT: u8 = 3;
    pub const DELAY_MEASURE: u8 = 23;
    pub const RECORD_CURRENT_TIME: u8 = 24;
    pub const RESPONSE: u8 = 129;
    pub const UNSOLICITED_RESPONSE: u8 = 130;
    /// Confirm, and the "no acknowledgement" forms of operate, freeze and authenticate.
    pub const UNANSWERED: [u8; 6] = [CONFIRM, 6, 8, 10, 12, 33];
}

/// Only a fragment's first frame has one.
pub fn function_code(frame: &[u8]) -> Option<u8> {
    segment(frame).filter(|segment| segment.first).and(frame.get(HEADER_LEN + 2).copied())
}

/// Of a fragment's first frame.
pub(super) fn asks_for_confirm(frame: &[u8]) -> bool {
    frame.get(HEADER_LEN + 1).is_some_and(|octet| octet & APPLICATION_CON != 0)
}

pub(super) fn is_answered(request: &[u8]) -> bool {
    let control = link_control(request);
    let wants_response = segment(request).is_some_and(|segment| segment.last)
        && function_code(request).is_none_or(|code| !function::UNANSWERED.contains(&code));
    control & LINK_PRIMARY != 0 && (control & LINK_FUNCTION != UNCONFIRMED_DATA || wants_response)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn builds_a_known_class_0_read() {
        let read = frame(0xC4, 10, 1, &[0xC0, 0xC1, 0x01, 0x3C, 0x01, 0x06]);
        assert_eq!(hex::encode(read), "05640bc40a000100acd1c0c1013c0106f973");
        assert_eq!(frame(0x44, 1, 10, &[0; 250]).len(), MAX_FRAME_LEN);
    }

    #[test]
    fn a_frame_cut_anywhere_is_spoilt_at_its_full_length() {
        // Some of these end in CRC octets equal to the filler.
        for value in 0..=255 {
            let whole = frame(0x44, 1, 10, &[value; 20]);
            for cut in HEADER_LEN..whole.len() {
                let spoilt = [&whole[..cut], &Rules.spoiling_tail(&whole[..cut])].concat();
                assert_eq!((spoilt.len(), examine(&spoilt)), (whole.len(), Prefix::Invalid));
            }
        }
    }
}
