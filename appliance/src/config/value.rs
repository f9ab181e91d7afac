//! Single values, as written in a config or on a command line. Letter case does not matter.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error};
use sspp::{Address, Suite};
use zeroize::Zeroizing;

use super::error::{Problem, quoted};
use crate::engine::{
    Broadcast, Delivery, DialUp, Duplex, FlowControl, Keying, Redundancy, Role, Topology,
};
use crate::scada::{AddressSet, ProtocolId};
use crate::serial::{BAUD_RANGE, Parity};

/// A kind of value, and how it is read.
pub trait FromText {
    type Value;
    fn from_text(text: &str) -> Result<Self::Value, Problem>;
}

/// A setting of a file.
pub(super) struct Required<T: FromText>(pub T::Value);
pub(super) struct Optional<T: FromText>(pub Option<T::Value>);

impl<'de, T: FromText> Deserialize<'de> for Required<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Zeroizing::new(String::deserialize(deserializer)?);
        T::from_text(text.trim()).map(Self).map_err(D::Error::custom)
    }
}

impl<'de, T: FromText> Deserialize<'de> for Optional<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<Required<T>>::deserialize(deserializer)?.map(|given| given.0)))
    }
}

impl<const MIN: u64, const MAX: u64> Optional<Number<MIN, MAX>> {
    pub fn millis(&self) -> Option<Duration> {
        self.0.map(Duration::from_millis)
    }
}

macro_rules! choices {
    ($($name:ty),+) => {$(
        impl FromText for $name {
            type Value = Self;
            fn from_text(text: &str) -> Result<Self, Problem> {
                choice(text, Self::ALL, Self::name)
            }
        }
    )+};
}

choices!(
    Redundancy,
    Role,
    ProtocolId,
    Suite,
    Broadcast,
    Delivery,
    Topology,
    Duplex,
    Keying,
    DialUp,
    FlowControl
);

impl FromText for bool {
    type Value = Self;
    fn from_text(text: &str) -> Result<Self, Problem> {
        choice(text, &[true, false], |flag| if flag { "true" } else { "false" })
    }
}

impl FromText for u8 {
    type Value = Self;
    fn from_text(text: &str) -> Result<Self, Problem> {
        let octet = decimal_or_hex(&text.to_ascii_lowercase()).and_then(|it| it.try_into().ok());
        octet.ok_or_else(|| {
            let fix = "give its code from 0 to 255, like 13 or 0x0D for a carriage return";
            Problem::new(format!("{} is not a byte's code", quoted(text)), fix)
        })
    }
}

impl FromText for Address {
    type Value = Self;
    fn from_text(text: &str) -> Result<Self, Problem> {
        let value = number(text, 1..=u16::MAX - 1)?;
        Self::new(value).ok_or_else(|| Problem::new("the address is reserved", "choose another"))
    }
}

impl FromText for PathBuf {
    type Value = Self;
    fn from_text(text: &str) -> Result<Self, Problem> {
        let path = (!text.is_empty()).then(|| text.into());
        path.ok_or_else(|| Problem::new("the path is empty", "write one between the quotes"))
    }
}

pub struct Number<const MIN: u64, const MAX: u64>;

impl<const MIN: u64, const MAX: u64> FromText for Number<MIN, MAX> {
    type Value = u64;
    fn from_text(text: &str) -> Result<u64, Problem> {
        number(text, MIN..=MAX)
    }
}

pub(super) fn choice<T: Copy>(
    text: &str,
    all: &[T],
    name: fn(T) -> &'static str,
) -> Result<T, Problem> {
    all.iter().copied().find(|&option| name(option).eq_ignore_ascii_case(text)).ok_or_else(|| {
        let names: Vec<_> = all.iter().map(|&option| name(option)).collect();
        let cause = format!("{} is not a choice", quoted(text));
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

pub fn protocol(text: &str) -> Result<ProtocolId, Problem> {
    ProtocolId::from_text(text)
}

pub fn suite(text: &str) -> Result<Suite, Problem> {
    Suite::from_text(text)
}

pub fn broadcast(text: &str) -> Result<Broadcast, Problem> {
    Broadcast::from_text(text)
}

pub fn baud(text: &str) -> Result<u32, Problem> {
    number(text, BAUD_RANGE)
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
        [b'7', _, _] => Err(Problem::new(
            "a 7-bit line cannot carry DNP3, Modbus RTU, IEC 101 or ciphertext",
            format!(
                "{fix}; only the plaintext ports of Modbus ASCII and transparent mode may have 7 bits"
            ),
        )),
        _ => Err(unknown()),
    }
}

/// `8-n-1` as `8N1`.
pub fn framing_letters(text: &str) -> String {
    text.trim().to_ascii_uppercase().replace(['-', ' ', ','], "")
}

/// A text protocol or a stream may have 7 data bits. The port then runs with 8, and carries the
/// next bit as data.
pub fn plaintext_framing(text: &str, protocol: ProtocolId) -> Result<(Parity, u8), Problem> {
    let properties = protocol.properties();
    match (properties.is_text || properties.is_stream, framing_letters(text).as_str()) {
        (true, "7E1" | "7O1" | "7N2") => Ok((Parity::None, 1)),
        (true, "7E2" | "7O2") => Ok((Parity::None, 2)),
        (true, letters) if letters.starts_with('7') => Err(Problem::new(
            format!("{} is not a 7-bit format that a port can have", quoted(text)),
            "use one of 7E1, 7O1, 7N2, 7E2, 7O2",
        )),
        _ => framing(text),
    }
}

fn decimal_or_hex(text: &str) -> Option<u16> {
    match text.strip_prefix("0x") {
        Some(digits) => u16::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Numbers and ranges, like `5, 10-12 0x20`. Commas, semicolons and spaces all separate.
pub fn scada_addresses(text: &str, protocol: ProtocolId) -> Result<AddressSet, Problem> {
    let (allowed, in_words) = protocol.properties().device_addresses;
    let longer =
        if protocol == ProtocolId::Iec101 { ", or use link addresses of 2 bytes" } else { "" };
    let fix =
        || format!("give {} addresses from {in_words}, like 5, 10-12{longer}", protocol.name());
    let parts: Vec<_> = text.split(['-', '\u{2013}', '\u{2014}']).map(str::trim).collect();
    let tidy = parts.join("-").to_ascii_lowercase();
    let words = tidy.split(|c: char| c.is_whitespace() || ",;".contains(c));
    let ranges = words.filter(|word| !word.is_empty()).map(|word| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let range =
            decimal_or_hex(first).zip(decimal_or_hex(last)).map(|(first, last)| first..=last);

        let is_allowed = |range: &RangeInclusive<u16>| {
            !range.is_empty()
                && allowed.iter().any(|it| it.contains(range.start()) && it.contains(range.end()))
        };
        range.clone().filter(is_allowed).ok_or_else(|| {
            let mut broadcasts = protocol.properties().broadcast_addresses.clone();
            let broadcast = range.and_then(|range| broadcasts.find(|it| range.contains(it)));
            let why =
                broadcast.map(|it| format!(", because {it} is for broadcasts")).unwrap_or_default();
            Problem::new(format!("{} is not a site's address or range{why}", quoted(word)), fix())
        })
    });
    let addresses = ranges.collect::<Result<AddressSet, _>>()?;
    if addresses.is_empty() {
        return Err(Problem::new("there is no address", fix()));
    }
    Ok(addresses)
}

/// The same, for a drop that has no unit and so hears the ciphertext.
pub fn clear_addresses(text: &str, protocol: ProtocolId) -> Result<AddressSet, Problem> {
    let addresses = scada_addresses(text, protocol)?;
    if protocol.destination(&[sspp::ESC]).is_some_and(|address| addresses.contains(address)) {
        let cause = "a clear drop at Modbus address 250 would mistake protected messages for \
                     its own frames";
        return Err(Problem::new(cause, "protect that drop, or give it another address"));
    }
    Ok(addresses)
}
