//! Long-term keys: what a unit holds for one peer, and how that changes.

mod fingerprint;
mod keeper;
mod record;
mod task;

pub use fingerprint::{Fingerprint, Fingerprints};
pub use keeper::{Keeper, KeyStore};
pub use record::{KeyRecord, NextKey, Purpose, Secret, UNKNOWN_KEY_DATE_S};
pub use task::*;
