//! What orders and reports say. `docs/protocol.md` has the layout. Either may grow at its end.

use sspp::orders::{KeyChoice, Share};

use crate::engine::health::Diagnosis;
use crate::keys::{KeyFault, Proposal};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Order {
    Ping,
    Status,
    Propose(Proposal),
    Commit,
}

/// What a field unit says of itself. Its counts wrap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FarStatus {
    pub version: [u8; 3],
    pub diagnosis: Option<Diagnosis>,
    pub uptime_s: u32,
    /// Since its device last sent a frame.
    pub device_quiet_s: Option<u32>,
    pub rotations: u32,
    pub frames_from_device: u32,
    pub frames_to_device: u32,
    pub refused: u32,
    pub dropped: u32,
    pub device_noise_octets: u32,
    pub line_noise_octets: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Report {
    Pong,
    Status(FarStatus),
    Offer(Share),
    Committed,
    /// Ask again: the key is still being stored.
    Pending,
    Failed(KeyFault),
    /// The order is of a later release.
    Unknown,
}

fn take<const N: usize>(text: &mut &[u8]) -> Option<[u8; N]> {
    let (field, rest) = text.split_first_chunk()?;
    *text = rest;
    Some(*field)
}

fn take_u32(text: &mut &[u8]) -> Option<u32> {
    take(text).map(u32::from_be_bytes)
}

impl Order {
    pub fn key(self) -> KeyChoice {
        if self == Self::Commit { KeyChoice::Next } else { KeyChoice::Current }
    }

    pub fn encode(self) -> Vec<u8> {
        match self {
            Self::Ping => vec![1],
            Self::Status => vec![2],
            Self::Propose(Proposal { share, date_s }) => {
                [&[3][..], &share, &date_s.to_be_bytes()].concat()
            }
            Self::Commit => vec![4],
        }
    }

    pub fn decode(mut text: &[u8]) -> Option<Self> {
        let text = &mut text;
        Some(match take(text)? {
            [1] => Self::Ping,
            [2] => Self::Status,
            [3] => Self::Propose(Proposal { share: take(text)?, date_s: take_u32(text)? }),
            [4] => Self::Commit,
            _ => return None,
        })
    }
}

impl FarStatus {
    fn encode(&self) -> Vec<u8> {
        let numbers = [
            self.uptime_s,
            self.device_quiet_s.unwrap_or(u32::MAX),
            self.rotations,
            self.frames_from_device,
            self.frames_to_device,
            self.refused,
            self.dropped,
            self.device_noise_octets,
            self.line_noise_octets,
        ];
        let diagnosis = self.diagnosis.map_or(0, |diagnosis| diagnosis as u8);
        [&self.version[..], &[diagnosis], numbers.map(u32::to_be_bytes).as_flattened()].concat()
    }

    fn decode(text: &mut &[u8]) -> Option<Self> {
        let (version, [code]) = (take(text)?, take(text)?);
        let known = Diagnosis::ALL.into_iter().find(|&diagnosis| diagnosis as u8 == code);
        Some(Self {
            version,
            diagnosis: (code != 0).then_some(known.unwrap_or(Diagnosis::Other)),
            uptime_s: take_u32(text)?,
            device_quiet_s: Some(take_u32(text)?).filter(|&quiet_s| quiet_s != u32::MAX),
            rotations: take_u32(text)?,
            frames_from_device: take_u32(text)?,
            frames_to_device: take_u32(text)?,
            refused: take_u32(text)?,
            dropped: take_u32(text)?,
            device_noise_octets: take_u32(text)?,
            line_noise_octets: take_u32(text)?,
        })
    }
}

impl Report {
    pub fn encode(self) -> Vec<u8> {
        match self {
            Self::Pong => vec![1],
            Self::Status(status) => [&[2], &status.encode()[..]].concat(),
            Self::Offer(share) => [&[3], &share[..]].concat(),
            Self::Committed => vec![4],
            Self::Pending => vec![0x80],
            Self::Failed(fault) => vec![0x81, fault as u8],
            Self::Unknown => vec![0x82],
        }
    }

    pub fn decode(mut text: &[u8]) -> Option<Self> {
        let text = &mut text;
        Some(match take(text)? {
            [1] => Self::Pong,
            [2] => Self::Status(FarStatus::decode(text)?),
            [3] => Self::Offer(take(text)?),
            [4] => Self::Committed,
            [0x80] => Self::Pending,
            [0x81] => {
                let [code] = take(text)?;
                let known = KeyFault::ALL.into_iter().find(|&fault| fault as u8 == code);
                Self::Failed(known.unwrap_or(KeyFault::OutOfStep))
            }
            [0x82] => Self::Unknown,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_have_the_documented_layout_and_may_grow_but_not_shrink() {
        let proposal = Proposal { share: [0xAB; 32], date_s: 0x0102_0304 };
        let share = "ab".repeat(32);
        for (order, digits) in [
            (Order::Ping, "01".into()),
            (Order::Status, "02".into()),
            (Order::Propose(proposal), format!("03{share}01020304")),
            (Order::Commit, "04".into()),
        ] {
            let text = order.encode();
            assert_eq!(hex::encode(&text), digits);
            assert_eq!(Order::decode(&[&text[..], b"later"].concat()), Some(order));
            assert_eq!(Order::decode(&text[..text.len() - 1]), None);
        }
        let status = FarStatus {
            version: [1, 2, 3],
            diagnosis: Some(Diagnosis::RtuSilent),
            uptime_s: 4,
            device_quiet_s: None,
            rotations: 5,
            frames_from_device: 6,
            frames_to_device: 7,
            refused: 8,
            dropped: 9,
            device_noise_octets: 10,
            line_noise_octets: 11,
        };
        let counts: String = (5..=11).map(|count| format!("{count:08x}")).collect();
        for (report, digits) in [
            (Report::Pong, "01".into()),
            (Report::Status(status), format!("020102030b00000004ffffffff{counts}")),
            (Report::Offer([0xAB; 32]), format!("03{share}")),
            (Report::Committed, "04".into()),
            (Report::Pending, "80".into()),
            (Report::Failed(KeyFault::FileChanged), "8102".into()),
            (Report::Unknown, "82".into()),
        ] {
            let text = report.encode();
            assert_eq!(hex::encode(&text), digits);
            assert_eq!(Report::decode(&[&text[..], b"later"].concat()), Some(report));
            assert_eq!(Report::decode(&text[..text.len() - 1]), None);
        }
    }
}
