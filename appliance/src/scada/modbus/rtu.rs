//! Modbus RTU frames: the CRC, and the length that each function code implies.

use crc::{CRC_16_MODBUS, Crc};

use crate::scada::frame::{Candidate, CrcFault, Direction, Octets, Prefix};
use crate::scada::packing::Packing;
use crate::scada::release::RunningCrc;

/// Four times the specification's limit, which devices in the field exceed.
pub const MAX_FRAME_LEN: usize = 1024;
pub(super) const MIN_FRAME_LEN: usize = 4;
pub(super) const CRC_LEN: usize = 2;
pub const EXCEPTION_FLAG: u8 = 0x80;
const READ_DEVICE_ID: u8 = 0x0E;
pub(super) static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_MODBUS);

/// Appends the CRC to an address, function code and data.
pub fn frame(message: &[u8]) -> Vec<u8> {
    with_crc(message).into_vec()
}

pub(super) fn with_crc(message: &[u8]) -> Octets {
    message.iter().copied().chain(CRC.checksum(message).to_le_bytes()).collect()
}

pub fn is_frame(octets: &[u8]) -> bool {
    (MIN_FRAME_LEN..=MAX_FRAME_LEN).contains(&octets.len()) && CRC.checksum(octets) == 0
}

/// Every length at which the CRC of `octets` comes right, shortest first.
pub fn crc_ends(octets: &[u8]) -> impl Iterator<Item = usize> {
    let mut crc = RunningCrc(CRC.digest());
    octets.iter().zip(1..=MAX_FRAME_LEN).filter_map(move |(&octet, len)| {
        let is_end = len >= MIN_FRAME_LEN && crc.is_right_after(octet);
        crc.push(octet);
        is_end.then_some(len)
    })
}

/// By its function's length rule.
pub(super) fn is_request(frame: &[u8]) -> bool {
    ruled_len(frame, Direction::Request) == Some(frame.len())
}

pub(super) fn is_reply(frame: &[u8]) -> bool {
    ruled_len(frame, Direction::Response) == Some(frame.len())
}

pub(super) fn crc_fault(burst: &[u8], direction: Direction) -> Option<CrcFault> {
    let (message, &crc) = burst.split_last_chunk().filter(|_| burst.len() > CRC_LEN)?;
    if burst.len() >= MIN_FRAME_LEN && CRC.checksum(message).to_be_bytes() == crc {
        return Some(CrcFault::Swapped);
    }
    // Idle octets would pass for an exception.
    let is_short = ruled_len(burst, direction) == Some(burst.len() + CRC_LEN);
    (is_short && burst.get(1) != Some(&0xFF)).then_some(CrcFault::Missing)
}

/// The whole frame's length by its function's rule, once these first octets give it.
fn ruled_len(octets: &[u8], direction: Direction) -> Option<usize> {
    match length_rule(octets, direction)? {
        Rule::BeforeCrc(len) => Some(len + CRC_LEN).filter(|&len| len <= MAX_FRAME_LEN),
        Rule::Unknown | Rule::NoSuchFunction => None,
    }
}

/// Each object of a device identification is an id, a count and that many octets.
pub(super) fn device_id_len(octets: &[u8]) -> Option<usize> {
    let counted = |index: usize| Some(index + 1 + usize::from(*octets.get(index)?));
    (0..*octets.get(7)?).try_fold(8, |object_start, _| counted(object_start + 1))
}

pub(super) fn examine(octets: &[u8], direction: Direction) -> Prefix {
    match length_rule(octets, direction) {
        None => Prefix::Partial { len: None },
        Some(Rule::NoSuchFunction) => Prefix::Invalid,
        Some(Rule::Unknown) if octets.len() > MAX_FRAME_LEN => Prefix::Invalid,
        Some(Rule::Unknown) => Prefix::UnknownLength,
        Some(Rule::BeforeCrc(message_len)) => {
            let len = message_len + CRC_LEN;
            match octets.get(..len) {
                Some(whole) if is_frame(whole) => Prefix::Complete { len },
                None if len <= MAX_FRAME_LEN => Prefix::Partial { len: Some(len) },
                _ => Prefix::Invalid,
            }
        }
    }
}

pub(super) enum Rule {
    /// This many octets, address included, and then the CRC.
    BeforeCrc(usize),
    Unknown,
    NoSuchFunction,
}

/// `None` until enough octets have come to tell.
pub(super) fn length_rule(octets: &[u8], direction: Direction) -> Option<Rule> {
    use Direction::{Request, Response};
    let byte = |index: usize| octets.get(index).copied().map(usize::from);
    let word = |index: usize| Some((byte(index)? << 8) | byte(index + 1)?);
    // The octet count at `index` says how much follows it.
    let counted = |index: usize| Some(index + 1 + byte(index)?);
    // A write of over 127 registers wraps its one-octet count.
    let registers = |index: usize| {
        let by_quantity = 2 * word(index - 2)?;
        Some(index + 1 + if by_quantity % 256 == byte(index)? { by_quantity } else { byte(index)? })
    };
    Some(Rule::BeforeCrc(match (direction, *octets.get(1)?) {
        (_, 0) => return Some(Rule::NoSuchFunction),
        (Request, 1..=6) | (Response, 5 | 6 | 11 | 15 | 16) => 6,
        (Request, 7 | 11 | 12 | 17) => 2,
        (Request, 15) => counted(6)?,
        (Request, 16) => registers(6)?,
        (Request, 23) => registers(10)?,
        (Request, 24) => 4,
        (_, 20 | 21) | (Response, 1..=4 | 12 | 17 | 23) => counted(2)?,
        (_, 22) => 8,
        (Response, 7 | EXCEPTION_FLAG..) => 3,
        (Response, 24) => 4 + word(2)?,
        (Request, 43) if *octets.get(2)? == READ_DEVICE_ID => 5,
        (Response, 43) if *octets.get(2)? == READ_DEVICE_ID => device_id_len(octets)?,
        _ => return Some(Rule::Unknown),
    }))
}

/// Leaves out the CRC.
pub(super) struct Packed;

impl Packing for Packed {
    fn settled_len(&self, candidate: &Candidate) -> usize {
        let len = candidate.octets.len();
        match candidate.prefix {
            Prefix::Partial { len: whole } => whole.map_or(len, |whole| len.min(whole - CRC_LEN)),
            _ => len.saturating_sub(CRC_LEN),
        }
    }

    fn pack_rest(&self, frame: &[u8], sent_len: usize) -> Option<Octets> {
        frame.get(sent_len..frame.len().checked_sub(CRC_LEN)?).map(Octets::from_slice)
    }

    fn packed_len(&self, frame_len: usize) -> usize {
        frame_len.saturating_sub(CRC_LEN)
    }

    fn frame_len(&self, payload: &[u8], direction: Direction) -> Option<usize> {
        ruled_len(payload, direction)
    }

    fn misleads(&self, frame: &[u8], direction: Direction) -> bool {
        ruled_len(frame, direction).is_some_and(|len| len != frame.len())
    }

    fn unpack(&self, payload: &[u8]) -> Option<Octets> {
        Some(with_crc(payload))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_ends_its_frame_at_the_last_octet_and_no_sooner() {
        let long_write = format!("1110000000962c{}", "55".repeat(300));
        let requests = [
            "110100000008",
            "110300640002",
            "1106000a01f4",
            "1107",
            "110f000100040109",
            "1110002000020400010002",
            &long_write,
            "1111",
            "11140706000300000002",
            "11160004f2f20025",
            "1117000000010010000102abcd",
            "11180040",
            "112b0e0100",
        ];
        let responses = [
            "11010105",
            "11030210f5", // Its CRC ends in 00, so the frame less that octet passes too.
            "11030442c80000",
            "110700",
            "110bffff0108",
            "111000200004",
            "1114060506cafef00d",
            "11180006000200010002",
            "112b0e0101000003000241420101580203312e30",
            "118302",
        ];
        let requests = requests.map(|message| (message, Direction::Request));
        let responses = responses.map(|message| (message, Direction::Response));
        for (message, direction) in requests.into_iter().chain(responses) {
            let whole = frame(&hex::decode(message).unwrap());
            assert_eq!(examine(&whole, direction), Prefix::Complete { len: whole.len() });
            for cut in 0..whole.len() {
                let prefix = examine(&whole[..cut], direction);
                assert!(matches!(prefix, Prefix::Partial { .. }), "{message} at {cut}");
            }
        }
    }

    #[test]
    fn builds_a_known_read() {
        assert_eq!(hex::encode(frame(&[0x11, 3, 0, 0x64, 0, 2])), "1103006400028744");
    }
}
