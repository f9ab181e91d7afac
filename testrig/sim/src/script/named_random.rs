//! Gives a module the random values that a script names, in whatever order it draws them.

use std::sync::{Arc, Mutex};

use sspp::{CryptoError, Random};

use super::format::RandomValues;

/// For what never reaches the line, such as the jitter of a retry.
const UNNAMED_OCTET: u8 = 0x55;

#[derive(Clone, Default)]
pub(super) struct NamedRandom(Arc<Mutex<RandomValues>>);

impl NamedRandom {
    pub fn set(&self, values: RandomValues) {
        *self.0.lock().unwrap() = values;
    }
}

impl Random for NamedRandom {
    /// No two of the values have the same length.
    fn fill(&mut self, octets: &mut [u8]) -> Result<(), CryptoError> {
        let values = self.0.lock().map_err(CryptoError::new)?;
        let strings = [&values.nonce, &values.share, &values.private_key];
        let mut named = (strings.into_iter().flatten().map(|value| &value.0[..]))
            .chain([values.session_id.as_slice()]);
        match named.find(|value| value.len() == octets.len()) {
            Some(value) => octets.copy_from_slice(value),
            None => octets.fill(UNNAMED_OCTET),
        }
        Ok(())
    }
}
