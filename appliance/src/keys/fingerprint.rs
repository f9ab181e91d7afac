//! A name for a key that gives nothing of it away.

use serde::{Deserialize, Serialize};
use sspp::management::key_fingerprint;
use sspp::{KEY_LEN, PresharedKey};

use super::record::{KeyRecord, UNKNOWN_KEY_DATE_S};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub [u8; 8]);

impl Fingerprint {
    /// `None` only if OpenSSL fails.
    pub fn of(key: &[u8; KEY_LEN]) -> Option<Self> {
        PresharedKey::new(key).and_then(|key| key_fingerprint(&key)).map(Self).ok()
    }
}

impl std::fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprints {
    /// `None` for a key that no other unit has.
    pub key: Option<Fingerprint>,
    pub next: Option<Fingerprint>,
}

impl Fingerprints {
    pub fn of(record: &KeyRecord) -> Self {
        Self {
            key: Fingerprint::of(&record.key).filter(|_| record.made_at_s != UNKNOWN_KEY_DATE_S),
            next: record.next.as_ref().and_then(|next| Fingerprint::of(&next.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_documented_one_and_the_line_process_cannot_ask_for_the_rest_of_it() {
        let fingerprint = Fingerprint::of(&std::array::from_fn(|at| at as u8)).unwrap();
        assert_eq!(fingerprint.to_string(), "6ce9fa36b89793b0");
        assert!(!sspp::management::is_for_control_message(b"SSPP1 fingerprint"));
    }
}
