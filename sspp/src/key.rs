//! The long-term key that two modules share.

use crate::crypto::{CryptoError, Hmac};

/// The length of a long-term key, and of each value derived from it.
pub const KEY_LEN: usize = 32;

/// All that the protocol asks of a long-term key, so that the key can live in another process or
/// a TPM. It is used once for each control message, and never for data.
pub trait LongTermKey: Send {
    /// Writes HMAC-SHA-256 of `context` under the key.
    fn derive(&self, context: &[u8], output: &mut [u8; KEY_LEN]) -> Result<(), CryptoError>;
}

/// A long-term key in this process's memory, wiped when dropped.
pub struct PresharedKey(Hmac);

impl PresharedKey {
    /// Copies `key`. The caller wipes the original.
    pub fn new(key: &[u8; KEY_LEN]) -> Result<Self, CryptoError> {
        Hmac::sha256(key).map(Self)
    }
}

impl LongTermKey for PresharedKey {
    fn derive(&self, context: &[u8], output: &mut [u8; KEY_LEN]) -> Result<(), CryptoError> {
        self.0.sign(context, output)
    }
}

impl std::fmt::Debug for PresharedKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("PresharedKey(..)")
    }
}
