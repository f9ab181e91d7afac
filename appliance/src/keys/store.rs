//! Changing a key file, so that a power cut leaves the old one or the new one, whole.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock, major, minor, statfs};
use rustix::io::Errno;

use super::KeyRecord;
use crate::config::{Problem, STORE_FOLDER, folder_of, key_file};

/// tmpfs and ramfs.
const MEMORY_FILE_SYSTEMS: [u32; 2] = [0x0102_1994, 0x8584_58F6];
/// overlayfs and aufs. What lies under one cannot be seen from a container or a sandbox.
const OVERLAY_FILE_SYSTEMS: [u32; 2] = [0x794C_7630, 0x6175_6673];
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
        file.write_all(key_file::render(record).as_bytes())?;
        file.sync_all()
    }
}

/// Storage that a boot can empty, or put back as it was.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Volatile {
    Memory,
    Overlay,
}

impl std::fmt::Display for Volatile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Memory { "in memory" } else { "on an overlay" })
    }
}

/// Of a folder, since an overlay may report a file's own layer.
pub fn volatility(folder: &Path) -> Option<Volatile> {
    let kind = statfs(folder).ok()?.f_type as u32;
    if OVERLAY_FILE_SYSTEMS.contains(&kind) {
        return Some(Volatile::Overlay);
    }
    let disk = folder.metadata().ok()?.dev();
    // The key process may read a link there, though no file.
    let disk = fs::read_link(format!("/sys/dev/block/{}:{}", major(disk), minor(disk)));
    (MEMORY_FILE_SYSTEMS.contains(&kind) || disk.is_ok_and(|disk| is_ram_disk(&disk)))
        .then_some(Volatile::Memory)
}

fn is_ram_disk(sysfs_path: &Path) -> bool {
    let name = sysfs_path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("ram") || name.starts_with("zram")
}

/// Refuses a key file that a boot could put back as it was, which would lock its site out.
pub fn check_lasting(path: &Path) -> Result<(), Problem> {
    let real_path = path.canonicalize().unwrap_or(path.into());
    volatility(folder_of(&real_path)).map_or(Ok(()), |kind| {
        Err(Problem::new(
            format!("{} is {kind}, so it is never rotated", real_path.display()),
            format!("move the keys to a disk, or mount a partition at {STORE_FOLDER} and install the unit again"),
        ))
    })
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
    fn a_key_in_memory_does_not_last_even_behind_a_link() {
        let in_memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link.key");
        std::os::unix::fs::symlink(in_memory.path(), &link).unwrap();
        assert!(check_lasting(&link).unwrap_err().cause.contains("in memory"));
        assert!(check_lasting(Path::new("/proc/version")).is_ok());
    }

    #[test]
    fn a_ram_disk_is_known_by_its_name() {
        let disks = ["virtual/block/zram0", "virtual/block/ram1", "block/mmcblk0/mmcblk0p2"];
        assert_eq!(disks.map(|disk| is_ram_disk(Path::new(disk))), [true, true, false]);
    }
}
