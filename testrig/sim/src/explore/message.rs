//! Reads a whole message from the protocol page, so that no check relies on the code it checks.

use openssl::symm::{Cipher, decrypt};
use sspp::{KEY_LEN, LongTermKey, PresharedKey};

const ESC: u8 = 0xFA;
const END: [u8; 2] = [ESC, 0x8C];
const SHORT_STARTS: std::ops::RangeInclusive<u8> = 0xD0..=0xD7;
const DESTINATION: std::ops::Range<usize> = 1..3;
const SESSION_ID_AT: usize = 5;
const NONCE_AT: usize = 6;
pub(super) const NONCE_LEN: usize = 14;
const CONTROL_HEADER_LEN: usize = NONCE_AT + NONCE_LEN;
const CONTROL_TAG_LEN: usize = 10;
const AES_KEY_LEN: usize = 16;

pub(super) type Key = [u8; KEY_LEN];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum MessageKind {
    Opn,
    Ack,
    Beg,
    Cls,
    Err,
    Ord,
    Rpt,
    Dta,
    Broadcast,
}

#[derive(Clone)]
pub(super) struct Message {
    /// As on the line.
    pub octets: Vec<u8>,
    pub kind: MessageKind,
    /// Between the markers, without escapes.
    content: Vec<u8>,
}

impl Message {
    /// A unit that is handed whole frames writes whole messages.
    pub fn split(mut output: &[u8]) -> Vec<Self> {
        let mut messages = Vec::new();
        while let Some(end_at) = output.windows(END.len()).position(|pair| pair == END) {
            let (octets, rest) = output.split_at(end_at + END.len());
            messages.push(Self::read(octets));
            output = rest;
        }
        assert!(output.is_empty(), "a unit wrote part of a message");
        messages
    }

    fn read(octets: &[u8]) -> Self {
        let content = unescape(&octets[2..octets.len() - END.len()], octets[1] == 0xA1);
        let kind = match content[0] {
            _ if SHORT_STARTS.contains(&octets[1]) => MessageKind::Dta,
            0x21 => MessageKind::Opn,
            0x22 => MessageKind::Ack,
            0x26 => MessageKind::Beg,
            0x24 => MessageKind::Cls,
            0x25 => MessageKind::Err,
            0x29 => MessageKind::Ord,
            0x2A => MessageKind::Rpt,
            _ if content[DESTINATION] == [0xFF; 2] => MessageKind::Broadcast,
            _ => MessageKind::Dta,
        };
        Self { octets: octets.into(), kind, content }
    }

    /// Of a DTA. A short one has only the id's lowest bit.
    pub fn fits_session(&self, id: u8) -> bool {
        match self.octets[1] {
            start if SHORT_STARTS.contains(&start) => start & 1 == id & 1,
            _ => self.content[SESSION_ID_AT] == id,
        }
    }

    /// Of a control message.
    pub fn nonce(&self) -> &[u8] {
        &self.content[NONCE_AT..CONTROL_HEADER_LEN]
    }

    /// A control message's body, if it is under this key.
    pub fn open(&self, key: &Key) -> Option<Vec<u8>> {
        let (content, tag) = self.content.split_at(self.content.len() - CONTROL_TAG_LEN);
        let (header, body) = content.split_at(CONTROL_HEADER_LEN);
        let keys = hmac(key, &[b"SSPP1 static", header].concat());
        let (counter_key, mac_key) = keys.split_at(AES_KEY_LEN);
        hmac(mac_key, content).starts_with(tag).then(|| {
            let counter_block = [self.nonce(), &[0, 0]].concat();
            decrypt(Cipher::aes_128_ctr(), counter_key, Some(&counter_block), body)
                .expect("OpenSSL works")
        })
    }
}

fn unescape(mut octets: &[u8], has_tag_marker: bool) -> Vec<u8> {
    let mut content = Vec::with_capacity(octets.len());
    loop {
        let (octet, rest) = match octets {
            [] => return content,
            [ESC, 0xB8, rest @ ..] => (Some(ESC), rest),
            [ESC, 0xC7, rest @ ..] => (Some(0x64), rest),
            [ESC, 0x92, rest @ ..] if has_tag_marker => (None, rest),
            [octet, rest @ ..] => (Some(*octet), rest),
        };
        content.extend(octet);
        octets = rest;
    }
}

fn hmac(key: &[u8], message: &[u8]) -> Key {
    // HMAC itself pads a short key with zeros.
    let (mut padded, mut output) = (Key::default(), Key::default());
    padded[..key.len()].copy_from_slice(key);
    PresharedKey::new(&padded)
        .and_then(|key| key.derive(message, &mut output))
        .expect("OpenSSL works");
    output
}
