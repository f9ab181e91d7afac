//! Where a unit's files are.

use std::path::{Path, PathBuf};

pub const CONFIG_FILE_NAME: &str = "ssppd.toml";
/// Where a multi-drop master unit keeps its keys.
pub const KEYS_FOLDER: &str = "keys";
/// Of a key there whose unit is not on the line yet.
pub const PREPARED_EXTENSION: &str = "prepared";
/// Holds a folder for each line that systemd runs.
pub const INSTALLED_FOLDER: &str = "/etc/sspp";
/// Holds a folder for each line's keys and adapters. It stays writable when the root is not.
pub const STORE_FOLDER: &str = "/var/lib/sspp";

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The name of its folder, if a config lies in [`INSTALLED_FOLDER`].
pub fn installed_line(config: &Path) -> Option<PathBuf> {
    let given = folder_of(config);
    let mut spellings = std::path::absolute(given).into_iter().chain(given.canonicalize());
    spellings.find_map(|folder| Some(folder.strip_prefix(INSTALLED_FOLDER).ok()?.to_owned()))
}
