//! The framing and the static session, written from `docs/protocol.md` and not with the library.

use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::symm::{Cipher, encrypt};

pub const TAG_LEN: usize = 10;
pub const CONTROL_HEADER_LEN: usize = 20;
pub const MAX_CONTENT_LEN: usize = 4123;
pub const COMPACT_STARTS: [u8; 9] = [0xD0, 0xD1, 0xD2, 0xD3, 0xD4, 0xD5, 0xD6, 0xD7, 0xD8];
const NONCE_OFFSET: usize = 6;

/// `escapes_fa_before` is given the next octet, if there is one.
fn escaped(octets: &[u8], escapes_fa_before: fn(Option<&u8>) -> bool) -> Vec<u8> {
    let mut line = Vec::new();
    for (at, &octet) in octets.iter().enumerate() {
        match octet {
            0xFA if escapes_fa_before(octets.get(at + 1)) => line.extend([0xFA, 0xB8]),
            0x64 if octets[..at].last() == Some(&0x05) => line.extend([0xFA, 0xC7]),
            _ => line.push(octet),
        }
    }
    line
}

pub fn marked(content: &[u8], tag: &[u8]) -> Vec<u8> {
    let [content, tag] = [content, tag].map(|octets| escaped(octets, |_| true));
    [&[0xFA, 0xA1], &content[..], &[0xFA, 0x92], &tag, &[0xFA, 0x8C]].concat()
}

/// `content` begins with the octet of its start marker, and ends with its tag.
pub fn compact(content: &[u8]) -> Vec<u8> {
    let is_code =
        |next: Option<&u8>| matches!(next, Some(0xA1 | 0x8C | 0x9D | 0xB8 | 0xC7 | 0xD0..=0xD8));
    [&[0xFA], &escaped(content, is_code)[..], &[0xFA, 0x8C]].concat()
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
        let counter = [&self.header[NONCE_OFFSET..], &[0, 0]].concat();
        encrypt(Cipher::aes_128_ctr(), &self.keys[..16], Some(&counter), body)
            .expect("OpenSSL works")
    }

    pub fn seal(&self, body: &[u8]) -> Vec<u8> {
        let content = [self.header, &self.apply(body)].concat();
        marked(&content, &hmac_sha256(&self.keys[16..], &content)[..TAG_LEN])
    }
}
