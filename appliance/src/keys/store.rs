//! Changing a key file, so that a power cut leaves the old one or the new one, whole.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock, statfs};
use rustix::io::Errno;

use super::KeyRecord;
use crate::config::{INSTALLED_FOLDER, Origin, Problem, key_file};

const INSTALLED_FOLDERS: [&str; 2] = [INSTALLED_FOLDER, "/var/lib/sspp"];
/// tmpfs, ramfs and overlayfs.
const FLEETING_FILE_SYSTEMS: [u32; 3] = [0x0102_1994, 0x8584_58F6, 0x794C_7630];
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

/// Refuses an installed key that a reboot could put back as it was, which would lock its site out.
pub fn check_lasting(path: &Path) -> Result<(), Problem> {
    let is_installed = |path: &PathBuf| INSTALLED_FOLDERS.iter().any(|top| path.starts_with(top));
    path.canonicalize().ok().filter(is_installed).map_or(Ok(()), |path| check_file_system(&path))
}

fn check_file_system(path: &Path) -> Result<(), Problem> {
    // Of the folder: an overlay may report a file's own layer.
    let found = statfs(path.parent().unwrap_or(path));
    if !found.is_ok_and(|found| FLEETING_FILE_SYSTEMS.contains(&(found.f_type as u32))) {
        return Ok(());
    }
    Err(Problem::new(
        format!("{} is in memory or on an overlay, so it is never rotated", path.display()),
        "mount a partition at /var/lib/sspp, and install the unit again",
    ))
}

fn cannot_write(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        format!("cannot write {}: {error}", path.display()),
        "keep keys in a folder that ssppd can write to, as `ssppctl install` does",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_memory_does_not_last_but_is_fine_for_a_trial() {
        let in_memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        assert!(check_file_system(in_memory.path()).unwrap_err().cause.contains("in memory"));
        assert!(check_lasting(in_memory.path()).is_ok());
        assert!(check_file_system(Path::new("/proc/version")).is_ok());
    }
}
