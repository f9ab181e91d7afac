//! The timer for which a USB adapter holds back its input.

use std::path::Path;

use super::host::{Host, attribute, set_attribute};
use crate::config::Problem;

pub(super) const SHORTEST_TIMER_MS: u32 = 1;
const TIMER: &str = "device/latency_timer";

pub(super) fn timer_ms(host: &Host, node: &Path) -> Option<u32> {
    attribute(&host.sysfs_folder(node)?, TIMER)?.parse().ok()
}

pub(super) fn slow_timer(host: &Host, node: &Path) -> Option<Problem> {
    let timer_ms = timer_ms(host, node).filter(|&ms| ms > SHORTEST_TIMER_MS)?;
    let file = host.sys.join("class/tty").join(node.file_name()?).join(TIMER);
    Some(Problem::new(
        format!(
            "{} has a latency timer of {timer_ms} ms, which delays every frame",
            node.display()
        ),
        format!(
            "run `echo {SHORTEST_TIMER_MS} | sudo tee {}`, or start ssppd, which tries to \
             shorten the timer itself",
            file.display()
        ),
    ))
}

/// Returns the value that the timer is left with, if the port has one.
pub(super) fn shorten_timer(host: &Host, node: &Path) -> Option<u32> {
    let folder = host.sysfs_folder(node)?;
    if timer_ms(host, node)? > SHORTEST_TIMER_MS {
        // A slow adapter still works.
        set_attribute(&folder, TIMER, SHORTEST_TIMER_MS).ok();
    }
    timer_ms(host, node)
}

#[cfg(test)]
mod tests {
    use super::super::mock_host::MockHost;
    use super::*;

    #[test]
    fn a_slow_timer_is_named_until_its_remedy_is_applied() {
        let mock = MockHost::new();
        let node = mock.plug("ttyUSB0", "1-1", 0, None);
        let Problem { cause, fix } = slow_timer(&mock.host, &node).unwrap();
        assert!(cause.contains("latency timer of 16 ms"));
        let (_, file) = fix.split('`').nth(1).unwrap().split_once("tee ").unwrap();
        std::fs::write(file, "1\n").unwrap();
        assert!(slow_timer(&mock.host, &node).is_none());
    }

    #[test]
    fn the_timer_is_shortened_where_there_is_one() {
        let mock = MockHost::new();
        assert_eq!(shorten_timer(&mock.host, &mock.plug("ttyUSB0", "1-1", 0, None)), Some(1));
        assert_eq!(shorten_timer(&mock.host, &mock.add_uart("ttyS1", "4:65")), None);
    }
}
