//! Shows that a daemon runs from a config, even if its socket is gone or somewhere else.
//!
//! The daemon holds a read lock, which needs no right to write. It is on the config's folder, since
//! an editor replaces the file, and covers one byte that the file's name picks.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crc::{CRC_16_ARC, Crc};
use nix::fcntl::{FcntlArg, fcntl};

use crate::config::folder_of;

fn lock_of(config: &Path, kind: libc::c_int) -> io::Result<(File, libc::flock)> {
    let config = config.canonicalize()?;
    let name = config.file_name().unwrap_or_default().as_bytes();
    let lock = libc::flock {
        l_type: kind as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: Crc::<u16>::new(&CRC_16_ARC).checksum(name).into(),
        l_len: 1,
        l_pid: 0,
    };
    Ok((File::open(folder_of(&config))?, lock))
}

/// Lasts until the file is closed.
pub fn mark_running(config: &Path) -> io::Result<File> {
    let (folder, lock) = lock_of(config, libc::F_RDLCK)?;
    fcntl(&folder, FcntlArg::F_OFD_SETLK(&lock))?;
    Ok(folder)
}

pub fn is_running(config: &Path) -> bool {
    lock_of(config, libc::F_WRLCK).is_ok_and(|(folder, mut lock)| {
        fcntl(&folder, FcntlArg::F_OFD_GETLK(&mut lock)).is_ok()
            && lock.l_type != libc::F_UNLCK as libc::c_short
    })
}
