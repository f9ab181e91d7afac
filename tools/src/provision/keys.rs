//! The sites' keys in the master unit's folder.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use sspp_appliance::config::{Origin, Problem, key_file};
use sspp_appliance::keys::{KeyRecord, Purpose};
use zeroize::Zeroizing;

use crate::unit::{CONFIG_FILE_NAME, KEYS_FOLDER, read_carried_key};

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
pub fn read_kept(path: &Path) -> Result<Option<KeyRecord>, Problem> {
    if is_missing(path) {
        return Ok(None);
    }
    key_file::read(path, &Origin::file(path)).map(|(_, record)| Some(record)).map_err(|error| {
        let fix = "restore it from the master unit, or delete it to give that site a new key";
        Problem::new(format!("cannot keep {}", error.cause()), fix)
    })
}

/// What to write to the site's own key file at `path`: nothing, if the master unit takes its key.
/// Only a key that is plainly older than the master's is written over.
pub fn for_site(path: &Path, master: &KeyRecord) -> Result<Option<Zeroizing<String>>, Problem> {
    if !is_missing(path) {
        let own = read_carried_key(path, &Origin::file(path)).map_err(|error| {
            let fix = "restore it, or delete it if the master's key is right";
            Problem::new(format!("cannot keep {}", error.cause()), fix)
        })?;
        let own = own.record;
        if own.key == master.key || master.next.as_ref().is_some_and(|next| next.key == own.key) {
            return Ok(None);
        }
        // A replacement starts the count again, and a key that was never rotated has no sure date.
        let is_older = match (own.rotations, master.rotations) {
            (0, 1..) => true,
            (0, 0) => own.made_at_s <= master.made_at_s,
            (few, many) => few < many && own.made_at_s <= master.made_at_s,
        };
        if !is_older {
            return Err(Problem::new(
                format!("{} may be newer than the master's copy of it", path.display()),
                "fetch the master unit's folder again, or delete this file if the master's key is right",
            ));
        }
    }
    // The site may have retired the first key of a rotation, and must not learn a replacement's.
    let is_rotating = master.next.as_ref().is_some_and(|next| next.purpose == Purpose::Rotation);
    let record = master.promoted().filter(|_| is_rotating);
    Ok(Some(match record.unwrap_or(KeyRecord { next: None, ..master.clone() }) {
        KeyRecord { rotations: 0, key, .. } => key_file::render(&key),
        rotated => key_file::render_record(&rotated),
    }))
}

pub fn is_missing(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}
