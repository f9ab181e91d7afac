//! The primitives, all from OpenSSL. It wipes its copy of a key when the context is freed.

use openssl::cipher::{Cipher, CipherRef};
use openssl::cipher_ctx::CipherCtx;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::md::Md;
use openssl::pkey::{Id, PKey, Private};
use openssl::pkey_ctx::PkeyCtx;
use openssl::sign::Signer;
use zeroize::Zeroizing;

use crate::wire::{BLOCK_LEN, Block, Fields, TAG_LEN, Tag};

pub(crate) type AesKey = Zeroizing<[u8; 16]>;

/// The cryptographic library, key store or source of randomness failed. No input from the line
/// causes this. Stop using the endpoint that returned it.
#[derive(Debug, thiserror::Error)]
#[error("cryptography failed: {0}")]
pub struct CryptoError(String);

impl CryptoError {
    /// An error with the given cause, which must hold no secret.
    pub fn new(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// A source of secret random octets.
pub trait Random {
    /// Fills `octets`. A source that ever repeats itself, across restarts too, breaks the protocol.
    fn fill(&mut self, octets: &mut [u8]) -> Result<(), CryptoError>;
}

pub(crate) fn random_array<const N: usize>(
    random: &mut dyn Random,
) -> Result<[u8; N], CryptoError> {
    let mut octets = [0; N];
    random.fill(&mut octets)?;
    Ok(octets)
}

impl Fields<'_> {
    /// Takes one key off the front of derived key material.
    pub fn secret<const N: usize>(&mut self) -> Result<Zeroizing<[u8; N]>, CryptoError> {
        self.array().map(Zeroizing::new).ok_or_else(|| CryptoError::new("too little key material"))
    }
}

// Not a `From`, which would make the `openssl` crate part of our public interface.
fn checked<T>(work: impl FnOnce() -> Result<T, ErrorStack>) -> Result<T, CryptoError> {
    work().map_err(CryptoError::new)
}

/// AES-128 under one key, in one mode and direction.
pub(crate) struct Aes(CipherCtx);

impl Aes {
    pub fn ctr(key: &AesKey, counter_block: &Block) -> Result<Self, CryptoError> {
        Self::new(|context| {
            context.encrypt_init(Some(Cipher::aes_128_ctr()), Some(&**key), Some(counter_block))
        })
    }

    pub fn block_encryptor(key: &AesKey) -> Result<Self, CryptoError> {
        Self::new(|context| context.encrypt_init(Some(Self::ecb()), Some(&**key), None))
    }

    pub fn block_decryptor(key: &AesKey) -> Result<Self, CryptoError> {
        Self::new(|context| context.decrypt_init(Some(Self::ecb()), Some(&**key), None))
    }

    fn ecb() -> &'static CipherRef {
        Cipher::aes_128_ecb()
    }

    fn new(
        init: impl FnOnce(&mut CipherCtx) -> Result<(), ErrorStack>,
    ) -> Result<Self, CryptoError> {
        checked(|| {
            let mut context = CipherCtx::new()?;
            init(&mut context)?;
            context.set_padding(false);
            Ok(Self(context))
        })
    }

    /// Transforms `octets` in place. Outside CTR mode they must be whole blocks.
    pub fn apply(&mut self, octets: &mut [u8]) -> Result<(), CryptoError> {
        // OpenSSL wants a spare block of room.
        let mut output = Zeroizing::new([0; 2 * BLOCK_LEN]);
        for chunk in octets.chunks_mut(BLOCK_LEN) {
            let written = checked(|| self.0.cipher_update(chunk, Some(&mut *output)))?;
            if written != chunk.len() {
                return Err(CryptoError::new("AES was given part of a block"));
            }
            chunk.iter_mut().zip(output.iter()).for_each(|(octet, new)| *octet = *new);
        }
        Ok(())
    }
}

/// HMAC under one key and digest.
#[derive(Clone)]
pub(crate) struct Hmac {
    key: PKey<Private>,
    digest: MessageDigest,
}

impl Hmac {
    pub fn sha1(key: &[u8]) -> Result<Self, CryptoError> {
        checked(|| Ok(Self { key: PKey::hmac(key)?, digest: MessageDigest::sha1() }))
    }

    pub fn sha256(key: &[u8]) -> Result<Self, CryptoError> {
        checked(|| Ok(Self { key: PKey::hmac(key)?, digest: MessageDigest::sha256() }))
    }

    /// Fills `output`, which is no longer than the digest, with the start of the MAC.
    pub fn sign(&self, message: &[u8], output: &mut [u8]) -> Result<(), CryptoError> {
        let mut full = Zeroizing::new([0; 32]);
        checked(|| {
            let mut signer = Signer::new(self.digest, &self.key)?;
            signer.update(message)?;
            signer.sign(&mut *full)
        })?;
        output.iter_mut().zip(full.iter()).for_each(|(octet, new)| *octet = *new);
        Ok(())
    }

    pub fn tag(&self, message: &[u8]) -> Result<Tag, CryptoError> {
        let mut tag = [0; TAG_LEN];
        self.sign(message, &mut tag)?;
        Ok(tag)
    }
}

pub(crate) fn unkeyed_tag(message: &[u8]) -> Result<Tag, CryptoError> {
    let digest = checked(|| openssl::hash::hash(MessageDigest::sha1(), message))?;
    digest.first_chunk().copied().ok_or_else(|| CryptoError::new("SHA-1 gave a short digest"))
}

/// Compares in constant time.
pub(crate) fn tags_match(expected: &Tag, received: &Tag) -> bool {
    openssl::memcmp::eq(expected, received)
}

pub(crate) fn hkdf_sha256(
    salt: &[u8],
    secret: &[u8],
    info: &[u8],
    output: &mut [u8],
) -> Result<(), CryptoError> {
    checked(|| {
        let mut context = PkeyCtx::new_id(Id::HKDF)?;
        context.derive_init()?;
        context.set_hkdf_md(Md::sha256())?;
        context.set_hkdf_salt(salt)?;
        context.set_hkdf_key(secret)?;
        context.add_hkdf_info(info)?;
        context.derive(Some(output)).map(drop)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn octets<const N: usize>(text: &str) -> [u8; N] {
        hex::decode(text).unwrap().try_into().unwrap()
    }

    #[test]
    fn aes_matches_fips_197() {
        let key = Zeroizing::new(octets("000102030405060708090a0b0c0d0e0f"));
        let mut block: Block = octets("00112233445566778899aabbccddeeff");
        Aes::block_encryptor(&key).unwrap().apply(&mut block).unwrap();
        assert_eq!(hex::encode(block), "69c4e0d86a7b0430d8cdb78070b4c55a");
        Aes::block_decryptor(&key).unwrap().apply(&mut block).unwrap();
        assert_eq!(hex::encode(block), "00112233445566778899aabbccddeeff");
    }

    #[test]
    fn ctr_matches_sp_800_38a_one_octet_at_a_time() {
        let key = Zeroizing::new(octets("2b7e151628aed2a6abf7158809cf4f3c"));
        let mut ctr = Aes::ctr(&key, &octets("f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff")).unwrap();
        let mut text: [u8; 20] = octets("6bc1bee22e409f96e93d7e117393172aae2d8a57");
        text.chunks_mut(1).for_each(|octet| ctr.apply(octet).unwrap());
        assert_eq!(hex::encode(text), "874d6191b620e3261bef6864990db6ce9806f66b");
    }

    #[test]
    fn hmac_matches_rfc_2202_and_rfc_4231() {
        let tag = |hmac: Hmac| hex::encode(hmac.tag(b"Hi There").unwrap());
        assert_eq!(tag(Hmac::sha1(&[0x0b; 20]).unwrap()), "b617318655057264e28b");
        assert_eq!(tag(Hmac::sha256(&[0x0b; 20]).unwrap()), "b0344c61d8db38535ca8");
    }

    #[test]
    fn hkdf_matches_rfc_5869() {
        let (salt, info): (Vec<u8>, Vec<u8>) = ((0..13).collect(), (0xf0..0xfa).collect());
        let mut output = [0; 16];
        hkdf_sha256(&salt, &[0x0b; 22], &info, &mut output).unwrap();
        assert_eq!(hex::encode(output), "3cb25f25faacd57a90434f64d0362f2a");
    }
}
