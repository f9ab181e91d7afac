//! What can be learnt of a port without opening it. Opening raises RTS, which keys a radio.

use std::fs::{self, Metadata};
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{Access, major, minor};

use crate::config::{PortPath, Problem, SetupError};

/// The device numbers of `/dev/pts/N`.
const PTY_MAJORS: RangeInclusive<u32> = 136..=143;

pub(super) fn is_pty(device: &Metadata) -> bool {
    PTY_MAJORS.contains(&major(device.rdev()))
}

/// Such as `/dev/null`. A device that sysfs does not list gets the benefit of the doubt.
fn is_other_than_terminal(device: &Metadata) -> bool {
    let (major, minor) = (major(device.rdev()), minor(device.rdev()));
    let subsystem = fs::read_link(format!("/sys/dev/char/{major}:{minor}/subsystem"));
    subsystem.is_ok_and(|subsystem| !subsystem.ends_with("tty"))
}

pub(super) fn cannot_open(path: &Path, error: &io::Error) -> Problem {
    let fix = match error.kind() {
        io::ErrorKind::NotFound => "connect the port, or give its path (see /dev/serial/by-id)",
        io::ErrorKind::PermissionDenied => "add this user to the port's group, usually dialout",
        io::ErrorKind::ResourceBusy => "stop the program that has it",
        _ => "give the path of a working serial port",
    };
    Problem::new(format!("cannot open {}: {error}", path.display()), fix)
}

pub(super) fn busy(path: &Path) -> Problem {
    let cause = format!("{} is in use by another program", path.display());
    Problem::new(cause, "stop that program, or give another port")
}

/// Refuses paths that could never work. One that is merely absent passes.
pub fn check_paths(plaintext: &PortPath, ciphertext: &PortPath) -> Result<(), SetupError> {
    let mut device_numbers = Vec::new();
    for port in [plaintext, ciphertext] {
        let Ok(device) = fs::metadata(&port.path) else { continue };
        if !device.file_type().is_char_device() || is_other_than_terminal(&device) {
            let cause = format!("{} is not a serial port", port.path.display());
            return Err(port.origin.error(Problem::new(cause, "give a device, like /dev/ttyUSB0")));
        }
        device_numbers.push(device.rdev());
    }
    if plaintext.path == ciphertext.path || matches!(device_numbers[..], [a, b] if a == b) {
        let cause = format!("{} is the plaintext port too", ciphertext.path.display());
        return Err(ciphertext.origin.error(Problem::new(cause, "give two different ports")));
    }
    Ok(())
}

/// Whether the port is there, ours to use and free.
pub fn check_available(path: &Path) -> Result<Metadata, Problem> {
    let device = fs::metadata(path).map_err(|error| cannot_open(path, &error))?;
    rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK)
        .map_err(|error| cannot_open(path, &error.into()))?;
    if is_locked(&device) {
        return Err(busy(path));
    }
    Ok(device)
}

fn is_locked(device: &Metadata) -> bool {
    let inode = format!("{:02x}:{:02x}:{}", major(device.dev()), minor(device.dev()), device.ino());
    let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
    locks.split_whitespace().any(|field| field == inode)
}
