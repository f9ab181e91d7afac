//! What sets one unit's folder apart from the others on its link.

pub mod broadcast;
pub mod field_config;
pub mod prepared;
pub mod revoked;
pub mod sections;
pub mod template;
pub mod text;
pub mod wording;

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sspp::{CryptoError, Random};
pub use sspp_appliance::config::CONFIG_FILE_NAME;
use sspp_appliance::config::{Config, Origin, SetupError, key_file, read_text};
use sspp_appliance::daemon::SystemRandom;
use sspp_appliance::engine::{Broadcast, Role, Settings, Topology};
use sspp_appliance::keys::{KeyRecord, Secret};
use zeroize::Zeroizing;

pub const KEY_FILE_NAME: &str = "link.key";
/// Where a multi-drop master unit keeps its keys.
pub const KEYS_FOLDER: &str = "keys";
pub const KEY_SUFFIX: &str = ".key";
pub const MASTER_ADDRESS: u16 = 1;
// No real devices, because a wrong guess could be a console or the other port.
pub const PLAINTEXT_PLACEHOLDER: &str = "/dev/serial/by-id/YOUR-PLAINTEXT-PORT";
pub const CIPHERTEXT_PLACEHOLDER: &str = "/dev/serial/by-id/YOUR-CIPHERTEXT-PORT";

pub struct Unit {
    pub role: Role,
    pub address: u16,
    pub topology: Topology,
    /// A pair has no such setting.
    pub broadcast: Option<Broadcast>,
    /// The `[[peer]]` and `[[clear]]` sections, as TOML.
    pub peers: String,
}

/// Whether it is the master unit of a multi-drop line.
pub fn has_sites(settings: &Settings) -> bool {
    settings.role == Role::Master && settings.topology != Topology::PointToPoint
}

/// One line of TOML. Text is quoted, whatever it holds.
pub fn setting(name: &str, value: impl Into<toml::Value>) -> String {
    format!("{name} = {}\n", value.into())
}

/// The section of a unit that has one peer.
pub fn only_peer(comment: &str, address: u16) -> String {
    let settings = setting("address", i64::from(address)) + &setting("key_file", KEY_FILE_NAME);
    format!("# {comment}\n[[peer]]\n{settings}")
}

pub fn key_path_in_master(site_name: &str) -> String {
    format!("{KEYS_FOLDER}/{site_name}{KEY_SUFFIX}")
}

pub fn new_secret() -> Result<Secret, CryptoError> {
    let mut key = Secret::default();
    SystemRandom.fill(&mut *key)?;
    Ok(key)
}

/// The text of a key file with a new random key.
pub fn new_key() -> Result<Zeroizing<String>, CryptoError> {
    new_secret().map(|key| key_file::render(&key))
}

/// Checks a config that need not be on the disk, and reads none of its keys.
pub fn parse_without_keys(path: &Path, text: &str) -> Result<Config, SetupError> {
    Config::parse(path, text, |_, _| Ok(KeyRecord::new(Secret::default(), 0)))
}

/// Reads a key file whatever its mode, since a FAT stick has none.
pub fn read_carried_key(path: &Path, named_by: &Origin) -> Result<CarriedKey, SetupError> {
    let (text, metadata) = read_text(path).map_err(|problem| named_by.error(problem))?;
    let record = key_file::parse(path, &text, metadata.mtime().try_into().unwrap_or_default())?;
    Ok(CarriedKey { text, metadata, record })
}

pub struct CarriedKey {
    pub text: Zeroizing<String>,
    pub metadata: Metadata,
    pub record: KeyRecord,
}
