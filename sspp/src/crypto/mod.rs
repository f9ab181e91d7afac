//! The primitives, all from OpenSSL. It wipes its copy of a key when the context is freed.

mod ctr;
pub(crate) mod ecdsa;
mod evp_mac;
#[cfg(test)]
mod published_answers;

use std::sync::{Arc, Mutex, OnceLock};

use openssl::cipher::Cipher;
use openssl::cipher_ctx::CipherCtx;
use openssl::derive::Deriver;
use openssl::error::ErrorStack;
use openssl::md::Md;
use openssl::md_ctx::MdCtx;
use openssl::pkey::{Id, PKey, Private};
use openssl::pkey_ctx::PkeyCtx;
use zeroize::Zeroizing;

use crate::wire::{BLOCK_LEN, Block, Fields, PUBLIC_KEY_LEN, TAG_LEN, Tag};
use ctr::{Counter, transform_block};
use evp_mac::{HmacContext, MAX_MAC_LEN};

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
pub trait Random: Send {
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

/// A keyed OpenSSL context. Clones share it, because setting one up costs more than all the rest
/// of a message. So the clones must take turns, a whole message at a time.
struct Shared<T>(Arc<Mutex<T>>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Shared<T> {
    fn new(build: impl FnOnce() -> Result<T, ErrorStack>) -> Result<Self, CryptoError> {
        checked(build).map(|context| Self(Arc::new(Mutex::new(context))))
    }

    fn with<R>(
        &self,
        work: impl FnOnce(&mut T) -> Result<R, ErrorStack>,
    ) -> Result<R, CryptoError> {
        let mut context = self.0.lock().map_err(CryptoError::new)?;
        checked(|| work(&mut context))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum AesMode {
    Ctr,
    EncryptBlocks,
    DecryptBlocks,
}

/// AES-128 under one key. It has a counter in CTR mode.
#[derive(Clone)]
pub(crate) struct Aes(Shared<(CipherCtx, Option<Counter>)>);

impl Aes {
    pub fn new(mode: AesMode, key: &AesKey) -> Result<Self, CryptoError> {
        let (key, ecb) = (Some(&key[..]), Some(Cipher::aes_128_ecb()));
        let context = Shared::new(|| {
            let mut context = CipherCtx::new()?;
            match mode {
                AesMode::Ctr | AesMode::EncryptBlocks => context.encrypt_init(ecb, key, None)?,
                AesMode::DecryptBlocks => context.decrypt_init(ecb, key, None)?,
            }
            context.set_padding(false);
            Ok((context, matches!(mode, AesMode::Ctr).then(Counter::default)))
        });
        context.map(Self)
    }

    /// In CTR mode, begins a message.
    pub fn start_at(&self, counter_block: &Block) -> Result<(), CryptoError> {
        self.0.with(|(_, counter)| {
            counter.iter_mut().for_each(|counter| *counter = Counter::at(*counter_block));
            Ok(())
        })
    }

    /// Transforms `octets` in place. Outside CTR mode they must be whole blocks.
    pub fn apply(&self, octets: &mut [u8]) -> Result<(), CryptoError> {
        let is_done = self.0.with(|(ecb, counter)| {
            if let Some(counter) = counter {
                return counter.apply(ecb, octets).map(|()| true);
            }
            let mut blocks = octets.chunks_mut(BLOCK_LEN).flat_map(<&mut Block>::try_from);
            blocks.try_for_each(|block| transform_block(ecb, block))?;
            Ok(octets.len() % BLOCK_LEN == 0)
        })?;
        if is_done { Ok(()) } else { Err(CryptoError::new("AES was given part of a block")) }
    }
}

/// HMAC under one key and digest.
#[derive(Clone)]
pub(crate) struct Hmac(Shared<HmacContext>);

impl Hmac {
    pub fn sha1(key: &[u8]) -> Result<Self, CryptoError> {
        Shared::new(|| HmacContext::new(c"SHA1", key)).map(Self)
    }

    pub fn sha256(key: &[u8]) -> Result<Self, CryptoError> {
        Shared::new(|| HmacContext::new(c"SHA256", key)).map(Self)
    }

    /// Fills `output`, which is no longer than the digest, with the start of the MAC.
    pub fn sign(&self, message: &[u8], output: &mut [u8]) -> Result<(), CryptoError> {
        self.sign_parts(&[message], output)
    }

    pub fn sign_parts(&self, parts: &[&[u8]], output: &mut [u8]) -> Result<(), CryptoError> {
        let mut full = Zeroizing::new([0; MAX_MAC_LEN]);
        self.0.with(|context| context.sign(parts, &mut full))?;
        output.iter_mut().zip(full.iter()).for_each(|(octet, new)| *octet = *new);
        Ok(())
    }

    pub fn tag(&self, message: &[u8]) -> Result<Tag, CryptoError> {
        let mut tag = [0; TAG_LEN];
        self.sign(message, &mut tag)?;
        Ok(tag)
    }
}

/// Looking the algorithm up for each message would cost more than the digest.
fn short_digest(
    (name, fetched): (&str, &OnceLock<Md>),
    message: &[u8],
) -> Result<Tag, CryptoError> {
    let mut digest = [0; MAX_MAC_LEN];
    checked(|| {
        let algorithm = match fetched.get() {
            Some(algorithm) => algorithm,
            None => Md::fetch(None, name, None).map(|new| fetched.get_or_init(|| new))?,
        };
        let mut context = MdCtx::new()?;
        context.digest_init(algorithm)?;
        context.digest_update(message)?;
        context.digest_final(&mut digest)
    })?;
    digest.first_chunk().copied().ok_or_else(|| CryptoError::new("a digest was too short"))
}

pub(crate) fn unkeyed_tag(message: &[u8]) -> Result<Tag, CryptoError> {
    static SHA1: OnceLock<Md> = OnceLock::new();
    short_digest(("SHA1", &SHA1), message)
}

/// What an ERR calls a compact message.
pub(crate) fn fingerprint(message: &[u8]) -> Result<Tag, CryptoError> {
    static SHA256: OnceLock<Md> = OnceLock::new();
    short_digest(("SHA256", &SHA256), message)
}

/// Compares in constant time.
pub(crate) fn tags_match(expected: &[u8], received: &[u8]) -> bool {
    expected.len() == received.len() && openssl::memcmp::eq(expected, received)
}

/// A private key of RFC 7748.
pub(crate) struct X25519(PKey<Private>);

impl X25519 {
    pub fn new(secret: &[u8; PUBLIC_KEY_LEN]) -> Result<Self, CryptoError> {
        checked(|| PKey::private_key_from_raw_bytes(secret, Id::X25519)).map(Self)
    }

    pub fn public_key(&self) -> Result<[u8; PUBLIC_KEY_LEN], CryptoError> {
        let octets = checked(|| self.0.raw_public_key())?;
        octets.try_into().map_err(|_| CryptoError::new("X25519 gave a key of another length"))
    }

    /// OpenSSL refuses a key that gives all zeros. A peer can send one, so that is no failure.
    pub fn agree(&self, public_key: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let public_key = PKey::public_key_from_raw_bytes(public_key, Id::X25519).ok()?;
        let mut deriver = Deriver::new(&self.0).ok()?;
        deriver.set_peer(&public_key).ok()?;
        deriver.derive_to_vec().ok().map(Zeroizing::new)
    }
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
        Aes::new(AesMode::EncryptBlocks, &key).unwrap().apply(&mut block).unwrap();
        assert_eq!(hex::encode(block), "69c4e0d86a7b0430d8cdb78070b4c55a");
        Aes::new(AesMode::DecryptBlocks, &key).unwrap().apply(&mut block).unwrap();
        assert_eq!(hex::encode(block), "00112233445566778899aabbccddeeff");
    }

    #[test]
    fn ctr_matches_sp_800_38a_one_octet_at_a_time() {
        let key = Zeroizing::new(octets("2b7e151628aed2a6abf7158809cf4f3c"));
        let ctr = Aes::new(AesMode::Ctr, &key).unwrap();
        ctr.start_at(&[0; 16]).unwrap();
        ctr.apply(&mut b"an earlier message".to_owned()).unwrap();
        ctr.start_at(&octets("f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff")).unwrap();
        let mut text: [u8; 20] = octets("6bc1bee22e409f96e93d7e117393172aae2d8a57");
        text.chunks_mut(1).for_each(|octet| ctr.apply(octet).unwrap());
        assert_eq!(hex::encode(text), "874d6191b620e3261bef6864990db6ce9806f66b");
    }

    #[test]
    fn hmac_matches_rfc_2202_and_rfc_4231() {
        let tag = |hmac: Hmac| {
            hmac.tag(b"an earlier message on the same context").unwrap();
            hex::encode(hmac.tag(b"Hi There").unwrap())
        };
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
