//! Every marker, code, field width and label of wire version 1, and the message header.
//!
//! These values are the project's own choices. Someone who has the AGA-12 text can compare them
//! with it here and in the bodies of `control.rs`.

use std::ops::RangeInclusive;
use std::time::Duration;

use smallvec::SmallVec;

/// Introduces a marker or a substitute. It is a reserved Modbus address, so no RTU answers to it.
pub(crate) const ESC: u8 = 0xFA;
/// After `ESC`: start of message.
pub(crate) const SOM: u8 = 0xA1;
/// After `ESC`: start of trailer.
pub(crate) const SOT: u8 = 0x92;
/// After `ESC`: end of message.
pub(crate) const EOM: u8 = 0x8C;
/// After `ESC`: a data octet equal to `ESC`.
pub(crate) const SUBSTITUTE_ESC: u8 = 0xB8;
/// After `ESC`: the second octet of [`FORBIDDEN_PAIR`].
pub(crate) const SUBSTITUTE_FORBIDDEN: u8 = 0xC7;
/// After `ESC`: the sender gives up a compact message.
pub(crate) const ABANDON: u8 = 0x9D;
/// After `ESC`: the first of the eight starts of a compact message with a short header.
pub(crate) const SHORT_START: u8 = 0xD0;
/// After `ESC`: the start of one with a whole header.
pub(crate) const LONG_START: u8 = 0xD8;
pub(crate) const COMPACT_STARTS: RangeInclusive<u8> = SHORT_START..=LONG_START;
/// Never on the line, so that a DNP3 device which hears a message finds no frame in it.
pub(crate) const FORBIDDEN_PAIR: [u8; 2] = [0x05, 0x64];
/// The octets of `ESC SOM`, `ESC SOT` and `ESC EOM`.
pub(crate) const MARKER_OCTETS: usize = 6;

const VERSION: u8 = 1;
const VERSION_SHIFT: u8 = 5;
const STATIC_SESSION_ID: u8 = 0;
const TYPE_DTA: u8 = 3;
const TYPE_NUMBERED_DTA: u8 = 7;
const TYPE_QUEUED_DTA: u8 = 8;
pub(crate) const BROADCAST_ADDRESS: u16 = 0xFFFF;

pub(crate) const NONCE_LEN: usize = 14;
pub(crate) const TAG_LEN: usize = 10;
/// The lengths that a compact suite's tag can have.
pub const COMPACT_TAG_LENS: RangeInclusive<usize> = 8..=16;
pub(crate) const SHARE_LEN: usize = 16;
/// A share in the compact suites.
pub(crate) const PUBLIC_KEY_LEN: usize = 32;
pub(crate) const DATA_HEADER_LEN: usize = 10;
pub(crate) const CONTROL_HEADER_LEN: usize = 6 + NONCE_LEN;
/// Leaves room for the fields that later releases may append.
pub(crate) const MAX_CONTROL_BODY_LEN: usize = 512;
/// The cipher's block: suite 2 releases a payload this many octets at a time.
pub const BLOCK_LEN: usize = 16;
/// The longest payload of one message.
pub const MAX_PAYLOAD_LEN: usize = 4096;
/// Header, number and payload, with suite 2's padding.
pub(crate) const MAX_CONTENT_LEN: usize = DATA_HEADER_LEN + 1 + MAX_PAYLOAD_LEN + BLOCK_LEN;
pub(crate) const PADDING_MARK: u8 = 0x80;

pub(crate) const SUITE_CTR: u16 = 0x0001;
pub(crate) const SUITE_PE: u16 = 0x0002;
pub(crate) const SUITE_UNKEYED: u16 = 0x0003;
pub(crate) const SUITE_CLEARTEXT: u16 = 0x0007;
pub(crate) const SUITE_COMPACT: u16 = 0x8001;
pub(crate) const SUITE_CUT_THROUGH: u16 = 0x8002;

pub(crate) const SESSION_KIND_DATA: u8 = 1;
pub(crate) const ERROR_UNKNOWN_SESSION: u8 = 1;
pub(crate) const ERROR_SUITE: u8 = 2;
pub(crate) const ERROR_PROTOCOL: u8 = 3;
pub(crate) const MIN_LIFETIME_S: u32 = 10;
pub(crate) const MAX_LIFETIME_S: u32 = 86_400;

pub(crate) const EXTENSION_FEATURES: u8 = 1;
pub(crate) const EXTENSION_GROUP: u8 = 2;
pub(crate) const EXTENSION_PER_SITE_GROUP: u8 = 3;
pub(crate) const EXTENSION_SIGNED_GROUP: u8 = 4;
pub(crate) const FEATURE_NUMBERS: u8 = 0x01;
pub(crate) const FEATURE_DATA_FOLLOWS: u8 = 0x02;
pub(crate) const FEATURE_BEG_REQUIRED: u8 = 0x04;
pub(crate) const FEATURE_QUEUE_TIMES: u8 = 0x08;

pub(crate) const STATIC_KEY_LABEL: &[u8] = b"SSPP1 static";
pub(crate) const SESSION_KEY_LABEL: &[u8] = b"SSPP1 session";
pub(crate) const PSK_LABEL: &[u8] = b"SSPP1 ephemeral";
pub(crate) const ROTATION_LABEL: &[u8] = b"SSPP1 rotation";
pub(crate) const GROUP_MASK_LABEL: &[u8] = b"SSPP1 group";
pub(crate) const BROADCAST_LABEL: &[u8] = b"SSPP1 broadcast";

/// The random sequence number of a message on the static session.
pub(crate) type Nonce = [u8; NONCE_LEN];
pub(crate) type Tag = [u8; TAG_LEN];
pub(crate) type Block = [u8; BLOCK_LEN];
/// A message's content. With a usual SCADA frame it needs no allocation.
pub(crate) type Content = SmallVec<[u8; 560]>;

/// A module's address, unique on its line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "internal-serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Address(u16);

impl Address {
    /// `None` for the reserved values, 0 and 0xFFFF (broadcast).
    pub const fn new(value: u16) -> Option<Self> {
        match value {
            0 | BROADCAST_ADDRESS => None,
            _ => Some(Self(value)),
        }
    }

    /// The address as a number.
    pub const fn get(self) -> u16 {
        self.0
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// The types of message that travel on the static session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum ControlType {
    Opn = 1,
    Ack = 2,
    Cls = 4,
    Err = 5,
    Beg = 6,
    Ord = 9,
    Rpt = 10,
}

/// The part of a header that says which keys protect the message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sequence {
    Control { kind: ControlType, nonce: Nonce },
    Data(DataSequence),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct DataSequence {
    pub session_id: u8,
    pub stamp_ms: u32,
    pub number: Option<u8>,
    /// How long the payload waited at its sender, or 0 if the message does not say.
    pub queue_ms: u16,
}

impl DataSequence {
    pub fn queue_time(&self) -> Duration {
        Duration::from_millis(self.queue_ms.into())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Header {
    pub destination: u16,
    pub source: u16,
    pub sequence: Sequence,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HeaderError {
    Malformed,
    /// A version, alert bit or type that this release does not know.
    Unsupported,
}

impl Header {
    pub fn new(source: Address, destination: Address, sequence: Sequence) -> Self {
        Self { destination: destination.get(), source: source.get(), sequence }
    }

    /// The source and the destination.
    pub fn addresses(&self) -> (u16, u16) {
        (self.source, self.destination)
    }

    /// Of the data message whose content begins with these octets.
    pub fn data_len(content: &[u8]) -> usize {
        match type_code(content) {
            Some(TYPE_NUMBERED_DTA) => DATA_HEADER_LEN + 1,
            Some(TYPE_QUEUED_DTA) => DATA_HEADER_LEN + 3,
            _ => DATA_HEADER_LEN,
        }
    }

    pub fn has_queue_time(content: &[u8]) -> bool {
        type_code(content) == Some(TYPE_QUEUED_DTA)
    }

    pub fn is_order_or_report(content: &[u8]) -> bool {
        [ControlType::Ord, ControlType::Rpt].iter().any(|&k| type_code(content) == Some(k as u8))
    }

    pub fn encode(&self) -> SmallVec<[u8; CONTROL_HEADER_LEN]> {
        let (code, session_id, sequence, rest): (u8, u8, &[u8], &[u8]) = match &self.sequence {
            Sequence::Control { kind, nonce } => (*kind as u8, STATIC_SESSION_ID, nonce, &[]),
            Sequence::Data(DataSequence { session_id, stamp_ms, number, queue_ms: 0 }) => {
                let code = if number.is_some() { TYPE_NUMBERED_DTA } else { TYPE_DTA };
                (code, *session_id, &stamp_ms.to_be_bytes(), number.as_slice())
            }
            Sequence::Data(DataSequence { session_id, stamp_ms, number, queue_ms }) => {
                let [high, low] = queue_ms.to_be_bytes();
                let number = number.unwrap_or(0);
                (TYPE_QUEUED_DTA, *session_id, &stamp_ms.to_be_bytes(), &[number, high, low])
            }
        };
        let type_octet = [(VERSION << VERSION_SHIFT) | code];
        let (destination, source) = (self.destination.to_be_bytes(), self.source.to_be_bytes());
        let fields = [&type_octet[..], &destination, &source, &[session_id], sequence, rest];
        fields.into_iter().flatten().copied().collect()
    }

    /// Returns the header and what follows it.
    pub fn decode(content: &[u8]) -> Result<(Self, &[u8]), HeaderError> {
        use ControlType::{Ack, Beg, Cls, Opn, Ord, Rpt};
        let mut fields = Fields(content);
        let type_octet = fields.u8().ok_or(HeaderError::Malformed)?;
        let code = type_octet ^ (VERSION << VERSION_SHIFT);
        let kind =
            [Opn, Ack, Cls, ControlType::Err, Beg, Ord, Rpt].into_iter().find(|&k| k as u8 == code);
        if kind.is_none() && ![TYPE_DTA, TYPE_NUMBERED_DTA, TYPE_QUEUED_DTA].contains(&code) {
            return Err(HeaderError::Unsupported);
        }
        let header =
            Self::decode_after_type(kind, code, &mut fields).ok_or(HeaderError::Malformed)?;
        Ok((header, fields.0))
    }

    fn decode_after_type(kind: Option<ControlType>, code: u8, fields: &mut Fields) -> Option<Self> {
        let (destination, source, session_id) = (fields.u16()?, fields.u16()?, fields.u8()?);
        let sequence = match (kind, session_id == STATIC_SESSION_ID) {
            (Some(kind), true) => Sequence::Control { kind, nonce: fields.array()? },
            (None, false) => Sequence::Data(DataSequence {
                session_id,
                stamp_ms: fields.u32()?,
                number: if code == TYPE_DTA { None } else { Some(fields.u8()?) },
                queue_ms: match code {
                    TYPE_QUEUED_DTA => fields.u16().filter(|&ms| ms > 0)?,
                    _ => 0,
                },
            }),
            _ => return None,
        };
        Some(Self { destination, source, sequence })
    }
}

fn type_code(content: &[u8]) -> Option<u8> {
    content.first().map(|octet| octet ^ (VERSION << VERSION_SHIFT))
}

impl Sequence {
    /// The counter block for a message's first block: the sequence widened to 14 octets, then a
    /// 2-octet block index of zero.
    pub fn counter_block(&self) -> Block {
        let widened = match *self {
            Self::Control { nonce, .. } => {
                nonce.iter().fold(0, |sum, &octet| (sum << 8) | u128::from(octet))
            }
            // Suite 2 releases before the tag, so a changed field must garble the payload.
            Self::Data(DataSequence { stamp_ms, number, queue_ms, .. }) => {
                (u128::from(queue_ms) << 40)
                    | (u128::from(number.unwrap_or(0)) << 32)
                    | u128::from(stamp_ms)
            }
        };
        (widened << 16).to_be_bytes()
    }
}

/// Takes big-endian fields off the front of a slice.
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATA: [u8; 10] = [0x23, 0, 2, 0, 1, 0x4D, 0, 0, 0x12, 0x34];

    #[test]
    fn data_header_has_the_documented_layout() {
        let sequence = Sequence::Data(DataSequence {
            session_id: 0x4D,
            stamp_ms: 0x1234,
            number: None,
            queue_ms: 0,
        });
        let header = Header { destination: 2, source: 1, sequence };
        assert_eq!(header.encode()[..], DATA);
        assert_eq!(Header::decode(&DATA), Ok((header, &[][..])));
        assert_eq!(hex::encode(sequence.counter_block()), "00000000000000000000000012340000");
    }

    #[test]
    fn only_the_ten_types_of_version_1_are_supported() {
        for type_octet in 0..=255 {
            let unsupported = Header::decode(&[type_octet]) == Err(HeaderError::Unsupported);
            assert_eq!(unsupported, !matches!(type_octet, 0x21..=0x2A), "{type_octet:#x}");
        }
    }

    #[test]
    fn data_on_the_static_session_is_malformed() {
        let mut content = DATA;
        content[5] = 0;
        assert_eq!(Header::decode(&content), Err(HeaderError::Malformed));
    }
}
