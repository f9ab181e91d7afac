//! Modbus ASCII frames: a start character, hexadecimal pairs that sum to zero, and a line end.
//!
//! Bit 7 is never looked at. On an 8-bit port it is a 7-bit device's parity, which crosses as it is.

use super::rtu;
use crate::scada::delimiters::{CR, Delimiters, PARITY_BIT};
use crate::scada::frame::{Octets, Prefix, tail};
use crate::scada::packing::Packing;
use crate::scada::search::{Found, Quiet};

/// The longest RTU frame, as text: one octet of LRC for two of CRC, and three of delimiters.
pub const MAX_FRAME_LEN: usize = 2 * (rtu::MAX_FRAME_LEN - 1) + 3;
/// Address, function and LRC.
const MIN_DIGITS: usize = 6;
/// A packed frame begins with this plus its parity. No delimiter is a digit.
const PACKED: u8 = b'0';

/// Builds a frame from an address, function code and data.
pub fn frame(message: &[u8]) -> Vec<u8> {
    characters(message).collect()
}

fn characters(message: &[u8]) -> impl Iterator<Item = u8> {
    let lrc = message.iter().fold(0u8, |sum, &octet| sum.wrapping_sub(octet));
    let halves = message.iter().copied().chain([lrc]).flat_map(|octet| [octet >> 4, octet & 0xF]);
    let digits = halves.map(|half| if half < 10 { b'0' + half } else { b'A' + (half - 10) });
    [b':'].into_iter().chain(digits).chain(*b"\r\n")
}

/// Bit 7 is always clear, always set, even parity or odd parity.
fn with_parity(character: u8, parity: u8) -> Option<u8> {
    let is_odd = character.count_ones() % 2 == 1;
    let is_set = *[false, true, is_odd, !is_odd].get(usize::from(parity))?;
    Some(character | (u8::from(is_set) * PARITY_BIT))
}

/// The parity, and the octets that the digits stand for. `None` for a frame in some dialect.
fn pack(text: &[u8]) -> Option<Octets> {
    let digits = text.get(1..text.len().checked_sub(b"00\r\n".len())?)?;
    let message = digits.chunks(2).map(pair).collect::<Option<Octets>>()?;
    let packed = |first| [first].into_iter().chain(message.iter().copied()).collect::<Octets>();
    (PACKED..PACKED + 4).map(packed).find(|packed| unpack(packed).as_deref() == Some(text))
}

fn unpack(payload: &[u8]) -> Option<Octets> {
    let (first, message) = payload.split_first()?;
    let parity = first.checked_sub(PACKED)?;
    characters(message).map(|character| with_parity(character, parity)).collect()
}

/// Halves a usual frame that is sent whole.
pub(super) struct Packed;

impl Packing for Packed {
    fn pack_rest(&self, frame: &[u8], sent_len: usize) -> Option<Octets> {
        let packed = (sent_len == 0).then(|| pack(frame)).flatten();
        packed.or_else(|| frame.get(sent_len..).map(Octets::from_slice))
    }

    fn unpack(&self, payload: &[u8]) -> Option<Octets> {
        Some(unpack(payload).unwrap_or_else(|| Octets::from_slice(payload)))
    }
}

fn digit(octet: u8) -> Option<u8> {
    char::from(octet & !PARITY_BIT).to_digit(16).and_then(|value| u8::try_from(value).ok())
}

fn pair(digits: &[u8]) -> Option<u8> {
    let [high, low] = *digits.first_chunk()?;
    Some((digit(high)? << 4) | digit(low)?)
}

/// The RTU frame that says the same, or as much of it as has come.
pub(super) fn rtu_form(text: &[u8]) -> Octets {
    let digits = tail(text, 1);
    let octets: Octets = digits.chunks(2).map_while(pair).collect();
    let has_ended = digits.get(2 * octets.len()).is_some_and(|&next| digit(next).is_none());
    match octets.split_last() {
        Some((_lrc, message)) if has_ended => rtu::with_crc(message),
        _ => octets,
    }
}

pub(super) fn address(octets: &[u8]) -> Option<u8> {
    pair(octets.get(1..)?)
}

pub(super) fn examine(octets: &[u8], delimiters: Delimiters) -> Prefix {
    let Some((&start, rest)) = octets.split_first() else { return Prefix::Partial { len: None } };
    if !delimiters.is_start(start) {
        return Prefix::Invalid;
    }
    let digit_count = rest.iter().take_while(|&&octet| digit(octet).is_some()).count();
    let (digits, ending) = rest.split_at(digit_count);
    if digit_count > MAX_FRAME_LEN - 3 {
        return Prefix::Invalid;
    }
    // Some paths lose the CR.
    let cr_len = usize::from(ending.first().is_some_and(|octet| octet & !PARITY_BIT == CR));
    let Some(&end) = ending.get(cr_len) else { return Prefix::Partial { len: None } };
    let sum = digits.chunks(2).try_fold(0u8, |sum, digits| Some(sum.wrapping_add(pair(digits)?)));
    if delimiters.is_end(end) && digit_count >= MIN_DIGITS && sum == Some(0) {
        Prefix::Complete { len: 1 + digit_count + cr_len + 1 }
    } else {
        Prefix::Invalid
    }
}

pub(super) fn search(octets: &[u8], delimiters: Delimiters, quiet: Quiet) -> Option<Found> {
    match examine(octets, delimiters) {
        Prefix::Complete { len } => Some(Found::Frame(0..len)),
        Prefix::Partial { .. } if quiet < Quiet::Timeout => None,
        _ => {
            let rest = octets.iter().skip(1).take_while(|&&octet| !delimiters.is_start(octet));
            Some(Found::Junk(1 + rest.count()))
        }
    }
}
