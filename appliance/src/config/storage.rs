//! Changing a unit's files, so that a power cut leaves the old one or the new one, whole.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock, major, minor, statfs};
use rustix::io::Errno;

use super::error::Problem;
use super::paths::{STORE_FOLDER, folder_of};

pub const SECRET_MODE: u32 = 0o600;
pub const PUBLIC_MODE: u32 = 0o644;
/// For ssppd, and for a backup.
pub const MAX_LOCK_WAIT: Duration = Duration::from_secs(5);
/// Set to 1, it lets a trial change files that will not survive a boot.
const VOLATILE_KEYS_VARIABLE: &str = "SSPP_DANGER_VOLATILE_KEYS";
/// tmpfs and ramfs.
const MEMORY_FILE_SYSTEMS: [u32; 2] = [0x0102_1994, 0x8584_58F6];
/// overlayfs and aufs. What lies under one cannot be seen from a container or a sandbox.
const OVERLAY_FILE_SYSTEMS: [u32; 2] = [0x794C_7630, 0x6175_6673];
const LOCK_INTERVAL: Duration = Duration::from_millis(25);

/// Neither `ssppd` nor another `ssppctl` changes the folder's files while this is open.
pub fn lock_folder(folder: &Path, max_wait: Duration) -> io::Result<File> {
    let file = File::open(folder)?;
    for _ in 0..max_wait.as_millis() / LOCK_INTERVAL.as_millis() {
        match flock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::INTR) => std::thread::sleep(LOCK_INTERVAL),
            outcome => return outcome.map(|()| file).map_err(Into::into),
        }
    }
    Err(io::Error::new(io::ErrorKind::TimedOut, "another program is changing its files"))
}

/// One fixed name, so that power cuts cannot pile up copies of keys.
pub fn staged_path(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.new", path.file_name().unwrap_or_default().to_string_lossy()))
}

pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

/// The new file has [`SECRET_MODE`] unless `set_metadata` changes that. A symbolic link at `path`
/// is replaced, not followed. After an error the disk may hold either file.
pub fn replace_file(
    path: &Path,
    contents: impl AsRef<[u8]>,
    set_metadata: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let staged = staged_path(path);
    let write = || {
        fs::remove_file(&staged).ok();
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(SECRET_MODE).open(&staged)?;
        file.write_all(contents.as_ref())?;
        set_metadata(&file)?;
        file.sync_all()?;
        fs::rename(&staged, path)?;
        sync_folder_of(path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&staged)))
}

/// Root must leave a file that the daemon can read.
pub fn give_to_owner_of(like: &Path, file: &File) -> io::Result<()> {
    match fs::metadata(like)? {
        like if like.uid() == file.metadata()?.uid() => Ok(()),
        like => fchown(file, Some(like.uid()), Some(like.gid())),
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

pub fn allows_volatile() -> bool {
    std::env::var_os(VOLATILE_KEYS_VARIABLE).is_some_and(|set| set == "1")
}

/// Refuses a file that a boot could put back as it was.
pub fn check_lasting(path: &Path) -> Result<(), Problem> {
    let real_path = path.canonicalize().unwrap_or(path.into());
    let folder = folder_of(&real_path).ancestors().find(|folder| folder.exists());
    volatility(folder.unwrap_or(Path::new("."))).map_or(Ok(()), |kind| {
        Err(Problem::new(
            format!("{} is {kind}, so a reboot can undo a change to it", real_path.display()),
            format!(
                "move it to a disk, turn the overlay off, or mount a partition for the keys at \
                 {STORE_FOLDER}. For a trial only, you can set {VOLATILE_KEYS_VARIABLE}=1"
            ),
        ))
    })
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
