//! A tree laid out like /dev, /proc and /sys, in which plain files stand for devices.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::host::Host;

/// Serial numbers.
pub(super) const A: Option<&str> = Some("FT0AAAAA");
pub(super) const B: Option<&str> = Some("FT0BBBBB");
pub(super) const C: Option<&str> = Some("FT0CCCCC");

pub(super) struct MockHost {
    pub host: Host,
    root: PathBuf,
    _folder: TempDir,
}

impl MockHost {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        Self { host: Host::under(&root), root, _folder: folder }
    }

    fn make_room(&self, path: &str) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::remove_file(&path).ok();
        path
    }

    pub fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.make_room(path);
        fs::write(&path, text).unwrap();
        path
    }

    pub fn link(&self, path: &str, target: &Path) -> PathBuf {
        let path = self.make_room(path);
        symlink(target, &path).unwrap();
        path
    }

    fn add_terminal(&self, name: &str, device: &str, number: &str) -> PathBuf {
        let folder = format!("{device}/tty/{name}");
        self.write(&format!("{folder}/dev"), number);
        self.link(&format!("{folder}/device"), &self.root.join(device));
        self.link(&format!("sys/class/tty/{name}"), &self.root.join(folder));
        self.write(&format!("dev/{name}"), "")
    }

    pub fn add_uart(&self, name: &str, number: &str) -> PathBuf {
        self.add_terminal(name, "sys/devices/platform/serial8250", number)
    }

    /// A built-in UART as kernels from 6.5 on show it, two levels below its own driver.
    pub fn add_driven_uart(&self, name: &str, driver: &str) -> PathBuf {
        let device = format!("sys/devices/platform/{name}.serial");
        let bind = |folder: &str, driver: &str| {
            self.link(&format!("{folder}/driver"), &self.root.join("sys/bus").join(driver));
        };
        bind(&device, &format!("platform/drivers/{driver}"));
        bind(&format!("{device}/0"), "serial-base/drivers/ctrl");
        bind(&format!("{device}/0/0.0"), "serial-base/drivers/port");
        self.add_terminal(name, &format!("{device}/0/0.0"), "204:64")
    }

    pub fn make_raspberry_pi(&self) {
        self.write("sys/firmware/devicetree/base/model", "Raspberry Pi 4 Model B Rev 1.4\0");
    }

    /// Plugs one interface of an adapter into a socket such as `1-2`.
    pub fn plug(&self, name: &str, socket: &str, interface: u8, serial: Option<&str>) -> PathBuf {
        let adapter = format!("sys/devices/pci0/usb{}/{socket}", &socket[..1]);
        self.write(&format!("{adapter}/idVendor"), "0403\n");
        self.write(&format!("{adapter}/idProduct"), "6001\n");
        self.make_room(&format!("{adapter}/serial"));
        if let Some(serial) = serial {
            self.write(&format!("{adapter}/serial"), serial);
        }
        let folder = format!("{adapter}/{socket}:1.{interface}");
        self.write(&format!("{folder}/bInterfaceNumber"), &format!("{interface:02}\n"));
        self.write(&format!("{folder}/{name}/port_number"), "0\n");
        self.write(&format!("{folder}/{name}/latency_timer"), "16\n");
        self.add_terminal(name, &format!("{folder}/{name}"), "188:0")
    }

    pub fn unplug(&self, name: &str) {
        self.make_room(&format!("sys/class/tty/{name}"));
        self.make_room(&format!("dev/{name}"));
    }
}
