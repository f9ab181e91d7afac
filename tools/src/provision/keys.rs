//! The sites' keys in the master unit's folder.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use sspp_appliance::config::{Origin, Problem, key_file};
use sspp_appliance::keys::KeyRecord;
use zeroize::Zeroizing;

use crate::unit::{CONFIG_FILE_NAME, CarriedKey, KEYS_FOLDER, read_carried_key};

/// Without this, a mistyped `--out` or a partial copy would give every site a new key.
pub fn require_earlier_run(master: &Path) -> Result<(), Problem> {
    let config = master.join(CONFIG_FILE_NAME);
    let is_all_clear = || fs::read_to_string(&config).is_ok_and(|text| !text.contains("key_file"));
    if master.join(KEYS_FOLDER).is_dir() || (config.is_file() && is_all_clear()) {
        return Ok(());
    }
    Err(Problem::new(
        format!("--keep-keys finds no keys in {}", master.join(KEYS_FOLDER).display()),
        "copy the master unit's folder back there, or leave the flag out for a new line",
    ))
}

/// The key file, if there is one. A spoilt one is never quietly replaced.
pub fn read_kept(path: &Path) -> Result<Option<(Zeroizing<String>, KeyRecord)>, Problem> {
    if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return Ok(None);
    }
    key_file::read(path, &Origin::file(path)).map(Some).map_err(|error| {
        let fix = "restore it from the master unit, or delete it to give that site a new key";
        Problem::new(format!("cannot keep {}", error.cause()), fix)
    })
}

/// The text of the site's own key file at `path`, if it already has the master's next key. One that
/// has been rotated beyond the master's copy is not written over.
pub fn site_ahead(path: &Path, master: &KeyRecord) -> Result<Option<Zeroizing<String>>, Problem> {
    let Ok(CarriedKey { text, record, .. }) = read_carried_key(path, &Origin::file(path)) else {
        return Ok(None);
    };
    if master.next.as_ref().is_some_and(|next| next.key == record.key) {
        return Ok(Some(text));
    }
    if record.key != master.key && record.rotations > master.rotations {
        return Err(Problem::new(
            format!("{} has been rotated more often than the master's copy", path.display()),
            "fetch the master unit's folder again, or delete this file if the master's key is right",
        ));
    }
    Ok(None)
}
