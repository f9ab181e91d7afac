//! Puts a backup in its place, at the cost of no other file.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::config::storage::{give_to_owner_of, replace_file};

/// Several times what the largest line needs.
pub const MAX_BACKUP_BYTES: u64 = 32 << 20;
/// Two units with one file would otherwise fill the disk.
const MAX_KEPT_FILES: u32 = 99;

pub fn is_age_file(octets: &[u8]) -> bool {
    octets.starts_with(b"age-encryption.org/v1\n")
}

pub(super) fn digest(octets: &[u8]) -> String {
    hex::encode(openssl::sha::sha256(octets))
}

/// The backup that is there, if any. Anything else that is there is an error.
pub(super) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let octets = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error),
        Ok(found) if !found.is_file() || found.len() > MAX_BACKUP_BYTES => None,
        Ok(found) if found.len() == 0 => return Ok(None),
        Ok(_) => Some(fs::read(path)?),
    };
    octets.filter(|octets| is_age_file(octets)).map(Some).ok_or_else(|| {
        let cause = format!("{} exists, and is not a backup", path.display());
        io::Error::new(ErrorKind::AlreadyExists, cause)
    })
}

/// The first that is free, or that has these octets already.
fn name_to_keep(path: &Path, octets: &[u8]) -> io::Result<PathBuf> {
    for number in 1..=MAX_KEPT_FILES {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".previous-{number}"));
        if read(name.as_ref())?.is_none_or(|kept| kept == octets) {
            return Ok(name.into());
        }
    }
    let cause = format!("{MAX_KEPT_FILES} earlier backups are kept beside it, and it is another");
    Err(io::Error::new(ErrorKind::AlreadyExists, cause))
}

/// A unit cannot open the backup that is there, which may be newer or another unit's. So unless
/// it has `own_digest`, it is kept under another name, which is returned. The files get the owner
/// of `owned_like`.
pub fn store(
    path: &Path,
    octets: &[u8],
    own_digest: Option<&str>,
    owned_like: Option<&Path>,
) -> io::Result<Option<PathBuf>> {
    let write = |path: &Path, octets: &[u8]| {
        replace_file(path, octets, |file| {
            // A FAT stick has no owners.
            owned_like.map(|like| give_to_owner_of(like, file).ok());
            Ok(())
        })
    };
    let mut kept_as = None;
    if let Some(other) = read(path)?.filter(|found| Some(&*digest(found)) != own_digest) {
        write(kept_as.insert(name_to_keep(path, &other)?), &other)?;
    }
    write(path, octets)?;
    Ok(kept_as)
}
