//! Where the kernel describes this machine's ports and processes.

use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{major, minor};

/// The device numbers of `/dev/pts/N`.
const PTY_MAJORS: RangeInclusive<u32> = 136..=143;

pub(super) fn is_pty(device: &Metadata) -> bool {
    PTY_MAJORS.contains(&major(device.rdev()))
}

pub(super) struct Host {
    pub(super) root: PathBuf,
    pub(super) dev: PathBuf,
    pub(super) proc: PathBuf,
    pub(super) sys: PathBuf,
}

impl Host {
    pub fn real() -> Self {
        Self::under(Path::new("/"))
    }

    pub(super) fn under(root: &Path) -> Self {
        let [dev, proc, sys] = ["dev", "proc", "sys"].map(|folder| root.join(folder));
        Self { root: root.to_owned(), dev, proc, sys }
    }

    /// Aliases count, such as the Raspberry Pi's `serial0`.
    pub(super) fn is_name_of(&self, node: &Path, name: &str) -> bool {
        self.dev.join(name).canonicalize().is_ok_and(|named| named == node)
    }

    /// The folder in sysfs of the device at `node`, a path with no symbolic link in it.
    pub(super) fn sysfs_folder(&self, node: &Path) -> Option<PathBuf> {
        let number = fs::metadata(node).ok()?.rdev();
        let by_number = self.sys.join(format!("dev/char/{}:{}", major(number), minor(number)));
        let by_name = self.sys.join("class/tty").join(node.file_name()?);
        by_number.canonicalize().or_else(|_| by_name.canonicalize()).ok()
    }
}

/// One of the small text files of sysfs and procfs. Devices put any octets in them.
pub(super) fn attribute(folder: &Path, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(folder.join(name)).ok()?).trim().to_owned())
}

/// Only root may.
pub(super) fn set_attribute(folder: &Path, name: &str, value: u32) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).open(folder.join(name))?;
    file.write_all(format!("{value}\n").as_bytes())
}

/// What a folder holds, in order. One that cannot be read holds nothing.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listing.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
