//! What tells one port from another, whatever number the kernel gives it.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::host::{Host, attribute, entries, is_pty};

/// Whole product lines leave the factory as "0001".
const MIN_SERIAL_LEN: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Identity {
    Usb(UsbPort),
    /// Its number passes to the next one made.
    Pty(FileVersion),
    /// Built in, and known by its place in sysfs or else in /dev.
    Fixed(PathBuf),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct UsbPort {
    /// Vendor, product, interface and port within the interface.
    model: [Option<String>; 4],
    /// Only if it tells this adapter from the others.
    serial: Option<String>,
    /// The controller, and the ports that lead from it. Bus numbers can change at a boot.
    socket: PathBuf,
}

/// Differs between a file and a later one of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FileVersion {
    inode: (u64, u64),
    changed_at: (i64, i64),
}

impl FileVersion {
    pub fn of(file: &fs::Metadata) -> Self {
        Self { inode: (file.dev(), file.ino()), changed_at: (file.ctime(), file.ctime_nsec()) }
    }
}

impl UsbPort {
    fn at(terminal: &Path) -> Option<Self> {
        let above = |name| terminal.ancestors().find(|folder| folder.join(name).exists());
        let nearest = |name| attribute(above(name)?, name);
        let socket = above("idVendor")?;
        let is_bus = |folder: &&Path| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            name.strip_prefix("usb").is_some_and(|number| number.parse::<u32>().is_ok())
        };
        let controller = socket.ancestors().find(is_bus).and_then(Path::parent);
        let ports = socket.file_name()?.to_str()?.split_once('-').map(|(_, ports)| ports);
        Some(Self {
            model: ["idVendor", "idProduct", "bInterfaceNumber", "port_number"].map(nearest),
            serial: attribute(socket, "serial").filter(|serial| serial.len() >= MIN_SERIAL_LEN),
            socket: controller.zip(ports).map_or(socket.into(), |(at, ports)| at.join(ports)),
        })
    }

    fn is_twin_of(&self, other: &Self) -> bool {
        self.model == other.model && self.serial == other.serial && self.socket != other.socket
    }
}

impl std::fmt::Display for UsbPort {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let socket = self.socket.file_name().unwrap_or_default().to_string_lossy();
        match &self.serial {
            Some(serial) => write!(f, "the USB adapter with serial number {serial}"),
            None => write!(f, "the adapter in USB socket {socket}"),
        }
    }
}

/// Each USB port that is plugged in, with its node in /dev.
pub(super) fn usb_ports(host: &Host) -> Vec<(PathBuf, UsbPort)> {
    let describe = |link: PathBuf| {
        Some((host.dev.join(link.file_name()?), UsbPort::at(&link.canonicalize().ok()?)?))
    };
    entries(&host.sys.join("class/tty")).into_iter().filter_map(describe).collect()
}

impl Identity {
    /// `node` has no symbolic link in it.
    pub fn of(host: &Host, node: &Path) -> io::Result<Self> {
        let device = fs::metadata(node)?;
        if is_pty(&device) {
            return Ok(Self::Pty(FileVersion::of(&device)));
        }
        let folder = host.sysfs_folder(node).unwrap_or_else(|| node.to_owned());
        let Some(mut port) = UsbPort::at(&folder) else { return Ok(Self::Fixed(folder)) };
        if usb_ports(host).iter().any(|(_, other)| other.is_twin_of(&port)) {
            port.serial = None;
        }
        Ok(Self::Usb(port))
    }

    pub fn has_serial_number(&self) -> bool {
        matches!(self, Self::Usb(UsbPort { serial: Some(_), .. }))
    }

    /// An adapter with a serial number may have moved. Any other is known by its socket.
    pub fn is_same_device(&self, other: &Self) -> bool {
        let (Self::Usb(ours), Self::Usb(theirs)) = (self, other) else { return self == other };
        ours.model == theirs.model
            && match (&ours.serial, &theirs.serial) {
                (Some(ours), Some(theirs)) => ours == theirs,
                _ => ours.socket == theirs.socket,
            }
    }

    /// The node that this USB port has now.
    pub fn find(&self, host: &Host) -> Option<PathBuf> {
        let is_ours = |node: &PathBuf| {
            Self::of(host, node).is_ok_and(|present| self.is_same_device(&present))
        };
        usb_ports(host).into_iter().map(|(node, _)| node).find(is_ours)
    }
}
