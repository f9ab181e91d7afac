//! The timer for which a USB adapter holds back its input.

use std::fs;
use std::path::Path;

use super::host::{Host, attribute};

pub(super) const SHORTEST_TIMER_MS: u32 = 1;
const TIMER: &str = "device/latency_timer";

/// Returns the value that the timer is left with, if the port has one.
pub(super) fn shorten_timer(host: &Host, node: &Path) -> Option<u32> {
    let folder = host.sysfs_folder(node)?;
    let read_ms = || attribute(&folder, TIMER)?.parse().ok();
    if read_ms()? > SHORTEST_TIMER_MS {
        // Only root may. A slow adapter still works.
        fs::write(folder.join(TIMER), SHORTEST_TIMER_MS.to_string()).ok();
    }
    read_ms()
}

#[cfg(test)]
mod tests {
    use super::super::mock_host::MockHost;
    use super::*;

    #[test]
    fn the_timer_is_shortened_where_there_is_one() {
        let mock = MockHost::new();
        assert_eq!(shorten_timer(&mock.host, &mock.plug("ttyUSB0", "1-1", 0, None)), Some(1));
        assert_eq!(shorten_timer(&mock.host, &mock.add_uart("ttyS1", "4:65")), None);
    }
}
