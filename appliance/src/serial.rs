//! The speed and character format of a serial port.

use std::ops::RangeInclusive;
use std::time::Duration;

pub const BAUD_RANGE: RangeInclusive<u32> = 300..=115_200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parity {
    None,
    Even,
    Odd,
}

/// Always 8 data bits: both ciphertext and the protocols that we carry need them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SerialFormat {
    pub baud: u32,
    pub parity: Parity,
    pub stop_bits: u8,
}

impl SerialFormat {
    pub fn new_8n1(baud: u32) -> Self {
        Self { baud, parity: Parity::None, stop_bits: 1 }
    }

    pub fn bits_per_character(&self) -> u8 {
        1 + 8 + u8::from(self.parity != Parity::None) + self.stop_bits
    }

    pub fn character_time(&self) -> Duration {
        Duration::from_secs(self.bits_per_character().into()) / self.baud.max(1)
    }

    /// The time that `count` characters take, back to back.
    pub fn characters(&self, count: usize) -> Duration {
        self.character_time().saturating_mul(u32::try_from(count).unwrap_or(u32::MAX))
    }

    /// As in `8N1`.
    pub fn framing(&self) -> String {
        let parity = match self.parity {
            Parity::None => 'N',
            Parity::Even => 'E',
            Parity::Odd => 'O',
        };
        format!("8{parity}{}", self.stop_bits)
    }
}

impl std::fmt::Display for SerialFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.baud, self.framing())
    }
}
