//! Data messages: sealing an octet at a time, and opening.

use zeroize::Zeroizing;

use crate::alarm::Count;
use crate::crypto::{
    Aes, AesMode, CryptoError, Hmac, fingerprint, hkdf_sha256, tags_match, unkeyed_tag,
};
use crate::link::Encoder;
use crate::link::compact::CompactEncoder;
use crate::settings::Settings;
use crate::short::ShortHeader;
use crate::suite::{Cipher, Mac, Suite};
use crate::wire::{
    ALARM_LABEL, BLOCK_LEN, Block, COMPACT_TAG_LENS, Content, Fields, Header, LONG_START,
    MAX_PAYLOAD_LEN, PADDING_MARK, SESSION_KEY_LABEL, Sequence, Tag,
};

const SHA1_KEY_LEN: usize = 20;
const SHA256_KEY_LEN: usize = 32;
const ALARM_TAG_LEN: usize = 8;
const MAX_TAG_LEN: usize = *COMPACT_TAG_LENS.end();

/// The keys of one direction of a session. They work on one message at a time.
#[derive(Clone)]
pub(crate) struct DataKeys {
    suite: Suite,
    tag_len: usize,
    counter: Aes,
    /// Suite 2 only. Under the counter's key, a chosen block would decrypt to its own whitener.
    blocks: Aes,
    mac: Hmac,
}

impl DataKeys {
    pub fn derive(
        settings: &Settings,
        salt: &[u8],
        secret: &[u8],
        (source, destination): (u16, u16),
        block_mode: AesMode,
    ) -> Result<Self, CryptoError> {
        let addresses = [source.to_be_bytes(), destination.to_be_bytes()];
        let info = [SESSION_KEY_LABEL, addresses.as_flattened()].concat();
        let mut derived = Zeroizing::new([0; 2 * BLOCK_LEN + SHA256_KEY_LEN]);
        hkdf_sha256(salt, secret, &info, &mut *derived)?;
        let mut fields = Fields(&*derived);
        let counter = Aes::new(AesMode::Ctr, &fields.secret()?)?;
        let blocks = Aes::new(block_mode, &fields.secret()?)?;
        let mac = match settings.suite.properties().mac {
            Mac::HmacSha256 => Hmac::sha256(fields.0)?,
            Mac::HmacSha1 | Mac::Unkeyed => Hmac::sha1(&*fields.secret::<SHA1_KEY_LEN>()?)?,
        };
        Ok(Self { suite: settings.suite, tag_len: settings.data_tag_len(), counter, blocks, mac })
    }

    /// Returns the part of `room` that the tag fills.
    fn tag<'a>(
        &self,
        (content, tail): (&[u8], &[u8]),
        room: &'a mut [u8; MAX_TAG_LEN],
    ) -> Result<&'a [u8], CryptoError> {
        if self.suite.properties().mac == Mac::Unkeyed {
            room.iter_mut().zip(unkeyed_tag(content)?).for_each(|(octet, new)| *octet = new);
        } else {
            self.mac.sign_parts(&[content, tail], room)?;
        }
        Ok(room.get(..self.tag_len).unwrap_or(room))
    }

    pub fn verify(&self, content: &[u8], tag: &[u8]) -> Result<bool, CryptoError> {
        self.verify_with((content, &[]), tag)
    }

    /// The tag also covers a tail, which is not sent.
    pub fn verify_with(&self, content: (&[u8], &[u8]), tag: &[u8]) -> Result<bool, CryptoError> {
        Ok(tags_match(self.tag(content, &mut Default::default())?, tag))
    }

    /// It is keyed in every suite. No data message's content begins as the label does.
    pub fn alarm_tag(&self, count: Count) -> Result<[u8; ALARM_TAG_LEN], CryptoError> {
        let mut tag = [0; ALARM_TAG_LEN];
        self.mac.sign_parts(&[ALARM_LABEL, &count], &mut tag).map(|()| tag)
    }

    pub fn start_message(&self, sequence: &Sequence) -> Result<(), CryptoError> {
        self.counter.start_at(&sequence.counter_block())
    }

    /// Encrypts or decrypts the message's next units onto the end of `output`.
    pub fn append(&self, input: &[u8], output: &mut Vec<u8>) -> Result<(), CryptoError> {
        let start = output.len();
        output.extend_from_slice(input);
        self.transform(output.get_mut(start..).unwrap_or_default())
    }

    pub fn transform(&self, octets: &mut [u8]) -> Result<(), CryptoError> {
        match self.suite.properties().cipher {
            Cipher::None => Ok(()),
            Cipher::Ctr => self.counter.apply(octets),
            Cipher::Pe => octets.chunks_mut(BLOCK_LEN).try_for_each(|block| {
                let mut whitener = Zeroizing::new(Block::default());
                self.counter.apply(&mut *whitener)?;
                xor(block, &whitener);
                self.blocks.apply(block)?;
                xor(block, &whitener);
                Ok(())
            }),
        }
    }

    /// Decrypts a whole payload into `plaintext`. Returns false if its length or padding is wrong.
    pub fn open(
        &self,
        sequence: &Sequence,
        payload: &[u8],
        plaintext: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        if payload.len() % self.suite.block_len() != 0 {
            return Ok(false);
        }
        plaintext.clear();
        self.start_message(sequence)?;
        self.append(payload, plaintext)?;
        if self.suite.block_len() > 1 {
            plaintext.truncate(unpadded_len(plaintext).unwrap_or(0));
        }
        Ok((1..=MAX_PAYLOAD_LEN).contains(&plaintext.len()))
    }
}

/// The length without suite 2's padding, if it ends in that.
pub(crate) fn unpadded_len(padded: &[u8]) -> Option<usize> {
    let mark = padded.iter().rposition(|&octet| octet != 0)?;
    (padded.get(mark) == Some(&PADDING_MARK) && padded.len() - mark <= BLOCK_LEN).then_some(mark)
}

fn xor(block: &mut [u8], mask: &Block) {
    block.iter_mut().zip(mask).for_each(|(octet, mask)| *octet ^= mask);
}

#[expect(clippy::large_enum_variant, reason = "a box would be an allocation for each frame")]
enum Framing {
    Marked(Encoder),
    Compact(CompactEncoder),
}

impl Framing {
    fn write(&mut self, octets: &[u8], line: &mut Vec<u8>) {
        match self {
            Self::Marked(encoder) => encoder.write(octets, line),
            Self::Compact(encoder) => encoder.write(octets, line),
        }
    }
}

/// One data message on its way out. It holds on to its keys, so the session may change under it.
pub(crate) struct Sealer {
    keys: DataKeys,
    framing: Framing,
    /// The whole header and the payload so far, for the tag.
    content: Content,
    /// What follows this in `content` is plaintext, short of a whole unit.
    sent_len: usize,
    payload_len: usize,
}

impl Sealer {
    /// `short` is what stands for the header on the line, if anything does.
    pub fn start(
        keys: DataKeys,
        header: &Header,
        short: Option<ShortHeader>,
        line: &mut Vec<u8>,
    ) -> Result<Self, CryptoError> {
        keys.start_message(&header.sequence)?;
        let content = Content::from_slice(&header.encode());
        let short = short.as_ref().map(ShortHeader::encode);
        let (start, fields) = short.as_ref().map_or((LONG_START, &content[..]), |(s, f)| (*s, f));
        let mut framing = if keys.suite.is_compact() {
            Framing::Compact(CompactEncoder::start(start, line))
        } else {
            Framing::Marked(Encoder::start(line))
        };
        framing.write(fields, line);
        Ok(Self { keys, framing, sent_len: content.len(), content, payload_len: 0 })
    }

    pub fn payload_len(&self) -> usize {
        self.payload_len
    }

    pub fn push(&mut self, plaintext: &[u8], line: &mut Vec<u8>) -> Result<(), CryptoError> {
        self.payload_len += plaintext.len();
        self.content.extend_from_slice(plaintext);
        self.write_whole_units(line)
    }

    fn write_whole_units(&mut self, line: &mut Vec<u8>) -> Result<(), CryptoError> {
        let ready_len =
            self.content.len() - (self.content.len() - self.sent_len) % self.keys.suite.block_len();
        let ready = self.content.get_mut(self.sent_len..ready_len).unwrap_or_default();
        self.keys.transform(ready)?;
        self.framing.write(ready, line);
        self.sent_len = ready_len;
        Ok(())
    }

    /// Returns what an ERR would call the message, and its tag. That covers `tail` too, which is not
    /// sent. `prove` is given the content and the tag's length, and may return a proof to send instead.
    pub fn finish(
        mut self,
        tail: &[u8],
        prove: impl FnOnce(&[u8], usize) -> Result<Option<Vec<u8>>, CryptoError>,
        line: &mut Vec<u8>,
    ) -> Result<(Tag, [u8; MAX_TAG_LEN]), CryptoError> {
        if self.keys.suite.block_len() > 1 {
            self.content.push(PADDING_MARK);
            self.content.resize(self.sent_len + BLOCK_LEN, 0);
            self.write_whole_units(line)?;
        }
        let (mut room, tag_len) = (Default::default(), self.keys.tag_len);
        let proof = prove(&self.content, tag_len)?;
        let tag = match &proof {
            Some(proof) => {
                let (front, tag) = proof.split_at(proof.len().saturating_sub(tag_len));
                self.framing.write(front, line);
                tag
            }
            None => self.keys.tag((&self.content, tail), &mut room)?,
        };
        let cause = match self.framing {
            Framing::Marked(encoder) => {
                encoder.finish(tag, line);
                tag.try_into().unwrap_or_default()
            }
            Framing::Compact(encoder) => fingerprint(&encoder.finish(tag, line))?,
        };
        Ok((cause, room))
    }

    pub fn abandon(self, line: &mut Vec<u8>) {
        match self.framing {
            Framing::Marked(encoder) => encoder.abandon(line),
            Framing::Compact(encoder) => encoder.abandon(line),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_is_a_mark_and_fewer_than_a_block_of_zeros() {
        assert_eq!(unpadded_len(&[0x80, 0, 0x80, 0, 0]), Some(2));
        assert_eq!(unpadded_len(&[&[7, 0x80][..], &[0; 15]].concat()), Some(1));
        assert_eq!(unpadded_len(&[&[7, 0x80][..], &[0; 16]].concat()), None);
        assert_eq!(unpadded_len(&[7, 0]), None);
        assert_eq!(unpadded_len(&[]), None);
    }
}
