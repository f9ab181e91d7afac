//! What sets one unit's folder apart from the others on its link.

pub mod broadcast;
pub mod prepared;
pub mod revoked;
pub mod standby;
pub mod template;

use std::path::Path;
use std::time::SystemTime;

use sspp::{CryptoError, Random};
use sspp_appliance::config::key_file::{self, Stored};
pub use sspp_appliance::config::{CONFIG_FILE_NAME, KEYS_FOLDER};
use sspp_appliance::config::{Origin, Problem, SetupError};
pub use sspp_appliance::config::{edit, saved as text};
use sspp_appliance::daemon::SystemRandom;
use sspp_appliance::keys::{KeyRecord, Secret};

pub const KEY_FILE_NAME: &str = "link.key";
pub const KEY_SUFFIX: &str = ".key";
pub const MASTER_ADDRESS: u16 = 1;
// No real devices, because a wrong guess could be a console or the other port.
pub const PLAINTEXT_PLACEHOLDER: &str = "/dev/serial/by-id/YOUR-PLAINTEXT-PORT";
pub const CIPHERTEXT_PLACEHOLDER: &str = "/dev/serial/by-id/YOUR-CIPHERTEXT-PORT";
pub const DANGER_ALLOW_REMOTE: &str = "plaintext.danger_allow_remote";

pub fn key_path_in_master(site_name: &str) -> String {
    format!("{KEYS_FOLDER}/{site_name}{KEY_SUFFIX}")
}

pub fn new_key() -> Result<KeyRecord, CryptoError> {
    let mut key = Secret::default();
    SystemRandom.fill(&mut *key)?;
    Ok(KeyRecord::new(key, date_s()))
}

/// Since 1970.
pub fn date_s() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Whatever its mode.
pub fn read_key(path: &Path) -> Result<Stored, SetupError> {
    key_file::read_in_any_mode(path, &Origin::file(path))
}

/// For a key file that must not be quietly replaced.
pub fn cannot_keep(fix: &str) -> impl Fn(SetupError) -> Problem {
    move |error| Problem::new(format!("cannot keep the key: {}", error.cause()), fix)
}

/// Whether the first file holds the second's key, for either master unit. False if either file cannot
/// be read.
pub fn have_same_key(one: &Path, other: &Path) -> bool {
    let (Ok(one), Ok(other)) = (read_key(one), read_key(other)) else { return false };
    let (own, standby) = one.record.split();
    [own].into_iter().chain(standby).any(|record| record.key == other.record.key)
}
