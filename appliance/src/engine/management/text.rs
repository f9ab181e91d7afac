//! What requests and responses say. `docs/protocol.md` has the layout. Either may grow at its end.

use sspp::management::{KeyChoice, Share, code};

use crate::engine::change::{Change, Verdict, decode_verdict, encode_verdict};
use crate::engine::diagnosis::Diagnosis;
use crate::engine::inventory::FarInventory;
use crate::keys::{Enrolment, KeyFault, Proposal, TaggedShare};

const HAS_OTHER_MASTER: u8 = 0x01;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Request {
    Ping,
    Status,
    Inventory,
    Propose(Proposal),
    Commit,
    Enrol(Enrolment),
    Revoke,
    Change(Change),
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
    /// It has a key with a master unit besides the one that asks. An earlier release does not say.
    pub has_other_master: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Response {
    Pong,
    Status(FarStatus),
    Inventory(FarInventory),
    Offer(Share),
    Committed,
    Enrolled(TaggedShare),
    Revoked,
    Changed(Verdict),
    /// Ask again: the key is still being stored.
    Pending,
    Failed(KeyFault),
    /// The server does not know the request.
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

fn take_tagged(text: &mut &[u8]) -> Option<TaggedShare> {
    Some(TaggedShare { share: take(text)?, tag: take(text)? })
}

impl Request {
    pub fn key(self) -> KeyChoice {
        if self == Self::Commit { KeyChoice::Next } else { KeyChoice::Current }
    }

    pub fn encode(self) -> Vec<u8> {
        match self {
            Self::Ping => vec![code::PING],
            Self::Status => vec![code::STATUS],
            Self::Inventory => vec![code::INVENTORY],
            Self::Propose(Proposal { share, date_s }) => {
                [&[code::PROPOSE][..], &share, &date_s.to_be_bytes()].concat()
            }
            Self::Commit => vec![code::COMMIT],
            Self::Enrol(Enrolment { new_master: TaggedShare { share, tag }, date_s }) => {
                [&[code::ENROL][..], &share, &tag, &date_s.to_be_bytes()].concat()
            }
            Self::Revoke => vec![code::REVOKE],
            Self::Change(change) => [vec![code::CHANGE], change.encode()].concat(),
        }
    }

    pub fn decode(mut text: &[u8]) -> Option<Self> {
        let text = &mut text;
        Some(match take(text)? {
            [code::PING] => Self::Ping,
            [code::STATUS] => Self::Status,
            [code::INVENTORY] => Self::Inventory,
            [code::PROPOSE] => {
                Self::Propose(Proposal { share: take(text)?, date_s: take_u32(text)? })
            }
            [code::COMMIT] => Self::Commit,
            [code::ENROL] => {
                Self::Enrol(Enrolment { new_master: take_tagged(text)?, date_s: take_u32(text)? })
            }
            [code::REVOKE] => Self::Revoke,
            [code::CHANGE] => Self::Change(Change::decode(text)?),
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
        let (numbers, flags) =
            (numbers.map(u32::to_be_bytes), self.has_other_master.then_some(HAS_OTHER_MASTER));
        [&self.version[..], &[diagnosis], numbers.as_flattened(), flags.as_slice()].concat()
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
            has_other_master: take(text).is_some_and(|[flags]| flags & HAS_OTHER_MASTER != 0),
        })
    }
}

impl Response {
    pub fn encode(self) -> Vec<u8> {
        match self {
            Self::Pong => vec![code::PING],
            Self::Status(status) => [&[code::STATUS], &status.encode()[..]].concat(),
            Self::Inventory(inventory) => [&[code::INVENTORY], &inventory.encode()[..]].concat(),
            Self::Offer(share) => [&[code::PROPOSE], &share[..]].concat(),
            Self::Committed => vec![code::COMMIT],
            Self::Enrolled(TaggedShare { share, tag }) => {
                [&[code::ENROL][..], &share, &tag].concat()
            }
            Self::Revoked => vec![code::REVOKE],
            Self::Changed(verdict) => [&[code::CHANGE][..], &encode_verdict(verdict)].concat(),
            Self::Pending => vec![code::PENDING],
            Self::Failed(fault) => vec![code::FAILED, fault as u8],
            Self::Unknown => vec![code::UNKNOWN],
        }
    }

    pub fn decode(mut text: &[u8]) -> Option<Self> {
        let text = &mut text;
        Some(match take(text)? {
            [code::PING] => Self::Pong,
            [code::STATUS] => Self::Status(FarStatus::decode(text)?),
            [code::INVENTORY] => Self::Inventory(FarInventory::decode(text)?),
            [code::PROPOSE] => Self::Offer(take(text)?),
            [code::COMMIT] => Self::Committed,
            [code::ENROL] => Self::Enrolled(take_tagged(text)?),
            [code::REVOKE] => Self::Revoked,
            [code::CHANGE] => Self::Changed(decode_verdict(take(text)?)),
            [code::PENDING] => Self::Pending,
            [code::FAILED] => {
                let [code] = take(text)?;
                let known = KeyFault::ALL.into_iter().find(|&fault| fault as u8 == code);
                Self::Failed(known.unwrap_or(KeyFault::OutOfStep))
            }
            [code::UNKNOWN] => Self::Unknown,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Objection, Parameter, Rejection, Stage, Step};

    #[test]
    fn texts_have_the_documented_layout_and_may_grow_but_not_shrink() {
        let proposal = Proposal { share: [0xAB; 32], date_s: 0x0102_0304 };
        let (share, tag) = ("ab".repeat(32), "cd".repeat(16));
        let tagged = TaggedShare { share: [0xAB; 32], tag: [0xCD; 16] };
        let enrolment = Enrolment { new_master: tagged, date_s: 0x0102_0304 };
        let values = [(Parameter::LineBaud, 19_200)].into_iter().collect();
        for (request, digits) in [
            (Request::Ping, "01".into()),
            (Request::Status, "02".into()),
            (Request::Inventory, "07".into()),
            (Request::Propose(proposal), format!("03{share}01020304")),
            (Request::Commit, "04".into()),
            (Request::Enrol(enrolment), format!("05{share}{tag}01020304")),
            (Request::Revoke, "06".into()),
            (
                Request::Change(Change { step: Step::Try, limit_s: 60, values }),
                "0801003c010e00004b00".into(),
            ),
        ] {
            let text = request.encode();
            assert_eq!(hex::encode(&text), digits);
            assert_eq!(Request::decode(&[&text[..], b"later"].concat()), Some(request));
            assert_eq!(Request::decode(&text[..text.len() - 1]), None);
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
            has_other_master: false,
        };
        let with_standby = Response::Status(FarStatus { has_other_master: true, ..status });
        assert_eq!(with_standby.encode(), [Response::Status(status).encode(), vec![1]].concat());
        assert_eq!(Response::decode(&with_standby.encode()), Some(with_standby));
        let counts: String = (5..=11).map(|count| format!("{count:08x}")).collect();
        for (response, digits) in [
            (Response::Pong, "01".into()),
            (Response::Status(status), format!("020102030b00000004ffffffff{counts}")),
            (Response::Offer([0xAB; 32]), format!("03{share}")),
            (Response::Committed, "04".into()),
            (Response::Enrolled(tagged), format!("05{share}{tag}")),
            (Response::Revoked, "06".into()),
            (Response::Changed(Ok(Stage::OnTrial)), "080200".into()),
            (
                Response::Changed(Err(Rejection(Objection::Weaker, Some(Parameter::TagBytes)))),
                "088102".into(),
            ),
            (Response::Pending, "80".into()),
            (Response::Failed(KeyFault::FileChanged), "8102".into()),
            (Response::Unknown, "82".into()),
        ] {
            let text = response.encode();
            assert_eq!(hex::encode(&text), digits);
            assert_eq!(Response::decode(&[&text[..], b"later"].concat()), Some(response));
            assert_eq!(Response::decode(&text[..text.len() - 1]), None);
        }
    }
}
