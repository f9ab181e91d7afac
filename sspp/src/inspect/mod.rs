//! Reading a recording of a line, for `ssppctl decode`. It is no part of the stable interface.
//!
//! It has no clock and no session state, so it cannot say whether a module accepted a message. It
//! shows no key share and no secret.

mod control;
mod data;
mod pieces;

use std::collections::HashMap;
use std::ops::Range;

use zeroize::Zeroizing;

use crate::alarm::Alarm;
use crate::crypto::CryptoError;
use crate::fragment::{Fragment, Part};
use crate::key::LongTermKey;
use crate::suite::Suite;
use crate::wire::{BROADCAST_ADDRESS, Header, HeaderError, LONG_START, Nonce, Sequence};
use pieces::{Piece, pieces};

/// What a stretch of the recording is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Its tag is right.
    Verified,
    /// It is well formed, and there is no key to check it with.
    Unchecked,
    /// Its sender gave it up.
    Abandoned,
    /// It breaks the framing, or fails its tag.
    Damaged,
    /// Octets outside any message.
    Noise,
}

/// One stretch of the recording.
pub struct Entry {
    /// Where it lies.
    pub octets: Range<usize>,
    /// What it is.
    pub kind: Kind,
    /// The same, in words.
    pub summary: String,
    /// The payload, if it could be read.
    pub payload: Option<Vec<u8>>,
}

struct Reading {
    kind: Kind,
    summary: String,
    payload: Option<Vec<u8>>,
}

impl Reading {
    fn new(kind: Kind, summary: String) -> Self {
        Self { kind, summary, payload: None }
    }
}

/// What the keys of a session or a group are derived from.
struct Material {
    suite: Suite,
    salt: Vec<u8>,
    secret: Zeroizing<Vec<u8>>,
    /// A group's clock, at about the time of its broadcasts.
    group_epoch_ms: Option<u64>,
}

type Pair = (u16, u16);
/// Source, destination and session id.
type Channel = (u16, u16, u8);

/// The keys, and what the handshakes of a recording give.
#[derive(Default)]
pub struct Inspector {
    /// What to call each payload protocol, by its number.
    pub protocol_names: HashMap<u8, &'static str>,
    /// The number of the line's payload protocol. A handshake sets it.
    pub protocol: Option<u8>,
    /// By the lower address and the higher, if it is known whose it is.
    keys: HashMap<Option<Pair>, Vec<Box<dyn LongTermKey>>>,
    opns: HashMap<Nonce, (Suite, Zeroizing<Vec<u8>>)>,
    materials: HashMap<Channel, Vec<Material>>,
}

impl Inspector {
    /// A key for these two modules, or one to try with any two.
    pub fn add_key(&mut self, modules: Option<(u16, u16)>, key: Box<dyn LongTermKey>) {
        self.keys.entry(modules.map(|(a, b)| (a.min(b), a.max(b)))).or_default().push(key);
    }

    /// Takes in the handshakes. Each direction of a line may have its own recording.
    pub fn learn(&mut self, recordings: &[&[u8]]) -> Result<(), CryptoError> {
        // An ACK is of use only with its OPN, which may be in a later recording.
        for recording in recordings.iter().chain(recordings) {
            for (_, piece) in pieces(recording) {
                if let Piece::Marked { content, tag, age } = piece {
                    self.learn_from(&content, (&tag, age))?;
                }
            }
        }
        Ok(())
    }

    /// Every octet of the recording is in one entry, in order.
    pub fn entries<'a>(
        &'a self,
        recording: &'a [u8],
    ) -> impl Iterator<Item = Result<Entry, CryptoError>> + 'a {
        let mut timestamps = data::Timestamps::default();
        pieces(recording).map(move |(octets, piece)| {
            let Reading { kind, summary, payload } = self.read(piece, &mut timestamps)?;
            Ok(Entry { octets, kind, summary, payload })
        })
    }

    fn read(
        &self,
        piece: Piece,
        timestamps: &mut data::Timestamps,
    ) -> Result<Reading, CryptoError> {
        let (content, tag) = match &piece {
            Piece::Noise => return Ok(Reading::new(Kind::Noise, "no message".into())),
            Piece::Abandoned => {
                return Ok(Reading::new(
                    Kind::Abandoned,
                    "a message that its sender abandoned".into(),
                ));
            }
            Piece::Damaged(why) => return Ok(Reading::new(Kind::Damaged, why.clone())),
            Piece::Compact(content) => match content.split_first() {
                Some((&LONG_START, rest)) => (rest, None),
                _ => return Ok(data::read_short(content)),
            },
            Piece::Marked { content, tag, age } => (&content[..], Some((tag, *age))),
            Piece::Fragment(fragment, data) => return Ok(read_fragment(*fragment, data)),
        };
        let (header, body) = match Header::decode(content) {
            Ok(decoded) => decoded,
            Err(error) => return Ok(Reading::new(Kind::Damaged, bad_header(error, content))),
        };
        let (name, mut reading) = match (header.sequence, tag) {
            (Sequence::Control { kind, .. }, Some(tag)) => {
                (format!("{kind:?}").to_uppercase(), self.read_control(&header, kind, body, tag)?)
            }
            (Sequence::Data(_), Some((_, Some(_)))) => {
                return Ok(Reading::new(Kind::Damaged, "a data message in fragments".into()));
            }
            (Sequence::Data(sequence), _) => {
                let tag = tag.map(|(tag, _)| tag);
                ("DTA".into(), self.read_data(&header, sequence, (content, body), tag, timestamps)?)
            }
            (Sequence::Control { .. }, None) => {
                let why = "a control message in the compact framing";
                return Ok(Reading::new(Kind::Damaged, why.into()));
            }
        };
        let to = match header.destination {
            BROADCAST_ADDRESS => "all".into(),
            address => address.to_string(),
        };
        reading.summary = format!("{name} {} -> {to}: {}", header.source, reading.summary);
        Ok(reading)
    }
}

fn read_fragment(Fragment { address, is_from_site, part }: Fragment, data: &[u8]) -> Reading {
    let (way, len) = (if is_from_site { "from" } else { "to" }, data.len());
    Reading::new(
        Kind::Unchecked,
        match part {
            Part::Token => format!("token {way} {address}: it may send one fragment"),
            Part::Alarm => match data.first_chunk().copied().and_then(Alarm::decode) {
                Some((alarm, count)) => {
                    format!("alarm report {way} {address}: {} {count} in all", alarm.name())
                }
                None => format!("alarm report {way} {address}: of an unknown kind"),
            },
            Part::First => {
                format!("fragment {way} {address}: the first {len} bytes of a control message")
            }
            Part::Next => format!("fragment {way} {address}: {len} more bytes"),
            Part::Last => {
                format!("fragment {way} {address}: the end of a message whose start is missing")
            }
        },
    )
}

fn bad_header(error: HeaderError, content: &[u8]) -> String {
    match (error, content.first()) {
        (HeaderError::Unsupported, Some(octet)) => {
            format!("a message of unknown version or type ({octet:02x})")
        }
        _ => "a message whose header is cut short or malformed".into(),
    }
}
