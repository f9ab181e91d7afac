//! What is behind a port, as sysfs tells it.

use std::fs;
use std::path::{Path, PathBuf};

use super::host::{Host, attribute};

const MINI_UART_DRIVER: &str = "bcm2835-aux-uart";

pub(super) struct Hardware {
    /// The terminal's, in sysfs.
    folder: PathBuf,
}

impl Hardware {
    /// `None` for a terminal that is only software, such as a virtual console.
    pub fn of(host: &Host, node: &Path) -> Option<Self> {
        let folder = host.sysfs_folder(node).filter(|folder| folder.join("device").exists())?;
        Some(Self { folder })
    }

    /// The 8250 driver makes a fixed number of ports, whether or not it finds chips for them.
    pub fn is_phantom(&self) -> bool {
        attribute(&self.folder, "type").is_some_and(|chip| chip == "0")
    }

    pub fn is_mini_uart(&self) -> bool {
        self.has_driver(&[MINI_UART_DRIVER])
    }

    pub fn has_driver(&self, names: &[&str]) -> bool {
        self.driver().is_some_and(|driver| names.contains(&driver.as_str()))
    }

    pub fn clock_hz(&self) -> Option<u32> {
        attribute(&self.folder, "uartclk")?.parse().ok()
    }

    /// Its adapter's folder in sysfs.
    pub fn usb_adapter(&self) -> Option<&Path> {
        self.folder.ancestors().find(|it| it.join("idVendor").exists())
    }

    pub fn driver(&self) -> Option<String> {
        let bound = self.folder.ancestors().filter_map(|it| fs::read_link(it.join("driver")).ok());
        // Since Linux 6.5 two devices of the serial core lie between a terminal and its chip.
        let mut own = bound.filter(|driver| !driver.iter().any(|part| part == "serial-base"));
        Some(own.next()?.file_name()?.to_string_lossy().into_owned())
    }

    /// It holds a USB device's own text, which may be anything.
    pub fn description(&self) -> String {
        let Some(usb) = self.usb_adapter() else {
            let mini_uart = "Raspberry Pi mini UART, which has no parity";
            return if self.is_mini_uart() { mini_uart } else { "built-in UART" }.to_owned();
        };
        let text = |name| attribute(usb, name).filter(|text| !text.is_empty());
        let ids = ["idVendor", "idProduct"].map(|name| text(name).unwrap_or_default()).join(":");
        let words = [Some(format!("USB adapter {ids}")), text("manufacturer"), text("product")];
        let serial = text("serial").map(|serial| format!("serial number {serial}"));
        words.into_iter().chain([serial]).flatten().collect::<Vec<_>>().join(", ")
    }
}
