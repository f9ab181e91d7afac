//! Address cells that a spreadsheet has taken for a date or a number.

use std::ops::RangeInclusive;

use sspp_appliance::config::{Problem, quoted};
use sspp_appliance::scada::ProtocolId;

/// How spreadsheets store the days from 2020 to 2040.
const DAY_NUMBERS: RangeInclusive<u16> = 43_831..=51_501;
const NO_BREAK_SPACES: [char; 2] = ['\u{A0}', '\u{202F}'];
const RETYPE: &str = "format the column as text, and type the addresses again";

/// The cell without a spreadsheet's trimmings, unless what was typed can no longer be told.
pub fn as_typed(cell: &str, protocol: ProtocolId) -> Result<&str, Problem> {
    let cell = cell.strip_prefix('\'').unwrap_or(cell);
    if is_date(cell) {
        let cause = format!("{} is not an address or range; it looks like a date", quoted(cell));
        return Err(Problem::new(cause, RETYPE));
    }
    if may_be_one_number(cell, protocol) {
        return Err(Problem::new(
            format!("{} could be one number or several addresses", quoted(cell)),
            "write a number as digits alone, and a list with a space after each comma",
        ));
    }
    let whole = cell.strip_suffix(".0").or(cell.strip_suffix(".00"));
    Ok(whole.filter(|whole| is_digits(whole)).unwrap_or(cell))
}

/// A date that has lost its format is also a valid DNP3 address, so this is only a warning.
pub fn day_number(cell: &str) -> Option<Problem> {
    let number = cell.parse().ok().filter(|number| DAY_NUMBERS.contains(number))?;
    Some(Problem::new(
        format!("{number} is taken as an address, but may be a range that was turned into a date"),
        format!("if so, {RETYPE}"),
    ))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The likes of 12-Oct, 10/12, 12.10.2026 and 2026-10-12. None of them is valid as addresses.
fn is_date(cell: &str) -> bool {
    let date =
        cell.split_once(':').map_or(cell, |(before, _)| before.trim_end_matches(|c| c != ' '));
    let parts = date.split(['-', '/', '.']).map(str::trim).filter(|part| !part.is_empty());
    let is_month = |part: &str| part.chars().count() >= 3 && part.chars().all(char::is_alphabetic);
    match *parts.collect::<Vec<_>>() {
        [first, second] if is_digits(first) && is_digits(second) => date.contains('/'),
        [number, month] | [month, number] if is_digits(number) && is_month(month) => true,
        [first, month, last] => {
            is_digits(first) && is_digits(last) && (is_digits(month) || is_month(month))
        }
        _ => false,
    }
}

/// Thousands, as in 1,024, or a decimal comma, as in 10,0 or the 10,2 that 10,20 turns into.
fn may_be_one_number(cell: &str, protocol: ProtocolId) -> bool {
    let is_separator = |c: char| c == ',' || c == ' ' || NO_BREAK_SPACES.contains(&c);
    cell.split('-').filter_map(|end| end.split_once(is_separator)).any(|(left, right)| {
        if !is_digits(left) || !is_digits(right) {
            return false;
        }
        let is_grouped = left.len() <= 2 && right.len() == 3;
        // A spreadsheet formats only whole cells, and never with a plain space.
        let may_be_formatted = !cell.contains(['-', ' ']);
        let has_thousands =
            protocol.properties().device_addresses.0.iter().any(|it| it.contains(&1000));
        let fits_an_address = has_thousands && [left, right].concat().parse::<u16>().is_ok();
        let is_fraction = right.len() < left.len() || right.bytes().all(|digit| digit == b'0');
        (is_grouped && (right.starts_with('0') || (may_be_formatted && fits_an_address)))
            || (may_be_formatted && cell.contains(',') && is_fraction)
    })
}
