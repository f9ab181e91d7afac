//! What can be learnt of a port without opening it. Opening raises RTS, which keys a radio.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{Access, major, minor};

use super::binding::{Place, locate};
use super::host::{Host, is_pty};
use super::openers::{check_not_in_use, lockers};
use super::spec::Spec;
use super::tcp::check_endpoints;
use crate::config::{Config, Problem, SetupError};
use crate::engine::Side;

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

/// Refuses ports that could never work. One that is merely absent or busy passes.
pub fn check_ports(config: &Config) -> Result<(), SetupError> {
    check_endpoints(config)?;
    let mut device_numbers = Vec::new();
    for side in serial_sides(config) {
        let Ok(Place { path, .. }) = locate(config, side) else { continue };
        let Ok(device) = fs::metadata(&path) else { continue };
        check_kind(&Spec::new(config, side), &path, &device)
            .map_err(|problem| config.port(side).origin.error(problem))?;
        device_numbers.push(device.rdev());
    }
    let (plaintext, ciphertext) = (&config.plaintext_port, &config.ciphertext_port);
    if plaintext.path == ciphertext.path || matches!(device_numbers[..], [a, b] if a == b) {
        let cause = format!("{} is the plaintext port too", ciphertext.path.display());
        return Err(ciphertext.origin.error(Problem::new(cause, "give two different ports")));
    }
    Ok(())
}

/// Why each port cannot be opened just now.
pub fn unavailable_ports(config: &Config) -> Vec<SetupError> {
    problems(config, |host, _, path| Vec::from_iter(check_available(host, path).err()))
}

/// Why each serial port's adapter cannot be found, or else what `find` says of it.
pub(super) fn problems(
    config: &Config,
    find: impl Fn(&Host, Side, &Path) -> Vec<Problem>,
) -> Vec<SetupError> {
    let of_side = |side| {
        let found = locate(config, side).map(|place| find(&Host::real(), side, &place.path));
        let problems = found.unwrap_or_else(|problem| vec![problem]);
        problems.into_iter().map(move |problem| config.port(side).origin.error(problem))
    };
    serial_sides(config).flat_map(of_side).collect()
}

fn serial_sides(config: &Config) -> impl Iterator<Item = Side> {
    Side::BOTH.into_iter().filter(|&side| config.port(side).tcp.is_none())
}

pub(super) fn check_is_terminal(path: &Path, device: &Metadata) -> Result<(), Problem> {
    if !device.file_type().is_char_device() || is_other_than_terminal(device) {
        let cause = format!("{} is not a serial port", path.display());
        return Err(Problem::new(cause, "give a device, like /dev/ttyUSB0"));
    }
    Ok(())
}

pub(super) fn check_kind(spec: &Spec, path: &Path, device: &Metadata) -> Result<(), Problem> {
    check_is_terminal(path, device)?;
    let path = path.display();
    match spec.setting_that_needs_a_uart() {
        Some(setting) if is_pty(device) => Err(Problem::new(
            format!("{path} is a pseudo-terminal, which has no modem lines for `{setting}`"),
            "use a real port, or leave that setting out",
        )),
        _ => Ok(()),
    }
}

/// Whether the port is there, free and ours to use.
pub(super) fn check_available(host: &Host, path: &Path) -> Result<Metadata, Problem> {
    let failed = |error| cannot_open(path, &error);
    let device = fs::metadata(path).map_err(failed)?;
    if !lockers(host, &device).is_empty() {
        return Err(busy(path));
    }
    // Whoever made a pseudo-terminal usually keeps it open.
    if !is_pty(&device) {
        check_not_in_use(host, &path.canonicalize().map_err(failed)?)?;
    }
    // Last, because a getty takes the port from its group, and that would hide the cause.
    check_access(path)?;
    Ok(device)
}

pub(super) fn check_access(path: &Path) -> Result<(), Problem> {
    rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK)
        .map_err(|error| cannot_open(path, &error.into()))
}
