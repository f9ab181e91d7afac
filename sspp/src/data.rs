//! Data messages: sealing an octet at a time, and opening.

use zeroize::Zeroizing;

use crate::crypto::{Aes, AesKey, CryptoError, Hmac, hkdf_sha256, tags_match, unkeyed_tag};
use crate::link::Encoder;
use crate::suite::Suite;
use crate::wire::{
    Address, BLOCK_LEN, Block, Fields, Header, MAX_PAYLOAD_LEN, PADDING_MARK, SESSION_KEY_LABEL,
    Sequence, Tag,
};

const MAC_KEY_LEN: usize = 20;

/// The keys of one direction of a session. Boxed, so that moving a session leaves no copy behind.
#[derive(Clone)]
pub(crate) struct DataKeys {
    suite: Suite,
    counter_key: Box<AesKey>,
    /// Suite 2 only. Under the counter key, a chosen block would decrypt to its own whitener.
    block_key: Box<AesKey>,
    mac: Hmac,
}

impl DataKeys {
    pub fn derive(
        suite: Suite,
        salt: &[u8],
        secret: &[u8],
        (source, destination): (Address, Address),
    ) -> Result<Self, CryptoError> {
        let addresses = [source.get().to_be_bytes(), destination.get().to_be_bytes()];
        let info = [SESSION_KEY_LABEL, addresses.as_flattened()].concat();
        let mut derived = Zeroizing::new([0; 2 * BLOCK_LEN + MAC_KEY_LEN]);
        hkdf_sha256(salt, secret, &info, &mut *derived)?;
        let mut fields = Fields(&*derived);
        let (counter_key, block_key) = (Box::new(fields.secret()?), Box::new(fields.secret()?));
        Ok(Self { suite, counter_key, block_key, mac: Hmac::sha1(fields.0)? })
    }

    fn tag(&self, content: &[u8]) -> Result<Tag, CryptoError> {
        match self.suite {
            Suite::DangerUnkeyed => unkeyed_tag(content),
            Suite::Ctr | Suite::Pe | Suite::Cleartext => self.mac.tag(content),
        }
    }

    pub fn verify(&self, content: &[u8], tag: &Tag) -> Result<bool, CryptoError> {
        Ok(tags_match(&self.tag(content)?, tag))
    }

    pub fn decryptor(&self, sequence: &Sequence) -> Result<PayloadCipher, CryptoError> {
        self.cipher(sequence, Aes::block_decryptor)
    }

    fn cipher(
        &self,
        sequence: &Sequence,
        block_cipher: fn(&AesKey) -> Result<Aes, CryptoError>,
    ) -> Result<PayloadCipher, CryptoError> {
        let counter = || Aes::ctr(&self.counter_key, &sequence.counter_block());
        Ok(match self.suite {
            Suite::Ctr => PayloadCipher::Ctr(counter()?),
            Suite::Pe => {
                PayloadCipher::Pe { whiteners: counter()?, blocks: block_cipher(&self.block_key)? }
            }
            Suite::Cleartext | Suite::DangerUnkeyed => PayloadCipher::Clear,
        })
    }

    /// Decrypts a whole payload into `plaintext`. Returns false if its length or padding is wrong.
    pub fn open(
        &self,
        sequence: &Sequence,
        payload: &[u8],
        plaintext: &mut Vec<u8>,
    ) -> Result<bool, CryptoError> {
        let mut cipher = self.decryptor(sequence)?;
        if payload.len() % cipher.unit_len() != 0 {
            return Ok(false);
        }
        plaintext.clear();
        cipher.append(payload, plaintext)?;
        if self.suite == Suite::Pe {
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

/// Encrypts or decrypts the payload of one message, from its start.
pub(crate) enum PayloadCipher {
    Clear,
    Ctr(Aes),
    Pe { whiteners: Aes, blocks: Aes },
}

impl PayloadCipher {
    /// The cipher works on multiples of this many octets.
    fn unit_len(&self) -> usize {
        if matches!(self, Self::Pe { .. }) { BLOCK_LEN } else { 1 }
    }

    /// Transforms `input`, a whole number of units, onto the end of `output`.
    pub fn append(&mut self, input: &[u8], output: &mut Vec<u8>) -> Result<(), CryptoError> {
        let start = output.len();
        output.extend_from_slice(input);
        let octets = output.get_mut(start..).unwrap_or_default();
        match self {
            Self::Clear => Ok(()),
            Self::Ctr(keystream) => keystream.apply(octets),
            Self::Pe { whiteners, blocks } => octets.chunks_mut(BLOCK_LEN).try_for_each(|block| {
                let mut whitener = Zeroizing::new(Block::default());
                whiteners.apply(&mut *whitener)?;
                xor(block, &whitener);
                blocks.apply(block)?;
                xor(block, &whitener);
                Ok(())
            }),
        }
    }
}

fn xor(block: &mut [u8], mask: &Block) {
    block.iter_mut().zip(mask).for_each(|(octet, mask)| *octet ^= mask);
}

/// One data message on its way out. It has its own keys, so the session may change under it.
pub(crate) struct Sealer {
    keys: DataKeys,
    cipher: PayloadCipher,
    encoder: Encoder,
    /// Header and payload as sent so far, for the tag.
    content: Vec<u8>,
    /// Plaintext short of a whole unit.
    waiting: Vec<u8>,
    payload_len: usize,
}

impl Sealer {
    pub fn start(keys: DataKeys, header: &Header, line: &mut Vec<u8>) -> Result<Self, CryptoError> {
        let cipher = keys.cipher(&header.sequence, Aes::block_encryptor)?;
        let content = header.encode();
        let mut encoder = Encoder::start(line);
        encoder.write(&content, line);
        Ok(Self { keys, cipher, encoder, content, waiting: Vec::new(), payload_len: 0 })
    }

    pub fn payload_len(&self) -> usize {
        self.payload_len
    }

    pub fn push(&mut self, plaintext: &[u8], line: &mut Vec<u8>) -> Result<(), CryptoError> {
        self.payload_len += plaintext.len();
        self.waiting.extend_from_slice(plaintext);
        self.write_whole_units(line)
    }

    fn write_whole_units(&mut self, line: &mut Vec<u8>) -> Result<(), CryptoError> {
        let ready_len = self.waiting.len() - self.waiting.len() % self.cipher.unit_len();
        let start = self.content.len();
        self.cipher.append(self.waiting.drain(..ready_len).as_slice(), &mut self.content)?;
        self.encoder.write(self.content.get(start..).unwrap_or_default(), line);
        Ok(())
    }

    pub fn finish(mut self, line: &mut Vec<u8>) -> Result<Tag, CryptoError> {
        if self.keys.suite == Suite::Pe {
            self.waiting.push(PADDING_MARK);
            self.waiting.resize(BLOCK_LEN, 0);
            self.write_whole_units(line)?;
        }
        let tag = self.keys.tag(&self.content)?;
        self.encoder.finish(&tag, line);
        Ok(tag)
    }

    pub fn abandon(self, line: &mut Vec<u8>) {
        self.encoder.abandon(line);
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
