//! Keeps a second `ssppctl`, and `ssppd`, from changing a folder meanwhile.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sspp_appliance::config::Problem;
use sspp_appliance::config::storage::lock_folder;

const MAX_WAIT: Duration = Duration::from_secs(10);

/// Take a config's folder before those of its keys.
#[derive(Default)]
pub struct Locks(BTreeMap<PathBuf, File>);

impl Locks {
    pub fn take(&mut self, folder: &Path) -> Result<(), Problem> {
        let failed = |error: io::Error| {
            let fix = match error.kind() {
                ErrorKind::TimedOut => "wait for it to end, and run the command again",
                _ => "correct the path, or run as root",
            };
            Problem::new(format!("cannot lock {}: {error}", folder.display()), fix)
        };
        if let Entry::Vacant(entry) = self.0.entry(folder.canonicalize().map_err(failed)?) {
            entry.insert(lock_folder(folder, MAX_WAIT).map_err(failed)?);
        }
        Ok(())
    }
}
