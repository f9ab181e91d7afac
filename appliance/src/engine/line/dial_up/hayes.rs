//! The little of the modem command language that may cross the unit. Nothing is passed on as it
//! came: each line is checked against a list and written out again.

pub(super) const CONNECT: &str = "CONNECT";
pub(super) const NO_CARRIER: &str = "NO CARRIER";
pub(super) const OK: &str = "OK";
pub(super) const ERROR: &str = "ERROR";
const OTHER_RESULTS: &[&str] =
    &[OK, ERROR, NO_CARRIER, "RING", "BUSY", "NO ANSWER", "NO DIALTONE", "NO DIAL TONE"];
const SPEEDS: &[&str] = &[
    "300", "600", "1200", "2400", "4800", "7200", "9600", "12000", "14400", "19200", "28800",
    "33600", "38400", "57600", "115200",
];
/// None of these can change what DCD or DTR mean, the escape character, or how results are given.
const COMMANDS: &[&str] = &[
    "&C1", "&D2", "E0", "E1", "H0", "L0", "L1", "L2", "L3", "M0", "M1", "Q0", "V1", "X0", "X1",
    "X2", "X3", "X4", "Z0", "A", "E", "H", "M", "Z",
];
/// Rings to answer, and waits for a dial tone, for a carrier and at a comma.
const REGISTERS: &[&str] = &["S0=", "S6=", "S7=", "S8="];
const MAX_REGISTER_DIGITS: usize = 3;
const DIAL_CHARACTERS: &str = "0123456789*#,TPW!@+-()";
const MAX_LINE_LEN: usize = 80;

/// Gathers octets into lines, in capitals.
#[derive(Default)]
pub(super) struct Lines {
    text: String,
    is_spoilt: bool,
}

impl Lines {
    /// Returns the line that this octet ends, unless it was empty, too long or not text.
    pub fn push(&mut self, octet: u8) -> Option<String> {
        if matches!(octet, b'\r' | b'\n') {
            let Self { text, is_spoilt } = std::mem::take(self);
            return (!is_spoilt && !text.is_empty()).then_some(text);
        }
        if (octet.is_ascii_graphic() || octet == b' ') && self.text.len() < MAX_LINE_LEN {
            self.text.push(char::from(octet.to_ascii_uppercase()));
        } else {
            self.is_spoilt = true;
        }
        None
    }

    pub fn unfinished(&self) -> Option<&str> {
        (!self.is_spoilt).then_some(&self.text)
    }
}

/// `None` if the line is not meant for a modem at all, and an error if it is not allowed.
pub(super) fn command(line: &str) -> Option<Result<String, ()>> {
    let line = line.replace(' ', "");
    let line = line.trim_start_matches('+');
    let mut rest = line.strip_prefix("AT")?;
    while let Some(after) = after_one_command(rest) {
        rest = after;
    }
    let dials =
        rest.strip_prefix('D').is_some_and(|n| n.chars().all(|c| DIAL_CHARACTERS.contains(c)));
    Some(if rest.is_empty() || dials { Ok(line.to_owned()) } else { Err(()) })
}

fn after_one_command(text: &str) -> Option<&str> {
    let is_digit = |c: char| c.is_ascii_digit();
    if let Some(value) = REGISTERS.iter().find_map(|register| text.strip_prefix(register)) {
        let rest = value.trim_start_matches(is_digit);
        return (1..=MAX_REGISTER_DIGITS).contains(&(value.len() - rest.len())).then_some(rest);
    }
    COMMANDS.iter().find_map(|command| text.strip_prefix(command))
}

/// The result code that a line holds, and its speed if that is a usual one.
pub(super) fn result(line: &str) -> Option<(&'static str, Option<&'static str>)> {
    let Some(details) = line.trim().strip_prefix(CONNECT) else {
        return OTHER_RESULTS.iter().find(|&&code| code == line.trim()).map(|&code| (code, None));
    };
    let digits = details.trim_start().split(|c: char| !c.is_ascii_digit()).next();
    Some((CONNECT, SPEEDS.iter().copied().find(|&speed| Some(speed) == digits)))
}
