//! The characters that begin and end the frames of a text protocol, or the messages of a stream.

/// On an 8-bit port, bit 7 is a 7-bit device's parity.
pub(super) const PARITY_BIT: u8 = 0x80;
pub(super) const CR: u8 = b'\r';

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Delimiters {
    /// Each is a set of 7-bit characters, one bit for each.
    starts: u128,
    ends: u128,
    /// An octet, and the bits of it that count.
    message_end: Option<(u8, u8)>,
}

impl Default for Delimiters {
    fn default() -> Self {
        Self { starts: 1 << b':', ends: 1 << b'\n', message_end: None }
    }
}

impl Delimiters {
    /// `None` if a character could be confused with a digit or with another delimiter.
    pub fn new(starts: &[u8], ends: &[u8]) -> Option<Self> {
        let set = |characters: &[u8]| {
            let is_usable = |&c: &u8| c.is_ascii() && !c.is_ascii_hexdigit() && c != CR;
            (!characters.is_empty() && characters.iter().all(is_usable))
                .then(|| characters.iter().fold(0, |set, &character| set | (1 << character)))
        };
        Some(Self { starts: set(starts)?, ends: set(ends)?, message_end: None })
            .filter(|d| d.starts & d.ends == 0)
    }

    pub fn with_message_end(self, octet: u8, is_seven_bit: bool) -> Self {
        Self {
            message_end: Some((octet, if is_seven_bit { !PARITY_BIT } else { u8::MAX })),
            ..self
        }
    }

    pub(super) fn ends_message(self, octet: u8) -> bool {
        self.message_end.is_some_and(|(end, mask)| (octet ^ end) & mask == 0)
    }

    pub(super) fn is_start(self, octet: u8) -> bool {
        self.starts & (1 << (octet & !PARITY_BIT)) != 0
    }

    pub(super) fn is_end(self, octet: u8) -> bool {
        self.ends & (1 << (octet & !PARITY_BIT)) != 0
    }
}
