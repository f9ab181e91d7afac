//! Reads and writes messages from the protocol page, so that no check relies on the code it checks.

use std::ops::{Range, RangeInclusive};

use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::symm::{Cipher, encrypt};
use sspp::Instant;

const ESC: u8 = 0xFA;
const SOM: u8 = 0xA1;
const SOT: u8 = 0x92;
const EOM: u8 = 0x8C;
const ABANDON: u8 = 0x9D;
const ESCAPED_ESC: u8 = 0xB8;
const ESCAPED_64: u8 = 0xC7;
const LONG_FORM: u8 = 0xD8;
const DTA: u8 = 0x23;
const NUMBERED_DTA: u8 = 0x27;
const QUEUED_DTA: u8 = 0x28;
const DESTINATION: Range<usize> = 1..3;
const SESSION_ID_AT: usize = 5;
const NONCE_AT: usize = 6;
const AES_KEY_LEN: usize = 16;
pub const NONCE_LEN: usize = 14;
pub const CONTROL_HEADER_LEN: usize = NONCE_AT + NONCE_LEN;
pub const MARKED_TAG_LEN: usize = 10;
pub const COMPACT_STARTS: RangeInclusive<u8> = 0xD0..=LONG_FORM;
pub const FRAGMENT_STARTS: [u8; 2] = [0xE0, 0xE1];
/// The address, and the part and length.
const FRAGMENT_FIELDS_LEN: usize = 3;
const FRAGMENT_LEN_MASK: u8 = 0x3F;
const FIRST_FRAGMENT: u8 = 0x40;
pub const END_MARKER: [u8; 2] = [ESC, EOM];
pub const EMPTY_MESSAGE: [u8; 4] = [ESC, SOM, ESC, EOM];

pub fn starts_message(line: &[u8]) -> bool {
    matches!(line, [ESC, start, ..] if *start == SOM || COMPACT_STARTS.contains(start))
}

/// A message of about this length, which keeps the line busy and is then abandoned.
pub fn jamming(len: usize) -> Vec<u8> {
    [&[ESC, SOM, DTA][..], &vec![0x55; len], &[ESC, ABANDON]].concat()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Opn,
    Ack,
    Beg,
    OtherControl,
    /// Or a token.
    Fragment,
    Dta,
    Broadcast,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub from: usize,
    pub kind: Kind,
    /// The second octet of its start marker.
    pub start: u8,
    /// Header, body and tag, without escapes.
    pub octets: Vec<u8>,
    pub body: Range<usize>,
    /// It was not abandoned or cut off.
    pub is_whole: bool,
    /// When its last octet left its sender.
    pub left_at: Instant,
}

impl Message {
    pub fn body(&self) -> &[u8] {
        &self.octets[self.body.clone()]
    }

    pub fn is_data(&self) -> bool {
        matches!(self.kind, Kind::Dta | Kind::Broadcast)
    }

    /// Of a control message, or what a first fragment has of it. Empty if it was cut off too soon.
    pub fn nonce(&self) -> &[u8] {
        if self.kind == Kind::Fragment {
            let is_first =
                self.octets.get(2).is_some_and(|bits| bits & !FRAGMENT_LEN_MASK == FIRST_FRAGMENT);
            return self.body().get(NONCE_AT..).filter(|_| is_first).unwrap_or_default();
        }
        self.octets.get(NONCE_AT..CONTROL_HEADER_LEN).unwrap_or_default()
    }

    /// The markers that its `octets` leave out, if it is no data message.
    pub fn marker_len(&self) -> usize {
        if self.kind == Kind::Fragment { 2 } else { 6 }
    }

    fn has_whole_header(&self) -> bool {
        [SOM, LONG_FORM].contains(&self.start)
    }

    pub fn has_queue_time(&self) -> bool {
        self.has_whole_header() && self.octets.first() == Some(&QUEUED_DTA)
    }

    /// Of a DTA. A short one has only the id's lowest bit.
    pub fn fits_session(&self, id: u8) -> bool {
        if self.has_whole_header() {
            self.octets[SESSION_ID_AT] == id
        } else {
            self.start & 1 == id & 1
        }
    }

    /// With these bits of its site's and its master's addresses inverted, where it has them.
    pub fn readdressed(&self, site_bits: u16, master_bits: u16, is_from_master: bool) -> Self {
        let flips = match self.start {
            0xD0..=0xD3 => vec![],
            _ if !self.has_whole_header() => vec![(0, site_bits)],
            _ if self.kind == Kind::Broadcast => vec![(DESTINATION.end, master_bits)],
            _ if is_from_master => {
                vec![(DESTINATION.start, site_bits), (DESTINATION.end, master_bits)]
            }
            _ => vec![(DESTINATION.start, master_bits), (DESTINATION.end, site_bits)],
        };
        let mut message = self.clone();
        for (at, bits) in flips {
            let address = message.octets.iter_mut().skip(at);
            address.zip(bits.to_be_bytes()).for_each(|(octet, bits)| *octet ^= bits);
        }
        message
    }

    /// A control message's body, if it is under this key.
    pub fn open(&self, long_term_key: &[u8]) -> Option<Vec<u8>> {
        let keys = ControlKeys::new(long_term_key, &self.octets[..CONTROL_HEADER_LEN]);
        let body = keys.apply(self.body());
        (keys.seal(&body) == self.encode()).then_some(body)
    }

    /// As it goes on the line.
    pub fn encode(&self) -> Vec<u8> {
        match self.start {
            SOM => marked(&self.octets[..self.body.end], &self.octets[self.body.end..]),
            start if self.kind == Kind::Fragment => {
                fragment(&[&[start], &self.octets[..]].concat())
            }
            start => compact(&[&[start], &self.octets[..]].concat()),
        }
    }
}

pub fn marked(content: &[u8], tag: &[u8]) -> Vec<u8> {
    let [content, tag] = [content, tag].map(|octets| escape(octets, |_| true));
    [&[ESC, SOM], &content[..], &[ESC, SOT], &tag, &[ESC, EOM]].concat()
}

/// `content` begins with the octet of its start marker, and ends with its tag.
pub fn compact(content: &[u8]) -> Vec<u8> {
    let is_code = |octet: &u8| {
        COMPACT_STARTS.contains(octet)
            || [SOM, EOM, ABANDON, ESCAPED_ESC, ESCAPED_64].contains(octet)
    };
    [&[ESC], &escape(content, |next| next.is_some_and(is_code))[..], &[ESC, EOM]].concat()
}

/// `content` begins with the octet of its start marker.
pub fn fragment(content: &[u8]) -> Vec<u8> {
    [&[ESC], &escape(content, |_| true)[..]].concat()
}

fn escape(octets: &[u8], is_needed_before: impl Fn(Option<&u8>) -> bool) -> Vec<u8> {
    let mut line = Vec::new();
    for (at, &octet) in octets.iter().enumerate() {
        match octet {
            ESC if is_needed_before(octets.get(at + 1)) => line.extend([ESC, ESCAPED_ESC]),
            0x64 if octets[..at].ends_with(&[0x05]) => line.extend([ESC, ESCAPED_64]),
            _ => line.push(octet),
        }
    }
    line
}

pub fn hmac_sha256(key: &[u8], message: &[u8]) -> Vec<u8> {
    let key = PKey::hmac(key).expect("OpenSSL works");
    let signer = Signer::new(MessageDigest::sha256(), &key);
    signer.and_then(|mut signer| signer.sign_oneshot_to_vec(message)).expect("OpenSSL works")
}

/// The keys of the control message with this header.
pub struct ControlKeys<'a> {
    header: &'a [u8],
    keys: Vec<u8>,
}

impl<'a> ControlKeys<'a> {
    pub fn new(long_term_key: &[u8], header: &'a [u8]) -> Self {
        Self { header, keys: hmac_sha256(long_term_key, &[b"SSPP1 static", header].concat()) }
    }

    /// Encrypts or decrypts.
    pub fn apply(&self, body: &[u8]) -> Vec<u8> {
        let counter = [&self.header[NONCE_AT..], &[0, 0]].concat();
        encrypt(Cipher::aes_128_ctr(), &self.keys[..AES_KEY_LEN], Some(&counter), body)
            .expect("OpenSSL works")
    }

    pub fn seal(&self, body: &[u8]) -> Vec<u8> {
        let content = [self.header, &self.apply(body)].concat();
        marked(&content, &hmac_sha256(&self.keys[AES_KEY_LEN..], &content)[..MARKED_TAG_LEN])
    }
}

/// Follows what one station sends.
pub struct Wiretap {
    from: usize,
    compact_tag_len: Option<usize>,
    start: Option<u8>,
    octets: Vec<u8>,
    tag_at: Option<usize>,
    is_after_esc: bool,
    last_octet_at: Instant,
}

impl Wiretap {
    pub fn new(settings: &sspp::Settings, from: usize) -> Self {
        let compact_tag_len = settings.suite.is_compact().then(|| settings.data_tag_len());
        let (start, octets, tag_at, is_after_esc) = Default::default();
        Self {
            from,
            compact_tag_len,
            start,
            octets,
            tag_at,
            is_after_esc,
            last_octet_at: Instant::ORIGIN,
        }
    }

    /// Returns the message that this octet ends.
    pub fn push(&mut self, (now, octet): (Instant, u8)) -> Option<Message> {
        self.last_octet_at = now;
        self.take(octet).or_else(|| {
            let data_len =
                self.octets.get(FRAGMENT_FIELDS_LEN - 1).map(|bits| bits & FRAGMENT_LEN_MASK)?;
            let is_fragment = self.start.is_some_and(|start| FRAGMENT_STARTS.contains(&start));
            (is_fragment && self.octets.len() == FRAGMENT_FIELDS_LEN + usize::from(data_len))
                .then(|| self.end(true))?
        })
    }

    fn take(&mut self, octet: u8) -> Option<Message> {
        if !std::mem::replace(&mut self.is_after_esc, octet == ESC) {
            self.octets.extend(self.start.and(Some(octet)).filter(|&octet| octet != ESC));
            return None;
        }
        match octet {
            _ if octet == SOM
                || (COMPACT_STARTS.contains(&octet) && self.compact_tag_len.is_some())
                || (FRAGMENT_STARTS.contains(&octet) && self.start.is_none()) =>
            {
                let unfinished = self.end(false);
                self.start = Some(octet);
                return unfinished;
            }
            EOM | ABANDON => return self.end(octet == EOM),
            SOT if self.start == Some(SOM) => self.tag_at = Some(self.octets.len()),
            ESCAPED_ESC | ESC => self.octets.push(ESC),
            ESCAPED_64 => self.octets.push(0x64),
            _ => self.octets.extend([ESC, octet]),
        }
        None
    }

    /// The sender has lost power.
    pub fn cut_off(&mut self) -> Option<Message> {
        self.is_after_esc = false;
        self.end(false)
    }

    fn end(&mut self, has_end_marker: bool) -> Option<Message> {
        let octets = std::mem::replace(&mut self.octets, Vec::with_capacity(64));
        let (tag_at, start) = (self.tag_at.take(), self.start.take()?);
        let is_broadcast = octets.get(DESTINATION) == Some(&[0xFF; 2]);
        let data = if is_broadcast { Kind::Broadcast } else { Kind::Dta };
        let (kind, header_len) = match (start, octets.first()) {
            (0xE0 | 0xE1, _) => (Kind::Fragment, FRAGMENT_FIELDS_LEN),
            (0xD0..=0xD3, _) => (Kind::Dta, 2),
            (0xD4..=0xD7, _) => (Kind::Dta, 4),
            (_, Some(&DTA)) => (data, 10),
            (_, Some(&NUMBERED_DTA)) => (data, 11),
            (_, Some(&QUEUED_DTA)) => (data, 13),
            (_, Some(0x21)) => (Kind::Opn, CONTROL_HEADER_LEN),
            (_, Some(0x22)) => (Kind::Ack, CONTROL_HEADER_LEN),
            (_, Some(0x26)) => (Kind::Beg, CONTROL_HEADER_LEN),
            _ => (Kind::OtherControl, CONTROL_HEADER_LEN),
        };
        let (end, is_whole) = match self.compact_tag_len.filter(|_| start != SOM) {
            _ if kind == Kind::Fragment => (octets.len(), has_end_marker),
            Some(tag_len) if has_end_marker => (octets.len().saturating_sub(tag_len), true),
            _ => (
                tag_at.unwrap_or(octets.len()),
                has_end_marker && tag_at.is_some_and(|at| at + MARKED_TAG_LEN <= octets.len()),
            ),
        };
        let body = header_len.min(end)..end;
        Some(Message {
            from: self.from,
            kind,
            start,
            octets,
            body,
            is_whole,
            left_at: self.last_octet_at,
        })
    }
}
