//! The sites' keys in the master unit's folder.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sspp::KEY_LEN;
use sspp_appliance::config::Problem;
use toml::de::DeTable;
use zeroize::Zeroizing;

use crate::unit::CONFIG_FILE_NAME;

pub const FOLDER: &str = "keys";
pub const SUFFIX: &str = ".key";
const MAX_KEY_FILE_BYTES: u64 = 4096;
const GROUP_AND_OTHER_BITS: u32 = 0o077;

pub fn path_in_master(site_name: &str) -> String {
    format!("{FOLDER}/{site_name}{SUFFIX}")
}

/// Without this, a mistyped `--out` or a partial copy would give every site a new key.
pub fn require_earlier_run(master: &Path) -> Result<(), Problem> {
    let config = master.join(CONFIG_FILE_NAME);
    let is_all_clear = || fs::read_to_string(&config).is_ok_and(|text| !text.contains("key_file"));
    if master.join(FOLDER).is_dir() || (config.is_file() && is_all_clear()) {
        return Ok(());
    }
    Err(Problem::new(
        format!("--keep-keys finds no keys in {}", master.join(FOLDER).display()),
        "copy the master unit's folder back there, or leave the flag out for a new line",
    ))
}

/// The text of the key file, if there is one. A spoilt one is never quietly replaced.
pub fn read_kept(path: &Path) -> Result<Option<Zeroizing<String>>, Problem> {
    let name = path.display();
    let refuse = |fault: String| {
        let fix = "restore it from the master unit, or delete it to give that site a new key";
        Problem::new(format!("cannot keep {name}: {fault}"), fix)
    };
    let not_a_key = || refuse("it is not a key file".into());
    let found = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| refuse(error.to_string()))?,
    };
    if !found.is_file() || found.len() > MAX_KEY_FILE_BYTES {
        return Err(not_a_key());
    }
    if found.permissions().mode() & GROUP_AND_OTHER_BITS != 0 {
        return Err(Problem::new(
            format!("{name} is open to other users"),
            "set its mode to 600, or delete it to get a new key if they may have read it",
        ));
    }
    let text = Zeroizing::new(fs::read_to_string(path).map_err(|e| refuse(e.to_string()))?);
    if holds_key(&text) { Ok(Some(text)) } else { Err(not_a_key()) }
}

fn holds_key(text: &str) -> bool {
    let Ok(table) = DeTable::parse(text) else { return false };
    let digits = table.get_ref().get("key").and_then(|value| value.get_ref().as_str());
    digits.is_some_and(|digits| {
        digits.len() == 2 * KEY_LEN && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}
