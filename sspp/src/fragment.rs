//! A control message that is sent a few octets at a time, so that it holds no frame up for long.

use std::time::Duration;

use crate::clock::Age;
use crate::control::Sealed;
use crate::crypto::CryptoError;
use crate::link::Encoder;
use crate::short::Place;
use crate::time::Instant;
use crate::wire::{
    AGE_UNIT_MS, Address, CONTROL_HEADER_LEN, FRAGMENT_FROM, FRAGMENT_HEADER_OCTETS,
    FRAGMENT_LEN_MASK, FRAGMENT_TO, Fields, MAX_CONTROL_BODY_LEN, TAG_LEN, Tag,
};

/// What we put in one. It is also the length of the last, which has the age and the tag.
const DATA_LEN: usize = size_of::<u16>() + TAG_LEN;
/// The most that one of our fragments takes on the line, before escaping.
pub const FRAGMENT_OCTETS: usize = FRAGMENT_HEADER_OCTETS + DATA_LEN;

/// Which part of its message a fragment is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    /// No part: on a shared line it lets its destination send one fragment.
    Token = 0x00,
    /// No part either, but a whole alarm report. Only its length tells it from a token.
    Alarm = DATA_LEN as isize,
    /// The start of the content.
    First = 0x40,
    /// More of it.
    Next = 0x80,
    /// The age and the tag.
    Last = 0xC0,
}

/// The header of a fragment that was on the line. It is not authenticated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Fragment {
    /// Its source if it `is_from_site`, and otherwise its destination.
    pub address: Address,
    /// It is going to the master of a shared line.
    pub is_from_site: bool,
    /// Which part of its message it is.
    pub part: Part,
}

impl Fragment {
    pub(crate) fn new(part: Part, (own, peer): (Address, Address), place: Place) -> Self {
        let is_from_site = place == Place::Site;
        Self { address: if is_from_site { own } else { peer }, is_from_site, part }
    }

    pub(crate) fn write(self, data: &[u8], line: &mut Vec<u8>) {
        let start = if self.is_from_site { FRAGMENT_FROM } else { FRAGMENT_TO };
        let mut encoder = Encoder::start_with(start, line);
        encoder.write(&self.address.get().to_be_bytes(), line);
        encoder.write(&[self.part as u8 | data.len() as u8], line);
        encoder.write(data, line);
    }

    /// `content` begins with the octet of the start marker. Returns the data too.
    pub(crate) fn decode(content: &[u8]) -> Option<(Self, &[u8])> {
        let mut fields = Fields(content);
        let is_from_site = fields.u8()? == FRAGMENT_FROM;
        let (address, bits) = (Address::new(fields.u16()?)?, fields.u8()? & !FRAGMENT_LEN_MASK);
        let parts = [Part::Token, Part::First, Part::Next, Part::Last];
        let part = parts.into_iter().find(|&part| part as u8 == bits)?;
        let part = if part == Part::Token && !fields.0.is_empty() { Part::Alarm } else { part };
        let is_right_len = match part {
            Part::Token => fields.0.is_empty(),
            Part::First | Part::Next => !fields.0.is_empty(),
            Part::Last | Part::Alarm => fields.0.len() == DATA_LEN,
        };
        is_right_len.then_some((Self { address, is_from_site, part }, fields.0))
    }
}

/// A message of ours that is on its way.
pub(crate) struct Fragmenter {
    pub sealed: Sealed,
    sealed_at: Instant,
    sent_len: usize,
}

impl Fragmenter {
    pub fn new(sealed: Sealed, now: Instant) -> Self {
        Self { sealed, sealed_at: now, sent_len: 0 }
    }

    /// `None` once it is too old to be finished.
    pub fn age(&self, now: Instant) -> Option<Age> {
        let unit = Duration::from_millis(AGE_UNIT_MS.into());
        u16::try_from(now.since(self.sealed_at).as_nanos() / unit.as_nanos()).ok().map(Age)
    }

    pub fn next(&mut self, age: Age) -> Result<(Part, Vec<u8>), CryptoError> {
        let rest = self.sealed.content.get(self.sent_len..).unwrap_or_default();
        let Some(data) = rest.chunks(DATA_LEN).next() else {
            let tag = self.sealed.last_fragment_tag(age)?;
            return Ok((Part::Last, [&age.0.to_be_bytes()[..], &tag].concat()));
        };
        let part = if self.sent_len == 0 { Part::First } else { Part::Next };
        self.sent_len += data.len();
        Ok((part, data.to_vec()))
    }
}

/// What has come of a peer's message. A lost fragment shows only as a wrong tag.
#[derive(Default)]
pub(crate) struct Reassembly(Option<Vec<u8>>);

impl Reassembly {
    /// Returns the content, the age and the tag, once the last fragment has come.
    pub fn push(&mut self, part: Part, data: &[u8]) -> Option<(Vec<u8>, Age, Tag)> {
        match part {
            Part::Token | Part::Alarm => {}
            Part::First => self.0 = Some(data.to_vec()),
            Part::Next => {
                self.0.as_mut()?.extend_from_slice(data);
                self.0.take_if(|content| content.len() > CONTROL_HEADER_LEN + MAX_CONTROL_BODY_LEN);
            }
            Part::Last => {
                let mut fields = Fields(data);
                return Some((self.0.take()?, Age(fields.u16()?), fields.array()?));
            }
        }
        None
    }
}
