//! Modbus RTU frames: the CRC, and the length that each function code implies.

use crc::{CRC_16_MODBUS, Crc};
use smallvec::{SmallVec, smallvec};

use super::{Octets, Prefix};

/// Four times the specification's limit, which devices in the field exceed.
pub const MAX_FRAME_LEN: usize = 1024;
pub(crate) const MIN_FRAME_LEN: usize = 4;
pub(crate) const BROADCAST_ADDRESS: u8 = 0;
/// Where the units of a Modbus line are numbered from. A low address such as `00 06`, in a header,
/// would read as a broadcast write to a device that has no unit; `F8` is no address and no function.
pub const MODBUS_UNIT_BASE: u16 = 0xF800;
/// Enough of a request to tell it from others: address, function, and what and how much it asks.
pub(crate) const POLL_LEN: usize = 6;
const CRC_LEN: usize = 2;
pub const EXCEPTION_FLAG: u8 = 0x80;
/// The exception by which a slow device says that its answer will follow.
const ACKNOWLEDGE: u8 = 5;
/// A device may answer to these under its own address.
const FIRST_RESERVED_ADDRESS: u8 = 248;
const READ_DEVICE_ID: u8 = 0x0E;
static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_MODBUS);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Request,
    Response,
}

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
    let mut crc = RunningCrc::new();
    octets.iter().zip(1..=MAX_FRAME_LEN).filter_map(move |(&octet, len)| {
        let is_end = len >= MIN_FRAME_LEN && crc.is_right_after(octet);
        crc.push(octet);
        is_end.then_some(len)
    })
}

#[derive(Clone)]
pub(crate) struct RunningCrc(crc::Digest<'static, u16>);

impl RunningCrc {
    pub fn new() -> Self {
        Self(CRC.digest())
    }

    pub fn push(&mut self, octet: u8) {
        self.0.update(&[octet]);
    }

    /// Whether this octet would end a frame.
    pub fn is_right_after(&self, octet: u8) -> bool {
        let mut after = self.clone();
        after.push(octet);
        after.0.finalize() == 0
    }
}

/// The start of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Poll([u8; POLL_LEN]);

impl Poll {
    pub fn of(request: &[u8]) -> Self {
        Self(std::array::from_fn(|index| request.get(index).copied().unwrap_or_default()))
    }

    pub fn address(self) -> u8 {
        self.0[0]
    }

    pub fn function(self) -> u8 {
        self.0[1]
    }

    pub fn is_broadcast(self) -> bool {
        self.address() == BROADCAST_ADDRESS
    }

    pub fn is_catch_all(self) -> bool {
        self.is_broadcast() || self.address() >= FIRST_RESERVED_ADDRESS
    }

    pub fn is_write(self) -> bool {
        matches!(self.function(), 5 | 6 | 15 | 16 | 21 | 22)
    }

    pub fn has_function_of(self, reply: &[u8]) -> bool {
        reply.get(1).is_some_and(|code| code & !EXCEPTION_FLAG == self.function())
    }

    pub fn is_answered_by(self, reply: &[u8]) -> bool {
        reply.first() == Some(&self.address()) && self.has_function_of(reply)
    }

    /// What the specification makes a reply begin with.
    pub fn reply_start(self) -> SmallVec<[u8; POLL_LEN]> {
        let [address, function, _, _, high, low] = self.0;
        let quantity = u16::from_be_bytes([high, low]);
        match function {
            1 | 2 => smallvec![address, function, quantity.div_ceil(8) as u8],
            3 | 4 | 23 => smallvec![address, function, quantity.wrapping_mul(2) as u8],
            5 | 6 | 15 | 16 | 22 => self.0.into(),
            _ => smallvec![address, function],
        }
    }

    /// Whether a reply, as far as it has come and whatever its address, is one that this calls for.
    pub fn is_fitted_by(self, reply: &[u8]) -> bool {
        reply.get(1) == Some(&(self.function() | EXCEPTION_FLAG))
            || self.reply_start().iter().zip(reply).skip(1).all(|(wanted, octet)| wanted == octet)
    }

    /// Whether the replies to the two look alike.
    pub fn is_like(self, other: Self) -> bool {
        self.reply_start() == other.reply_start()
    }
}

/// Tells a frame from others, well enough to see that it has been sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Digest(Poll, usize, Option<[u8; CRC_LEN]>);

impl Digest {
    pub fn of(frame: &[u8]) -> Self {
        Self(Poll::of(frame), frame.len(), frame.last_chunk().copied())
    }
}

pub(crate) fn is_acknowledgement(reply: &[u8]) -> bool {
    matches!(*reply, [_, code, ACKNOWLEDGE, ..] if code >= EXCEPTION_FLAG)
}

/// By its function's length rule.
pub(crate) fn is_request(frame: &[u8]) -> bool {
    ruled_len(frame, Direction::Request) == Some(frame.len())
}

pub(crate) fn is_reply(frame: &[u8]) -> bool {
    ruled_len(frame, Direction::Response) == Some(frame.len())
}

/// What keeps a burst from being a frame, in a dialect that some devices speak.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CrcFault {
    Swapped,
    Missing,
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

/// Whether a master might take this for a reply that begins with these two octets.
pub(crate) fn could_answer(octets: &[u8], reply_start: [u8; 2]) -> bool {
    let [address, function] = reply_start;
    matches!(*octets, [from, code, ..] if from == address
        && (matches!(code, 1..=24 | 43) || code & !EXCEPTION_FLAG == function))
}

/// Common in registers, and its CRC is right. But it is an exception to a reserved function from
/// a reserved address, on which nothing acts.
pub fn is_minus_one_and_zeros(octets: &[u8]) -> bool {
    octets.strip_prefix(&[0xFF; 2]).is_some_and(|rest| rest.iter().all(|&octet| octet == 0))
}

/// The whole frame's length by its function's rule, once these first octets give it.
pub(super) fn ruled_len(octets: &[u8], direction: Direction) -> Option<usize> {
    match length_rule(octets, direction)? {
        Rule::BeforeCrc(len) => Some(len + CRC_LEN).filter(|&len| len <= MAX_FRAME_LEN),
        Rule::Unknown | Rule::NoSuchFunction => None,
    }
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

pub(crate) fn lens_read(octets: &[u8]) -> impl Iterator<Item = usize> {
    readings(octets).into_iter().filter_map(|rule| match rule? {
        Rule::BeforeCrc(len) => Some(len + CRC_LEN),
        Rule::Unknown | Rule::NoSuchFunction => None,
    })
}

/// Whether some stack would wait for more of a frame that begins so.
pub(crate) fn could_be_read_further(octets: &[u8]) -> bool {
    let further = octets.len() + 1..=MAX_FRAME_LEN;
    !further.is_empty()
        && readings(octets).into_iter().any(|rule| match rule {
            None => true,
            Some(Rule::BeforeCrc(len)) => further.contains(&(len + CRC_LEN)),
            Some(Rule::Unknown | Rule::NoSuchFunction) => false,
        })
}

/// Each object of a device identification is an id, a count and that many octets.
fn device_id_len(octets: &[u8]) -> Option<usize> {
    let counted = |index: usize| Some(index + 1 + usize::from(*octets.get(index)?));
    (0..*octets.get(7)?).try_fold(8, |object_start, _| counted(object_start + 1))
}

pub(super) fn examine(octets: &[u8], direction: Direction) -> Prefix {
    match length_rule(octets, direction) {
        None => Prefix::Partial { len: None },
        Some(Rule::NoSuchFunction) => Prefix::Invalid,
        Some(Rule::Unknown) if octets.len() > MAX_FRAME_LEN => Prefix::Invalid,
        Some(Rule::Unknown) => Prefix::Unruled,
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

enum Rule {
    /// This many octets, address included, and then the CRC.
    BeforeCrc(usize),
    Unknown,
    NoSuchFunction,
}

/// `None` until enough octets have come to tell.
fn length_rule(octets: &[u8], direction: Direction) -> Option<Rule> {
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
