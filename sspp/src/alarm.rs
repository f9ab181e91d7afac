//! What a site counts of its own troubles, and what its master learns from those counts.

use crate::wire::{Address, Fields};

const VALUE_BITS: u32 = 28;
const MAX_VALUE: u32 = (1 << VALUE_BITS) - 1;

/// A count as it goes on the line: its kind and its value.
pub(crate) type Count = [u8; 4];

/// Something that has happened at a site. The numbers go on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Alarm {
    /// It has no count: the master learns of it from a new boot number.
    Restart = 0,
    /// A message was forged, or altered by noise.
    BadMac = 1,
    /// A message had been seen before.
    Replayed = 2,
    /// A message was outside the session clock's tolerance.
    Late = 3,
    /// The port to the device was lost.
    PlaintextPortLost = 4,
    /// That port was opened again.
    PlaintextPortBack = 5,
    /// The port to the line was lost.
    CiphertextPortLost = 6,
    /// The settings were changed with no restart.
    ConfigChanged = 7,
}

impl Alarm {
    /// In the order of their numbers.
    pub const ALL: [Self; 8] = [
        Self::Restart,
        Self::BadMac,
        Self::Replayed,
        Self::Late,
        Self::PlaintextPortLost,
        Self::PlaintextPortBack,
        Self::CiphertextPortLost,
        Self::ConfigChanged,
    ];

    /// As in `docs/protocol.md`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Restart => "restart",
            Self::BadMac => "bad_mac",
            Self::Replayed => "replayed",
            Self::Late => "late",
            Self::PlaintextPortLost => "plaintext_port_lost",
            Self::PlaintextPortBack => "plaintext_port_back",
            Self::CiphertextPortLost => "ciphertext_port_lost",
            Self::ConfigChanged => "config_changed",
        }
    }

    /// `None` for a kind that is unknown, or that has no count.
    pub(crate) fn decode(count: Count) -> Option<(Self, u32)> {
        let count = u32::from_be_bytes(count);
        let alarm = Self::ALL.get((count >> VALUE_BITS) as usize)?;
        (*alarm != Self::Restart).then_some((*alarm, count & MAX_VALUE))
    }
}

/// Alarms of one kind that a master has just learned of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SiteAlarm {
    /// The site that raised them.
    pub peer: Address,
    /// Their kind.
    pub alarm: Alarm,
    /// How many they are.
    pub count: u32,
    /// They are from before our first session with the site, and so may be old news.
    pub is_earlier: bool,
}

/// A site's counts since it started.
#[derive(Clone, Copy)]
pub(crate) struct AlarmCounts {
    pub boot_number: u32,
    values: [u32; Alarm::ALL.len()],
}

impl AlarmCounts {
    pub fn new(boot_number: u32) -> Self {
        Self { boot_number, values: Default::default() }
    }

    pub fn value(&self, alarm: Alarm) -> u32 {
        self.values.get(alarm as usize).copied().unwrap_or_default()
    }

    /// Returns by how much it has risen. It never falls.
    pub fn raise_to(&mut self, alarm: Alarm, value: u32) -> u32 {
        let Some(held) = self.values.get_mut(alarm as usize) else { return 0 };
        let rise = value.min(MAX_VALUE).saturating_sub(*held);
        *held += rise;
        rise
    }

    pub fn count(&self, alarm: Alarm) -> Count {
        (((alarm as u32) << VALUE_BITS) | self.value(alarm)).to_be_bytes()
    }

    /// The value of a handshake's extension.
    pub fn encode(&self) -> Vec<u8> {
        let raised = Alarm::ALL.into_iter().filter(|&alarm| self.value(alarm) > 0);
        let counts = raised.flat_map(|alarm| self.count(alarm));
        self.boot_number.to_be_bytes().into_iter().chain(counts).collect()
    }

    pub fn decode(fields: &mut Fields) -> Option<Self> {
        let mut counts = Self::new(fields.u32()?);
        for (alarm, value) in std::iter::from_fn(|| fields.array()).filter_map(Alarm::decode) {
            counts.raise_to(alarm, value);
        }
        Some(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_stops_short_of_the_bits_of_its_kind() {
        let mut counts = AlarmCounts::new(7);
        assert_eq!(counts.raise_to(Alarm::Replayed, u32::MAX), MAX_VALUE);
        assert_eq!(counts.raise_to(Alarm::Replayed, 1), 0);
        assert_eq!(counts.encode(), [0, 0, 0, 7, 0x2F, 0xFF, 0xFF, 0xFF]);
    }

    #[test]
    fn unknown_kinds_lower_repeats_and_a_short_tail_are_ignored() {
        let value = [[0, 0, 0, 7], [0x10, 0, 0, 5], [0x10, 0, 0, 2], [0x80, 0, 0, 1], [0, 0, 0, 9]];
        let value = [value.as_flattened(), &[0x20, 0, 1]].concat();
        let counts = AlarmCounts::decode(&mut Fields(&value)).unwrap();
        assert_eq!(counts.encode(), [0, 0, 0, 7, 0x10, 0, 0, 5]);
        assert!(AlarmCounts::decode(&mut Fields(&[0, 0, 7])).is_none());
    }
}
