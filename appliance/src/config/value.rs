//! Single values, as written in a config or on a command line. Letter case does not matter.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use sspp::{Address, COMPACT_TAG_LENS, Suite};

use super::error::{Problem, quoted};
use crate::engine::{Broadcast, Delivery, DialUp, Duplex, Keying, Role, Topology};
use crate::scada::{AddressSet, Protocol, dnp3};
use crate::serial::{BAUD_RANGE, Parity};

pub(super) fn choice<T: Copy>(
    text: &str,
    all: &[T],
    name: fn(T) -> &'static str,
) -> Result<T, Problem> {
    all.iter().copied().find(|&option| name(option).eq_ignore_ascii_case(text)).ok_or_else(|| {
        let names: Vec<_> = all.iter().map(|&option| name(option)).collect();
        let cause = format!("{} is not a choice in this release", quoted(text));
        Problem::new(cause, format!("use one of {}", names.join(", ")))
    })
}

pub fn number<T>(text: &str, range: RangeInclusive<T>) -> Result<T, Problem>
where
    T: FromStr + PartialOrd + Display,
{
    text.parse().ok().filter(|value| range.contains(value)).ok_or_else(|| {
        let fix = format!("use a whole number from {} to {}", range.start(), range.end());
        Problem::new(format!("{} is not a number in range", quoted(text)), fix)
    })
}

pub fn protocol(text: &str) -> Result<Protocol, Problem> {
    choice(text, Protocol::ALL, Protocol::name)
}

pub fn suite(text: &str) -> Result<Suite, Problem> {
    choice(text, Suite::ALL, Suite::name)
}

pub fn tag_len(text: &str, suite: Suite) -> Result<usize, Problem> {
    if !suite.is_compact() {
        let cause = format!("suite {suite} has a fixed tag of 10 bytes");
        return Err(Problem::new(cause, "leave this out, or use a compact suite"));
    }
    number(text, COMPACT_TAG_LENS)
}

pub fn role(text: &str) -> Result<Role, Problem> {
    choice(text, Role::ALL, Role::name)
}

pub fn delivery(text: &str) -> Result<Delivery, Problem> {
    choice(text, Delivery::ALL, Delivery::name)
}

pub fn topology(text: &str) -> Result<Topology, Problem> {
    choice(text, Topology::ALL, Topology::name)
}

pub fn duplex(text: &str) -> Result<Duplex, Problem> {
    choice(text, Duplex::ALL, Duplex::name)
}

pub fn keying(text: &str) -> Result<Keying, Problem> {
    choice(text, Keying::ALL, Keying::name)
}

pub fn dial_up(text: &str) -> Result<DialUp, Problem> {
    choice(text, DialUp::ALL, DialUp::name)
}

pub fn broadcast(text: &str) -> Result<Broadcast, Problem> {
    choice(text, Broadcast::ALL, Broadcast::name)
}

pub fn baud(text: &str) -> Result<u32, Problem> {
    number(text, BAUD_RANGE)
}

pub(super) fn flag(text: &str) -> Result<bool, Problem> {
    choice(text, &[true, false], |flag| if flag { "true" } else { "false" })
}

pub(super) fn address(text: &str) -> Result<Address, Problem> {
    let value = number(text, 1..=u16::MAX - 1)?;
    Address::new(value).ok_or_else(|| Problem::new("the address is reserved", "choose another"))
}

/// Parity and stop bits, from the likes of `8N1`.
pub fn framing(text: &str) -> Result<(Parity, u8), Problem> {
    let fix = "use one of 8N1, 8E1, 8O1, 8N2, 8E2, 8O2";
    let unknown = || Problem::new(format!("{} is not a character format", quoted(text)), fix);
    match *framing_letters(text).as_bytes() {
        [b'8', parity, stop_bits @ (b'1' | b'2')] => {
            let parity = match parity {
                b'N' => Parity::None,
                b'E' => Parity::Even,
                b'O' => Parity::Odd,
                _ => return Err(unknown()),
            };
            Ok((parity, stop_bits - b'0'))
        }
        [b'7', _, _] => {
            Err(Problem::new("a 7-bit line cannot carry DNP3, Modbus RTU or ciphertext", fix))
        }
        _ => Err(unknown()),
    }
}

fn framing_letters(text: &str) -> String {
    text.to_ascii_uppercase().replace(['-', ' ', ','], "")
}

/// Modbus ASCII may have 7 data bits. The port then runs with 8, and carries the next bit as data.
pub fn plaintext_framing(text: &str, protocol: Protocol) -> Result<(Parity, u8), Problem> {
    match (protocol, framing_letters(text).as_str()) {
        (Protocol::ModbusAscii, "7E1" | "7O1" | "7N2") => Ok((Parity::None, 1)),
        (Protocol::ModbusAscii, "7E2" | "7O2") => Ok((Parity::None, 2)),
        _ => framing(text),
    }
}

fn scada_address(text: &str) -> Option<u16> {
    match text.strip_prefix("0x") {
        Some(digits) => u16::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Numbers and ranges, like `5, 10-12 0x20`. Commas, semicolons and spaces all separate.
pub fn scada_addresses(text: &str, protocol: Protocol) -> Result<AddressSet, Problem> {
    let (allowed, in_words) = match protocol {
        Protocol::Dnp3 => (0..=dnp3::MAX_ADDRESS, "0 to 65519, or 65532 (self-address)"),
        Protocol::ModbusRtu | Protocol::ModbusAscii => (1..=255, "1 to 255"),
    };
    let fix = || format!("give {} addresses from {in_words}, like 5, 10-12", protocol.name());
    let parts: Vec<_> = text.split(['-', '\u{2013}', '\u{2014}']).map(str::trim).collect();
    let tidy = parts.join("-").to_ascii_lowercase();
    let words = tidy.split(|c: char| c.is_whitespace() || ",;".contains(c));
    let ranges = words.filter(|word| !word.is_empty()).map(|word| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let range = scada_address(first).zip(scada_address(last)).map(|(first, last)| first..=last);
        let is_self = |range: &RangeInclusive<u16>| {
            protocol == Protocol::Dnp3 && *range == (dnp3::SELF_ADDRESS..=dnp3::SELF_ADDRESS)
        };
        let is_allowed = |range: &RangeInclusive<u16>| {
            !range.is_empty() && allowed.contains(range.start()) && allowed.contains(range.end())
        };
        range.filter(|range| is_allowed(range) || is_self(range)).ok_or_else(|| {
            Problem::new(format!("{} is not a site's address or range", quoted(word)), fix())
        })
    });
    let addresses = ranges.collect::<Result<AddressSet, _>>()?;
    if addresses.is_empty() {
        return Err(Problem::new("there is no address", fix()));
    }
    Ok(addresses)
}

/// The same, for a drop that has no unit and so hears the ciphertext.
pub fn clear_addresses(text: &str, protocol: Protocol) -> Result<AddressSet, Problem> {
    const FIRST_OCTET_OF_MESSAGE: u16 = 0xFA;
    let addresses = scada_addresses(text, protocol)?;
    if protocol == Protocol::ModbusRtu && addresses.contains(FIRST_OCTET_OF_MESSAGE) {
        let cause = "every protected message looks like a frame for Modbus address 250";
        return Err(Problem::new(cause, "protect that drop, or give it another address"));
    }
    Ok(addresses)
}
