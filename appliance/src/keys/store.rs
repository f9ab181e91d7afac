//! Changing a key file, so that a power cut leaves the old one or the new one, whole.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use super::KeyRecord;
use crate::config::{Origin, Problem, key_file};

const LOCK_TRIES: u32 = 200;
const LOCK_INTERVAL: Duration = Duration::from_millis(25);

/// A key file that neither `ssppd` nor another `ssppctl` will change while this lives.
pub struct LockedKeyFile {
    /// With no symbolic link in it, so that a link into a writable partition is kept.
    path: PathBuf,
    folder: File,
}

impl LockedKeyFile {
    pub fn lock(path: &Path) -> Result<Self, Problem> {
        let lock = || {
            let path = path.canonicalize()?;
            let folder = File::open(path.parent().unwrap_or(&path))?;
            for _ in 0..LOCK_TRIES {
                match flock(&folder, FlockOperation::NonBlockingLockExclusive) {
                    Err(Errno::AGAIN | Errno::INTR) => std::thread::sleep(LOCK_INTERVAL),
                    outcome => return outcome.map(|()| Self { path, folder }).map_err(Into::into),
                }
            }
            Err(io::Error::other("another program is changing the keys in its folder"))
        };
        lock().map_err(|error| cannot_write(path, &error))
    }

    pub fn read(&self) -> Result<KeyRecord, Problem> {
        let read = key_file::read(&self.path, &Origin::file(&self.path));
        read.map(|(_, record)| record)
            .map_err(|error| Problem::new(error.cause(), "restore the file"))
    }

    /// After an error the disk may hold either record.
    pub fn replace(&self, record: &KeyRecord) -> Result<(), Problem> {
        // One fixed name, so that power cuts cannot pile up copies of keys.
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let staged = self.path.with_file_name(format!(".{name}.new"));
        let outcome = self.stage(&staged, record).and_then(|()| {
            fs::rename(&staged, &self.path)?;
            self.folder.sync_all()
        });
        outcome.map_err(|error| {
            fs::remove_file(&staged).ok();
            cannot_write(&self.path, &error)
        })
    }

    fn stage(&self, staged: &Path, record: &KeyRecord) -> io::Result<()> {
        fs::remove_file(staged).ok();
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(staged)?;
        // Root must leave a file that the daemon can read.
        let (old, new) = (fs::metadata(&self.path)?, file.metadata()?);
        if old.uid() != new.uid() {
            fchown(&file, Some(old.uid()), Some(old.gid()))?;
        }
        file.write_all(key_file::render_record(record).as_bytes())?;
        file.sync_all()
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        format!("cannot write {}: {error}", path.display()),
        "keep keys in a folder that ssppd can write to, as `ssppctl install` does",
    )
}
