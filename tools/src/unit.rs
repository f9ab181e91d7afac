//! What sets one unit's folder apart from the others on its link.

use sspp::{CryptoError, KEY_LEN, Random};
pub use sspp_appliance::config::CONFIG_FILE_NAME;
use sspp_appliance::config::key_file;
use sspp_appliance::daemon::SystemRandom;
use sspp_appliance::engine::{Broadcast, Role, Topology};
use zeroize::Zeroizing;

pub const KEY_FILE_NAME: &str = "link.key";
pub const MASTER_ADDRESS: u16 = 1;

pub struct Unit {
    pub role: Role,
    pub address: u16,
    pub topology: Topology,
    /// A pair has no such setting.
    pub broadcast: Option<Broadcast>,
    /// The `[[peer]]` and `[[clear]]` sections, as TOML.
    pub peers: String,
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

/// The text of a key file with a new random key.
pub fn new_key() -> Result<Zeroizing<String>, CryptoError> {
    let mut key = Zeroizing::new([0; KEY_LEN]);
    SystemRandom.fill(&mut *key)?;
    Ok(key_file::render(&key))
}
