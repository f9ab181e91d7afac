//! Single values, as written in a config or on a command line. Letter case does not matter.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use sspp::{Address, Suite};

use super::error::{Problem, quoted};
use crate::engine::{Delivery, Role};
use crate::scada::Protocol;
use crate::serial::{BAUD_RANGE, Parity};

fn choice<T: Copy>(text: &str, all: &[T], name: fn(T) -> &'static str) -> Result<T, Problem> {
    all.iter().copied().find(|&option| name(option).eq_ignore_ascii_case(text)).ok_or_else(|| {
        let names: Vec<_> = all.iter().map(|&option| name(option)).collect();
        let cause = format!("{} is not a choice in this release", quoted(text));
        Problem::new(cause, format!("use one of {}", names.join(", ")))
    })
}

pub(super) fn number<T>(text: &str, range: RangeInclusive<T>) -> Result<T, Problem>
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

pub fn role(text: &str) -> Result<Role, Problem> {
    choice(text, Role::ALL, Role::name)
}

pub fn delivery(text: &str) -> Result<Delivery, Problem> {
    choice(text, Delivery::ALL, Delivery::name)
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
    match *text.to_ascii_uppercase().replace(['-', ' ', ','], "").as_bytes() {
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
