//! The settings that can be read and changed over the line. Each value is a number.

use std::collections::BTreeMap;
use std::time::Duration;

use sspp::{Protection, Suite};

use super::line_settings::Broadcast;
use super::settings::Settings;
use crate::serial::{Parity, SerialFormat};

pub const DAY_S: u64 = 86_400;
/// The value of a setting that a config leaves out, and that has no default.
pub const UNSET: u32 = u32::MAX;

const PARITIES: [Parity; 3] = [Parity::None, Parity::Even, Parity::Odd];

macro_rules! parameters {
    ($($value:ident = $number:literal, $name:literal;)+) => {
        /// The numbers go on the wire.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum Parameter {
            $($value = $number),+
        }

        impl Parameter {
            pub const ALL: &[Self] = &[$(Self::$value),+];

            /// As in a config.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $name),+
                }
            }
        }
    };
}

parameters! {
    Suite = 1, "suite";
    TagBytes = 2, "session.tag_bytes";
    Broadcast = 3, "broadcast";
    LifetimeS = 4, "session.lifetime_s";
    MaxDelayMs = 5, "session.max_delay_ms";
    QuietS = 6, "alarms.quiet_s";
    KeyAgeDays = 7, "alarms.key_age_days";
    HoldOffMs = 8, "modbus.hold_off_ms";
    MasterTimeoutMs = 9, "modbus.master_timeout_ms";
    FramePauseMs = 10, "plaintext.frame_pause_ms";
    FrameGapMs = 11, "plaintext.frame_gap_ms";
    PlaintextBaud = 12, "plaintext.baud";
    PlaintextFraming = 13, "plaintext.framing";
    LineBaud = 14, "ciphertext.baud";
    RtsLeadMs = 15, "ciphertext.rts_lead_ms";
    RtsTailMs = 16, "ciphertext.rts_tail_ms";
}

impl Parameter {
    pub fn from_number(number: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|&it| it as u8 == number)
    }

    fn value_in(self, settings: &Settings) -> u32 {
        let Settings { session, plaintext, ciphertext_wiring: wiring, .. } = settings;
        let ms = |time: Duration| time.as_millis() as u32;
        match self {
            Self::Suite => session.suite.wire_number().into(),
            Self::TagBytes => session.data_tag_len() as u32,
            Self::Broadcast => settings.broadcast as u32,
            Self::LifetimeS => session.session_lifetime.as_secs() as u32,
            Self::MaxDelayMs => ms(session.max_delay),
            Self::QuietS => settings.max_quiet.as_secs() as u32,
            Self::KeyAgeDays => (settings.max_key_age.as_secs() / DAY_S) as u32,
            Self::HoldOffMs => settings.hold_off.map_or(UNSET, ms),
            Self::MasterTimeoutMs => settings.master_timeout.map_or(UNSET, ms),
            Self::FramePauseMs => ms(settings.frame_pause),
            Self::FrameGapMs => ms(settings.frame_gap),
            Self::PlaintextBaud => plaintext.baud,
            Self::PlaintextFraming => framing_value(plaintext.parity, plaintext.stop_bits),
            Self::LineBaud => settings.ciphertext.baud,
            Self::RtsLeadMs => ms(wiring.rts_lead),
            Self::RtsTailMs => ms(wiring.rts_tail),
        }
    }

    /// The word for a value, if this setting takes words and the value is one of them.
    pub fn word(self, value: u32) -> Option<String> {
        let at = value as usize;
        match self {
            Self::Suite => Some(Suite::from_wire_number(value.try_into().ok()?)?.name().into()),
            Self::Broadcast => Some(Broadcast::ALL.get(at)?.name().into()),
            Self::PlaintextFraming => {
                let (parity, stop_bits) = (*PARITIES.get(at / 2)?, 1 + (at % 2) as u8);
                Some(SerialFormat { baud: 0, parity, stop_bits }.framing())
            }
            _ => None,
        }
    }

    /// For people.
    pub fn show(self, value: u32) -> String {
        self.word(value).unwrap_or(if value == UNSET { "none".into() } else { value.to_string() })
    }
}

pub fn framing_value(parity: Parity, stop_bits: u8) -> u32 {
    parity as u32 * 2 + u32::from(stop_bits == 2)
}

/// A value for some of the parameters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Values([Option<u32>; Parameter::ALL.len()]);

impl Values {
    /// Every one, with its default filled in.
    pub fn of(settings: &Settings) -> Self {
        Parameter::ALL.iter().map(|&it| (it, it.value_in(settings))).collect()
    }

    pub fn get(&self, parameter: Parameter) -> Option<u32> {
        *self.0.get(parameter as usize - 1)?
    }

    pub fn iter(self) -> impl Iterator<Item = (Parameter, u32)> {
        Parameter::ALL.iter().filter_map(move |&it| Some((it, self.get(it)?)))
    }

    /// As a config has them.
    pub fn by_name(self) -> BTreeMap<String, String> {
        self.iter().map(|(it, value)| (it.name().into(), it.show(value))).collect()
    }

    /// If it has both the suite and the tag's length.
    pub fn protection(&self) -> Option<Protection> {
        let suite = Suite::from_wire_number(self.get(Parameter::Suite)?.try_into().ok()?)?;
        Some(Protection::new(suite, self.get(Parameter::TagBytes)? as usize))
    }

    /// Whether one of these, if it were wrong, could keep a session from opening.
    pub fn affect_handshakes(&self) -> bool {
        use Parameter::*;
        [MaxDelayMs, LineBaud, RtsLeadMs, RtsTailMs].into_iter().any(|it| self.get(it).is_some())
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Those that `other` lacks, or has another value for.
    pub fn without(self, other: Self) -> Self {
        self.iter().filter(|&(it, value)| other.get(it) != Some(value)).collect()
    }

    /// A count, and then each number with its value.
    pub fn encode(self) -> Vec<u8> {
        let pairs =
            self.iter().flat_map(|(it, value)| [it as u8].into_iter().chain(value.to_be_bytes()));
        [self.iter().count() as u8].into_iter().chain(pairs).collect()
    }

    /// Takes them from the start of `text`. Also returns whether each was known.
    pub fn decode(text: &mut &[u8]) -> Option<(Self, bool)> {
        let (&count, rest) = text.split_first()?;
        let (pairs, rest) = rest.split_at_checked(usize::from(count) * 5)?;
        *text = rest;
        let values = Self::from_iter(pairs.chunks_exact(5).filter_map(|pair| {
            let (&number, value) = pair.split_first()?;
            Some((Parameter::from_number(number)?, u32::from_be_bytes(value.try_into().ok()?)))
        }));
        Some((values, values.iter().count() == usize::from(count)))
    }
}

impl FromIterator<(Parameter, u32)> for Values {
    fn from_iter<I: IntoIterator<Item = (Parameter, u32)>>(pairs: I) -> Self {
        let mut values = Self::default();
        for (it, value) in pairs {
            values.0.get_mut(it as usize - 1).into_iter().for_each(|slot| *slot = Some(value));
        }
        values
    }
}

impl std::fmt::Display for Values {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let pairs = self.iter().map(|(it, value)| format!("{}={}", it.name(), it.show(value)));
        f.pad(&Vec::from_iter(pairs).join(" "))
    }
}

/// On the control socket, as on the wire.
impl serde::Serialize for Values {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.encode().serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Values {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let decoded = Self::decode(&mut Vec::deserialize(deserializer)?.as_slice());
        decoded.map(|(values, _)| values).ok_or_else(|| serde::de::Error::custom("cut short"))
    }
}
