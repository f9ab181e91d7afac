//! The markers, codes, field widths and labels of wire version 1, and the message header.
//!
//! These values are the project's own choices. Someone who has the AGA-12 text can compare them
//! with it here, in the bodies of `control.rs` and in the table of `suite.rs`.

use std::ops::RangeInclusive;
use std::time::Duration;

use smallvec::SmallVec;
use zeroize::Zeroizing;

/// Introduces a marker or a substitute. It is a reserved Modbus address, so no RTU answers to it.
pub const ESC: u8 = 0xFA;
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
/// After `ESC`: the start of a fragment that names its destination, and of one that names its source.
pub(crate) const FRAGMENT_TO: u8 = 0xE0;
pub(crate) const FRAGMENT_FROM: u8 = 0xE1;
/// Of the octet after a fragment's address. The other bits are its [`Part`](crate::Part).
pub(crate) const FRAGMENT_LEN_MASK: u8 = 0x3F;
/// A fragment's start marker, address, and part and length. A token is no more than this.
pub const FRAGMENT_HEADER_OCTETS: usize = 5;
pub(crate) const AGE_UNIT_MS: u32 = 20;
/// Never on the line, so that a DNP3 device which hears a message finds no frame in it.
pub(crate) const FORBIDDEN_PAIR: [u8; 2] = [0x05, 0x64];
/// The length of the marker that starts a message.
pub const START_MARKER_LEN: usize = 2;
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

/// Of a control message on the line, but for its body.
pub(crate) const OVERHEAD_OCTETS: usize = MARKER_OCTETS + CONTROL_HEADER_LEN + TAG_LEN;
/// All but the share.
pub(crate) const OPN_OVERHEAD_OCTETS: usize = OVERHEAD_OCTETS + 14;
pub(crate) const ACK_OVERHEAD_OCTETS: usize = OVERHEAD_OCTETS + NONCE_LEN + 9;
pub(crate) const BEG_LINE_OCTETS: usize = OVERHEAD_OCTETS + 2 * NONCE_LEN + 4;
pub(crate) const ERR_LINE_OCTETS: usize = OVERHEAD_OCTETS + 2 + TAG_LEN;

/// The most that extensions add to one handshake.
pub(crate) const FEATURES_OCTETS: usize = 2 * 3;
pub(crate) const GROUP_OCTETS: usize = 2 + 23;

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
pub(crate) const EXTENSION_ALARMS: u8 = 5;
pub(crate) const FEATURE_NUMBERS: u8 = 0x01;
pub(crate) const FEATURE_DATA_FOLLOWS: u8 = 0x02;
pub(crate) const FEATURE_BEG_REQUIRED: u8 = 0x04;
pub(crate) const FEATURE_QUEUE_TIMES: u8 = 0x08;
pub(crate) const FEATURE_FRAGMENTS: u8 = 0x10;
pub(crate) const FEATURE_TABLE_KEPT: u8 = 0x20;
pub(crate) const FEATURE_ALARMS: u8 = 0x40;

/// In `compact-delta`, the first octet of a request's body is a slot, or else one of these.
pub(crate) const DELTA_UNPOLLED_REQUEST: u8 = 0x7F;
pub(crate) const DELTA_REFERENCE: u8 = 0x80;
/// The fields of a reference's second octet.
pub(crate) const DELTA_CHANGED: u8 = 0x80;
pub(crate) const DELTA_MARK_MASK: u8 = 0x60;
pub(crate) const DELTA_COUNT_MASK: u8 = 0x1F;
/// The first octet of a reply's body. All but the first of these have a hint.
pub(crate) const DELTA_UNBOUND_REPLY: u8 = 0x00;
pub(crate) const DELTA_REPLY_WHOLE: u8 = 0x40;
pub(crate) const DELTA_REPLY_SAME: u8 = 0x80;
pub(crate) const DELTA_REPLY_CHANGED: u8 = 0xC0;
pub(crate) const DELTA_HINT_MASK: u8 = 0x3F;
pub(crate) const DELTA_SLOTS: usize = DELTA_UNPOLLED_REQUEST as usize;
pub(crate) const DELTA_MAX_REQUEST_LEN: usize = 256;
pub(crate) const DELTA_MAX_REPLY_FRAMES: usize = DELTA_COUNT_MASK as usize;

/// The first octet of a management request, and of the response that fulfils it.
#[allow(missing_docs)]
pub mod management_code {
    pub const PING: u8 = 1;
    pub const STATUS: u8 = 2;
    pub const PROPOSE: u8 = 3;
    pub const COMMIT: u8 = 4;
    pub const ENROL: u8 = 5;
    pub const REVOKE: u8 = 6;
    pub const INVENTORY: u8 = 7;
    pub const CHANGE: u8 = 8;
    pub const PENDING: u8 = 0x80;
    pub const FAILED: u8 = 0x81;
    pub const UNKNOWN: u8 = 0x82;
}

pub(crate) const STATIC_KEY_LABEL: &[u8] = b"SSPP1 static";
pub(crate) const FRAGMENTS_LABEL: &[u8] = b"SSPP1 fragments";
pub(crate) const ALARM_LABEL: &[u8] = b"SSPP1 alarm";
pub(crate) const SESSION_KEY_LABEL: &[u8] = b"SSPP1 session";
pub(crate) const PSK_LABEL: &[u8] = b"SSPP1 ephemeral";
pub(crate) const ROTATION_LABEL: &[u8] = b"SSPP1 rotation";
pub(crate) const ENROLMENT_LABEL: &[u8] = b"SSPP1 enrolment";
pub(crate) const FINGERPRINT_LABEL: &[u8] = b"SSPP1 fingerprint";
pub(crate) const GROUP_MASK_LABEL: &[u8] = b"SSPP1 group";
pub(crate) const BROADCAST_LABEL: &[u8] = b"SSPP1 broadcast";

/// The random sequence number of a message on the static session.
pub(crate) type Nonce = [u8; NONCE_LEN];
pub(crate) type Tag = [u8; TAG_LEN];
/// The start of the tag of a request in `compact-delta`.
pub(crate) type RequestName = [u8; 8];
pub(crate) type Block = [u8; BLOCK_LEN];
/// A message's content. With a usual SCADA frame it needs no allocation.
pub(crate) type Content = SmallVec<[u8; 560]>;

/// A body in the clear. Those of OPN and ACK hold key material.
pub(crate) type Body = Zeroizing<Vec<u8>>;
/// A group's secret, or a member's own key.
pub(crate) type Secret = Zeroizing<[u8; SHARE_LEN]>;

/// Tells a session from every other, past or future.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SessionName {
    pub opn_nonce: Nonce,
    pub ack_nonce: Nonce,
}

impl SessionName {
    /// Enough of the name that no OPN recorded before the session will carry it.
    pub fn mark(&self) -> [u8; 4] {
        let [a, b, c, d, ..] = self.ack_nonce;
        [a, b, c, d]
    }

    pub fn salt(&self) -> Vec<u8> {
        [self.opn_nonce, self.ack_nonce].concat()
    }
}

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
    Req = 9,
    Rsp = 10,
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
    pub timestamp_ms: u32,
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

    pub fn is_management(content: &[u8]) -> bool {
        [ControlType::Req, ControlType::Rsp].iter().any(|&k| type_code(content) == Some(k as u8))
    }

    pub fn encode(&self) -> SmallVec<[u8; CONTROL_HEADER_LEN]> {
        let (code, session_id, sequence, rest): (u8, u8, &[u8], &[u8]) = match &self.sequence {
            Sequence::Control { kind, nonce } => (*kind as u8, STATIC_SESSION_ID, nonce, &[]),
            Sequence::Data(DataSequence { session_id, timestamp_ms, number, queue_ms: 0 }) => {
                let code = if number.is_some() { TYPE_NUMBERED_DTA } else { TYPE_DTA };
                (code, *session_id, &timestamp_ms.to_be_bytes(), number.as_slice())
            }
            Sequence::Data(DataSequence { session_id, timestamp_ms, number, queue_ms }) => {
                let [high, low] = queue_ms.to_be_bytes();
                let number = number.unwrap_or(0);
                (TYPE_QUEUED_DTA, *session_id, &timestamp_ms.to_be_bytes(), &[number, high, low])
            }
        };
        let type_octet = [(VERSION << VERSION_SHIFT) | code];
        let (destination, source) = (self.destination.to_be_bytes(), self.source.to_be_bytes());
        let fields = [&type_octet[..], &destination, &source, &[session_id], sequence, rest];
        fields.into_iter().flatten().copied().collect()
    }

    /// Returns the header and what follows it.
    pub fn decode(content: &[u8]) -> Result<(Self, &[u8]), HeaderError> {
        use ControlType::{Ack, Beg, Cls, Opn, Req, Rsp};
        let mut fields = Fields(content);
        let type_octet = fields.u8().ok_or(HeaderError::Malformed)?;
        let code = type_octet ^ (VERSION << VERSION_SHIFT);
        let kind =
            [Opn, Ack, Cls, ControlType::Err, Beg, Req, Rsp].into_iter().find(|&k| k as u8 == code);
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
                timestamp_ms: fields.u32()?,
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

/// The source of a message that began with these octets, if its line has cleared the top bit of
/// each or put parity there. `None` for a message that has only lost its first octet.
pub fn seven_bit_source([first, header @ ..]: [u8; 7]) -> Option<[u8; 2]> {
    const LOW_BITS: u8 = 0x7F;
    let is_cleared = [first, header[0]] == [ESC & LOW_BITS, SOM & LOW_BITS];
    // With even parity the `ESC` is unchanged, and so is not among the noise.
    let parity = header[0].count_ones() % 2;
    let has_parity = header.iter().all(|octet| octet.count_ones() % 2 == parity)
        && (parity == 0 || first == ESC & LOW_BITS);
    let [marker, type_octet, destination, _, high, low] = header.map(|octet| octet & LOW_BITS);
    let is_type = matches!(type_code(&[type_octet]), Some(1..=TYPE_QUEUED_DTA));
    // Units are numbered from 0001 or from F800.
    let is_usual = [destination, high].iter().all(|octet| [0x00, 0x78].contains(octet));
    let is_header = marker == SOM & LOW_BITS && is_type && is_usual;
    (is_header && (is_cleared || has_parity)).then_some([high, low])
}

/// The source and destination of a message that begins with these octets, in the first framing.
pub fn marked_addresses(start: &[u8; 7]) -> Option<(Address, Address)> {
    let [ESC, SOM, type_octet, to_high, to_low, from_high, from_low] = *start else { return None };
    let address = |octets| Address::new(u16::from_be_bytes(octets));
    type_code(&[type_octet]).and(address([from_high, from_low]).zip(address([to_high, to_low])))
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
            Self::Data(DataSequence { timestamp_ms, number, queue_ms, .. }) => {
                (u128::from(queue_ms) << 40)
                    | (u128::from(number.unwrap_or(0)) << 32)
                    | u128::from(timestamp_ms)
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
            timestamp_ms: 0x1234,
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
