//! The receive trigger level: how many octets an 8250-style UART gathers before it hands them over.
//! The driver keeps it through closing and reopening, but not through a boot.

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::hardware::Hardware;
use super::host::{Host, attribute, set_attribute};
use super::inspect::{check_available, problems};
use crate::config::{Config, Problem, SetupError};

const LEVEL: &str = "rx_trig_bytes";
/// Above this, an interrupt for every octet loads a small board and saves little over 1 ms.
const MAX_BAUD: u32 = 38_400;
/// These may receive by DMA, whose bursts are matched to the level.
const DMA_DRIVERS: [&str; 7] = [
    "8250_lpss",
    "8250_mid",
    "bcm7271-uart",
    "dw-apb-uart",
    "lpc18xx-uart",
    "mt6577-uart",
    "omap8250",
];

pub(super) fn level_octets(host: &Host, node: &Path) -> Option<u32> {
    attribute(&host.sysfs_folder(node)?, LEVEL)?.parse().ok()
}

/// Where there is one to lower, and that is safe. It empties both FIFOs.
pub(super) fn lower(host: &Host, node: &Path, baud: u32) -> io::Result<()> {
    let may_use_dma = Hardware::of(host, node).is_some_and(|it| it.has_driver(&DMA_DRIVERS));
    let is_wanted = baud <= MAX_BAUD && !may_use_dma && level_octets(host, node) > Some(1);
    // The driver takes the lowest level that its chip has.
    let folder = host.sysfs_folder(node).filter(|_| is_wanted);
    folder.map_or(Ok(()), |folder| set_attribute(&folder, LEVEL, 1))
}

/// Opens neither port, and leaves alone one that is absent or in use. Returns why a level is not
/// lowered that should be.
pub fn lower_trigger_levels(config: &Config) -> Vec<SetupError> {
    let unless_busy = |host: &Host, side, path: &Path| {
        let node = check_available(host, path).ok().and_then(|_| path.canonicalize().ok())?;
        node.metadata().ok().filter(|it| it.file_type().is_char_device())?;
        let error = lower(host, &node, config.settings.format(side).baud).err()?;
        let cause = format!("cannot lower the trigger level of {}: {error}", node.display());
        Some(Problem::new(cause, "run this as root"))
    };
    problems(config, |host, side, path| Vec::from_iter(unless_busy(host, side, path)))
}

#[cfg(test)]
mod tests {
    use super::super::mock_host::MockHost;
    use super::*;

    #[test]
    fn it_is_lowered_except_at_a_high_speed_or_with_dma() {
        for (driver, baud, level) in
            [("serial", 38_400, 1), ("serial", 57_600, 8), ("dw-apb-uart", 9600, 8)]
        {
            let mock = MockHost::new();
            let node = mock.add_driven_uart("ttyS1", driver);
            lower(&mock.host, &node, baud).unwrap();
            assert_eq!(level_octets(&mock.host, &node), None);
            mock.write("sys/class/tty/ttyS1/rx_trig_bytes", "8\n");
            lower(&mock.host, &node, baud).unwrap();
            assert_eq!(level_octets(&mock.host, &node), Some(level));
        }
    }
}
