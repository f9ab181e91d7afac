//! The sites' keys in the master unit's folder.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use sspp_appliance::config::{Origin, Problem, key_file};
use zeroize::Zeroizing;

use crate::unit::CONFIG_FILE_NAME;

pub const FOLDER: &str = "keys";
pub const SUFFIX: &str = ".key";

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
    if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return Ok(None);
    }
    let (text, _) = key_file::read(path, &Origin::file(path)).map_err(|error| {
        let fix = "restore it from the master unit, or delete it to give that site a new key";
        Problem::new(format!("cannot keep {}", error.cause()), fix)
    })?;
    Ok(Some(text))
}
