//! What a master unit knows of its last backup, which it cannot open and may not have.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::file;
use super::snapshot::Snapshot;
use crate::config::storage::{give_to_owner_of, replace_file};
use crate::config::text::read_text;
use crate::config::{Config, KEYS_FOLDER, folder_of};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub(super) made_at_s: u64,
    pub(super) snapshot_digest: String,
    pub file_digest: String,
}

impl Receipt {
    /// `octets` are the backup. An automatic one is stale once its `recipients` change.
    pub fn new(snapshot: &Snapshot, recipients: &str, octets: &[u8]) -> Self {
        Self {
            made_at_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            snapshot_digest: snapshot.digest(recipients),
            file_digest: file::digest(octets),
        }
    }

    /// Beside the keys, since an installed unit can write nowhere else.
    pub fn path(config: &Config) -> PathBuf {
        let own_folder = folder_of(&config.path);
        let key = config.keys.iter().find_map(|file| file.path.canonicalize().ok());
        let spare = Some(own_folder.join(KEYS_FOLDER)).filter(|folder| folder.is_dir());
        let folder = key.map(|key| folder_of(&key).into()).or(spare).unwrap_or(own_folder.into());
        let stem = config.path.file_stem().unwrap_or_default().to_string_lossy();
        folder.join(format!(".{stem}.last-backup"))
    }

    /// A damaged one counts as none.
    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_str(&read_text(path).ok()?.0).ok()
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        let set_owner = |file: &_| give_to_owner_of(folder_of(path), file);
        replace_file(path, serde_json::to_vec(self)?, set_owner)
    }
}
