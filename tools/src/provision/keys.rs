//! The sites' keys in the master unit's folder.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use sspp_appliance::config::{Origin, Problem, key_file};
use sspp_appliance::keys::{KeyRecord, Purpose};

use crate::sites::name::is_same_name;
use crate::unit::{CONFIG_FILE_NAME, KEYS_FOLDER, cannot_keep, prepared, read_key};

/// Without this, a mistyped `--out` or a partial copy would give the line new keys or settings.
pub fn require_earlier_run(master: &Path) -> Result<(), Problem> {
    let (config, keys) = (master.join(CONFIG_FILE_NAME), master.join(KEYS_FOLDER));
    let is_all_clear = || fs::read_to_string(&config).is_ok_and(|text| !text.contains("key_file"));
    let lack = if !(keys.is_dir() || (config.is_file() && is_all_clear())) {
        format!("keys in {}", keys.display())
    } else if is_missing(&config) {
        format!("config at {}, so the line's settings are not known", config.display())
    } else {
        return Ok(());
    };
    Err(Problem::new(
        format!("--keep-keys finds no {lack}"),
        "copy the master unit's folder back there, or leave the flag out for a new line",
    ))
}

/// A prepared unit may be at its site already, and would lack a new key.
pub fn refuse_prepared(master: &Path, new_keys: &[String]) -> Result<(), Problem> {
    let entries = fs::read_dir(master.join(KEYS_FOLDER)).into_iter().flatten().flatten();
    let mut paths = entries.map(|entry| entry.path());
    let is_in_the_way = |path: &PathBuf| {
        let site = path.file_stem().unwrap_or_default().to_string_lossy();
        path.extension().is_some_and(|it| it == prepared::EXTENSION)
            && new_keys.iter().any(|name| is_same_name(name, &site))
    };
    paths.find(is_in_the_way).map_or(Ok(()), |path| {
        Err(Problem::new(
            format!("the unit that was prepared with {} would lack its site's new key", path.display()),
            "first finish with `ssppctl site add`, or delete that file if the unit is not to be used",
        ))
    })
}

/// The key file, if there is one. A damaged one is never quietly replaced.
pub fn read_kept(path: &Path) -> Result<Option<KeyRecord>, Problem> {
    if is_missing(path) {
        return Ok(None);
    }
    let fix = "restore it from the master unit, or delete it to give that site a new key";
    Ok(Some(key_file::read(path, &Origin::file(path)).map_err(cannot_keep(fix))?.1))
}

/// The site's own key file, if there is one.
pub fn read_own(path: &Path) -> Result<Option<KeyRecord>, Problem> {
    let fix = "restore it, or delete it if the master unit's key is right";
    let read = || Ok(read_key(path).map_err(cannot_keep(fix))?.record);
    (!is_missing(path)).then(read).transpose()
}

/// What is to replace the site's `own` key in the file at `path`: nothing, if the master unit takes
/// that key. Only a key that is plainly older than the master's is written over.
pub fn for_site(
    path: &Path,
    own: Option<&KeyRecord>,
    master: &KeyRecord,
) -> Result<Option<KeyRecord>, Problem> {
    if let Some(own) = own {
        if own.key == master.key || master.next.as_ref().is_some_and(|next| next.key == own.key) {
            return Ok(None);
        }
        // A replacement starts the count again, so a lower count alone proves nothing.
        let is_older = own.made_at_s <= master.made_at_s
            && (own.rotations == 0 || own.rotations < master.rotations);
        if !is_older {
            // Dates cannot settle it: a rotation takes its date from a clock that may be behind.
            let why = match own.made_at_s < master.made_at_s {
                true => {
                    "either the site's unit has been replaced, or the master unit's folder is \
                     out of date"
                }
                false => "the master unit's folder may be out of date",
            };
            return Err(Problem::new(
                format!(
                    "{} differs from the master unit's key for that site: {why}",
                    path.display()
                ),
                "delete this file if the master unit's key is right, or fetch the master \
                 unit's folder again",
            ));
        }
    }
    // The site may have retired the first key of a rotation, and must not learn a replacement's.
    let is_rotating = master.next.as_ref().is_some_and(|next| next.purpose == Purpose::Rotation);
    let record = master.promoted().filter(|_| is_rotating);
    Ok(Some(record.unwrap_or(KeyRecord { next: None, ..master.clone() })))
}

pub fn is_missing(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}
